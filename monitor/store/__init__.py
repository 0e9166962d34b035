"""The database: all SQL, the migrations and the single writer."""

from dataclasses import dataclass
from pathlib import Path

BATCH_ROWS = 32_768
"""The number of requests that is cheapest to write, or to delete, at once."""


@dataclass(frozen=True)
class Backup:
    path: Path
    requests: int
    size_bytes: int


@dataclass(frozen=True)
class Restored:
    requests: int
    replaced: Path | None
    """Where the store that was there before is kept."""
