"""How far the requests are stored and complete. Whatever follows them by `seq` stops there."""

from datetime import datetime

from monitor.store import BATCH_ROWS
from monitor.store.database import Database
from monitor.store.traffic import rollups, spans


def complete_through(db: Database, now: datetime, after: int = 0) -> int:
    """The last `seq` before any request whose trace is still arriving.

    `after` is where the reader stands. The result is never less.
    """
    last = rollups.progress(db)[1]
    settled = spans.settled_seq(db, now) if last > after else None
    return max(after, last if settled is None else min(last, settled))


def stored_seqs(db: Database, through_seq: int) -> list[range]:
    """Stretches of `seq` that together hold every stored request up to `through_seq`."""
    starts = db.column(
        f"SELECT DISTINCT seq // {BATCH_ROWS} * {BATCH_ROWS} FROM request_log WHERE seq <= ?",
        [through_seq],
    )
    return [range(start, start + BATCH_ROWS) for start in sorted(starts, reverse=True)]
