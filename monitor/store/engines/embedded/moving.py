"""Compaction on a disk with no room for a copy: the old file shrinks as the new one grows."""

import json
import shutil
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from monitor.errors import StoreUnavailable
from monitor.files import write_file
from monitor.limits import MIB
from monitor.store.engines import catalog
from monitor.store.engines.embedded import blocks, copying, damage
from monitor.store.engines.embedded.connection import connect, staging_folder

_ROOM_FOR_CHECKPOINTS = 4 * MIB


def room_needed(cursor: Cursor, block_bytes: int) -> int:
    """A row group is freed only once all of it has been copied."""
    groups = (g for table in catalog.tables(cursor) for g in copying.row_groups(cursor, table))
    largest = max(group.blocks for group in groups) * block_bytes
    return largest * 3 // 2 + _ROOM_FOR_CHECKPOINTS


def begin(cursor: Cursor, database: Path, room: int) -> None:
    """From here on the store opens only after `finish`."""
    target, plan = _files(database)
    copying.create(cursor, staged := staging_folder(database) / target.name)
    cursor.execute("CHECKPOINT fresh; DETACH fresh")
    staged.replace(target)
    totals = {table: copying.count(cursor, table) for table in catalog.tables(cursor)}
    write_file(plan, json.dumps({"room": room, "rows": totals}).encode(), private=True)


def is_under_way(database: Path) -> bool:
    return _files(database)[1].exists()


def finish(database: Path, memory_limit_mb: int) -> None:
    """Moves rows from the closed store to the new file, freeing their room as it goes.

    Rows are deleted only once their copy is on disk, so it can go on from a crash at any point.
    """
    target, plan = _files(database)
    if plan.exists() and target.exists():
        planned = json.loads(plan.read_bytes())
        try:
            with database.open("r+b") as file, connect(database, memory_limit_mb) as cursor:
                cursor.execute(copying.attach_without_log(database, "ragmon"))
                cursor.execute(copying.attach_without_log(target, "fresh"))
                for table, total in planned["rows"].items():
                    _move(cursor, file.fileno(), database.parent, table, total, planned["room"])
            copying.replace(database, target)
        except (duckdb.Error, OSError) as error:
            raise StoreUnavailable(
                f"The store is being moved to {target.name}, and that stopped: "
                f"{damage.first_line(error)}. Nothing is lost while both files are kept. "
                "Free some room on the disk, and it will go on."
            ) from error
    for leftover in (plan, target):
        leftover.unlink(missing_ok=True)


def _move(cursor: Cursor, file: int, folder: Path, table: str, total: int, room: int) -> None:
    while True:
        both = copying.count(cursor, table) + copying.count(cursor, table, "fresh")
        if both > total:
            last = f"SELECT max(rowid) FROM (SELECT rowid FROM ragmon.{table} LIMIT {both - total})"
            cursor.execute(f"DELETE FROM ragmon.{table} WHERE rowid <= ({last})")
        if _free_bytes(folder) < 2 * room:
            cursor.execute("CHECKPOINT ragmon")
            blocks.release_free(cursor, file, folder)
        for piece in copying.pieces(cursor, table):
            copying.insert(cursor, table, piece)
            cursor.execute("CHECKPOINT fresh")
            if _free_bytes(folder) < room:
                break
        else:
            return copying.compare(cursor, table, total)


def _free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def _files(database: Path) -> tuple[Path, Path]:
    return Path(f"{database}.moving"), Path(f"{database}.moving.json")
