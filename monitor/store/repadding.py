"""Moves the rows of schema 1 into the padded tables. After a kill it goes on where it was."""

import logging
import shutil
from pathlib import Path

import duckdb
import pyarrow as pa

from monitor.errors import StoreUnavailable
from monitor.limits import MIB
from monitor.store import BATCH_ROWS
from monitor.text import readable_size

log = logging.getLogger(__name__)

_STEP_BYTES = 32 * MIB
_ROWS_A_READ = 256
# A row group is freed only once all of it has been moved.
_MOST_ROOM = 320 * MIB
_WORTH_TELLING = 500_000


def require_room(path: Path) -> None:
    """Asked first, since the earlier release cannot open a store whose upgrade has begun."""
    needed = min(2 * path.stat().st_size + 4 * MIB, _MOST_ROOM)
    if (free := shutil.disk_usage(path.parent).free) < needed:
        raise StoreUnavailable(
            f"Upgrading {path} needs {readable_size(needed)} free, and its disk has "
            f"{readable_size(free)}. The file was not changed. Free some room, or move the data "
            "folder to a larger disk."
        )


def move_unpadded_rows(connection: duckdb.DuckDBPyConnection) -> None:
    """Each step frees the room that the next one takes, so the file hardly grows."""
    present = connection.execute("SELECT table_name FROM duckdb_tables()").fetchall()
    for table in (name.removesuffix("_unpadded") for (name,) in present if "_unpadded" in name):
        [(left,)] = connection.execute(f"SELECT count(*) FROM {table}_unpadded").fetchall()
        if left >= _WORTH_TELLING:
            log.warning("Upgrading the store: %s rows of %s to rewrite.", f"{left:,}", table)
        while left:
            left -= _move_step(connection, table)
        connection.execute(f"DROP TABLE {table}_unpadded; CHECKPOINT")


def _move_step(connection: duckdb.DuckDBPyConnection, table: str) -> int:
    from monitor.store import padding

    rows = _first_rows(connection, f"{table}_unpadded")
    connection.register("moved", padding.padded(table, rows.drop_columns("rowid")))
    connection.begin()
    connection.execute(f"INSERT INTO {table}_padded BY NAME FROM moved")
    last = rows["rowid"][-1].as_py()
    connection.execute(f"DELETE FROM {table}_unpadded WHERE rowid <= ?", [last])
    connection.commit()
    connection.unregister("moved")
    connection.execute("CHECKPOINT")
    return len(rows)


def _first_rows(connection: duckdb.DuckDBPyConnection, table: str) -> pa.Table:
    """Without padding, 2,048 rows must fit in memory at once, whatever the limit."""
    [(limit,)] = connection.execute("SELECT current_setting('memory_limit')").fetchall()
    connection.execute("RESET memory_limit")
    try:
        batches, rows, size = [], 0, 0
        with connection.sql(f"SELECT rowid, * FROM {table}").to_arrow_reader(
            _ROWS_A_READ
        ) as reader:
            for batch in reader:
                batches.append(batch)
                rows, size = rows + len(batch), size + batch.get_total_buffer_size()
                if rows >= BATCH_ROWS or size >= _STEP_BYTES:
                    break
        return pa.Table.from_batches(batches).combine_chunks()
    finally:
        connection.execute("SET memory_limit = ?", [limit])
