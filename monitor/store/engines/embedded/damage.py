"""Tells damage to the store's files from other failures, and says what it means."""

import re
from collections.abc import Callable
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from monitor.errors import StoreDamaged
from monitor.store.engines.embedded import blocks

_SIGNS = re.compile(
    "Corrupt (database|WAL)|Could not read (enough|all) bytes|Could not read from file"
    "|not a valid DuckDB|replaying WAL|Serialization Error|Trying to read a database file"
)
# A query's other errors can quote users' text.
_FROM_STORAGE = (
    duckdb.IOException,
    duckdb.FatalException,
    duckdb.TransactionException,
    duckdb.SerializationException,
)
_NO_ROOM = re.compile("No space left|quota exceeded|File too large")


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]


def is_damage(error: BaseException) -> bool:
    line = first_line(error)
    # A failed checksum has no class of its own, and through Arrow every error is an OSError.
    from_storage = (
        isinstance(error, _FROM_STORAGE)
        or type(error) is duckdb.Error
        or line.startswith(("IO Error", "Corrupt"))
    )
    return from_storage and bool(_SIGNS.search(line)) and not is_lack_of_room(error)


def is_lack_of_room(error: BaseException) -> bool:
    return bool(_NO_ROOM.search(str(error)))


def damaged(what: str, lost: str) -> StoreDamaged:
    return StoreDamaged(
        f"The store is damaged: {what}. {lost}. Stop the daemon, then run `ragmon repair`, which "
        "keeps what can still be read, or `ragmon restore BACKUP --replace`.",
        what,
    )


def unreadable(path: Path, error: BaseException) -> StoreDamaged:
    what = f"part of {path} cannot be read ({first_line(error)})"
    return damaged(what, "What was stored in that part may be lost")


def unopenable(path: Path, error: BaseException) -> StoreDamaged:
    if "WAL" in first_line(error):
        what = f"its write-ahead log {path}.wal cannot be replayed ({first_line(error)})"
        return damaged(what, "The latest records, labels and other changes may be lost")
    what = f"{path} cannot be opened ({first_line(error)})"
    return damaged(what, "All that was stored since the last backup may be lost")


def bad_blocks(
    cursor: Cursor, file: int, path: Path, check: Callable[[], None]
) -> StoreDamaged | None:
    """Tests the checksum of every block in use, as DuckDB does only when a query reads it."""
    layout, used = blocks.header(file), blocks.in_use(cursor)
    bad = []
    for block in sorted(used):
        check()
        if not blocks.is_intact(file, layout, block):
            bad.append(block)
    if not bad:
        return None
    owners = sorted({owner for block in bad for owner in used[block]})
    return damaged(
        f"{len(bad):,} of the {len(used):,} blocks in {path} cannot be read",
        f"Some of these may be lost: {', '.join(owners)}",
    )
