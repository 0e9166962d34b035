"""Raw records as a source delivers them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from monitor.ingest.columns import Columns


@dataclass(frozen=True)
class Payloads:
    """The functions take an index into `data`, and are called only for records that need them."""

    source: str
    """`file`, `http`, `kafka` or `otlp`."""
    data: Sequence[bytes]
    """One JSON record each."""
    origin: Callable[[int], str]
    """Where a person would find the record, such as "logs.jsonl line 7"."""
    place: Callable[[int], int] | None = None
    """A 64-bit number that is the same each time this record of this source is read."""
    times_ms: Sequence[int | None] | None = None
    """When the source got each record, in epoch milliseconds."""
    refused: Mapping[int, str] = field(default_factory=dict)
    """Records that the source already knows to be bad, with the reason."""
    skip_blank: bool = False
    columns: "Callable[[], Columns] | None" = None
    """From a source that has its records in columns already, mapped. `data` may then be lazy, and
    is read for the doubtful rows only. A row that may be over the size limit is marked unread."""
