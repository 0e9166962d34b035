"""The record of erasures, which holds digests and never what was erased."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from monitor.store.database import Database, Row
from monitor.subjects import Term

CARRIED_OVER = ("erasures", "erased_requests", "erased_keys", "written_folders")
"""The tables whose rows a restored store takes from the one that it replaces."""
CACHED = "erasures"

FolderKind = Literal["archive", "sheets"]


@dataclass(frozen=True)
class Erasure:
    id: str
    erased_at: datetime
    erased_by: str
    terms: Sequence[Term]


def add(db: Database, erasure: Erasure) -> None:
    """From this commit on, ingest leaves out what the erasure covers."""
    with db.transaction():
        db.insert("erasures", [vars(erasure) | {"terms": [t._asdict() for t in erasure.terms]}])
        db.invalidate(CACHED)


def every(db: Database) -> list[Erasure]:
    """Oldest first."""
    return list(map(_erasure, db.rows("FROM erasures ORDER BY erased_at, id")))


def unfinished(db: Database) -> list[Erasure]:
    finished = "SELECT id FROM finished_erasures WHERE finished_at IS NOT NULL"
    sql = f"FROM erasures WHERE id NOT IN ({finished}) ORDER BY erased_at, id"
    return list(map(_erasure, db.rows(sql)))


def start(db: Database) -> list[Erasure]:
    """The unfinished ones. `set_finished` passes over any that is reopened after this."""
    if not (started := unfinished(db)):
        return []
    with db.transaction():
        reopen(db, [one.id for one in started])
        db.insert("finished_erasures", [{"id": one.id} for one in started])
    return started


def set_finished(db: Database, now: datetime) -> None:
    db.execute("UPDATE finished_erasures SET finished_at = ? WHERE finished_at IS NULL", [now])


def reopen(db: Database, ids: Collection[str]) -> None:
    """For data of theirs that was stored before it could be known for theirs."""
    db.execute("DELETE FROM finished_erasures WHERE list_contains(?, id)", [list(ids)])


def history(db: Database) -> list[Row]:
    """Oldest first."""
    return db.rows(
        """
        SELECT id, erased_at, erased_by,
            list_sort(list_distinct([t.field FOR t IN terms])) AS fields,
            (SELECT count(*) FROM erased_requests WHERE erasure = id) AS requests,
            (SELECT max(finished_at) FROM finished_erasures f WHERE f.id = e.id) AS finished_at
        FROM erasures e ORDER BY erased_at, id
        """
    )


def note_folder(db: Database, kind: FolderKind, folder: Path) -> None:
    if folder not in folders(db, kind):
        db.insert("written_folders", [{"kind": kind, "path": str(folder)}])


def folders(db: Database, kind: FolderKind) -> set[Path]:
    return set(map(Path, db.column("SELECT path FROM written_folders WHERE kind = ?", [kind])))


def _erasure(row: Row) -> Erasure:
    terms = [Term(**term) for term in row.pop("terms")]
    return Erasure(**row, terms=terms)
