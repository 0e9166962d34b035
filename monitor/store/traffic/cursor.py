"""How far the requests are stored and complete. Whatever follows them by `seq` stops there."""

from datetime import datetime

from monitor.store.database import Database
from monitor.store.traffic import rollups, spans


def complete_through(db: Database, now: datetime, after: int = 0) -> int:
    """The last `seq` before any request whose trace is still arriving.

    `after` is where the reader stands. The result is never less.
    """
    last = rollups.progress(db)[1]
    settled = spans.settled_seq(db, now) if last > after else None
    return max(after, last if settled is None else min(last, settled))
