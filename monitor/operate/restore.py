"""Restores a backup without undoing what must stay done."""

from datetime import datetime
from pathlib import Path

import pyarrow as pa

from monitor.config.settings import Settings
from monitor.erasure.forgetting import finish
from monitor.store import Restored, opening
from monitor.store.database import Database
from monitor.store.state import carrying_over, erasures
from monitor.workspace import Workspace


def restore(settings: Settings, source: Path, replace: bool, now: datetime) -> Restored:
    def amend(db: Database, earlier: dict[str, pa.Table]) -> None:
        carrying_over.follow_tokens(db, earlier)
        for table in earlier.keys() & erasures.CARRIED_OVER:
            carrying_over.add_missing(db, table, earlier[table])
        finish(Workspace(settings, db), now)

    carried = (*carrying_over.TOKEN_TABLES, *erasures.CARRIED_OVER)
    return opening.restore(settings, source, replace, now, carried, amend)
