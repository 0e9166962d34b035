"""The database: all SQL, the migrations and the single writer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

BATCH_ROWS = 32_768
"""The number of requests that is cheapest to write, or to delete, at once."""


ALIVE = "alive"
"""What every running replica attends."""


class Between(NamedTuple):
    """Both ends are included."""

    least: Any = None
    greatest: Any = None


Narrowing = Mapping[str, Any]
"""For each column, a `Between` or an Arrow array of values."""


class Attendance(NamedTuple):
    present: int
    rank: int
    """Of the one who asks, from 0."""


class Unmoved(NamedTuple):
    """The changes to requests that are in Postgres, and not yet in the lake."""

    changes: int
    nbytes: int
    since: datetime | None


@dataclass(frozen=True)
class Copied:
    rows: dict[str, int]
    """By what they hold."""
    changed: list[str] = field(default_factory=list)
    """What was copied again, since it had changed after an earlier attempt."""
    replaced_schema: str | None = None
    """Where in Postgres the shared store that was there before is kept."""


@dataclass(frozen=True)
class Restored:
    requests: int
    replaced: Path | None
    """Where the store that was there before is kept."""
    carried_over: bool
    """False where damage to that store hid some of what was to be taken over from it."""
    replaced_schema: str | None = None


@dataclass(frozen=True)
class Repaired:
    found: str | None
    """The damage. None where there was none, and nothing was done."""
    lost_rows: dict[str, int] = field(default_factory=dict)
    """At most, by what they held."""
    lost_last_writes: bool = False
    replaced: Path | None = None
