"""The tables of a DuckDB file, as one side of a transfer."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection as Cursor

from monitor.errors import StoreUnavailable
from monitor.limits import MIB
from monitor.store import padding
from monitor.store.engines.embedded import copying, damage
from monitor.store.engines.embedded.connection import connect, open_file
from monitor.store.engines.embedded.log_mark import log_path
from monitor.store.engines.engine import insert_by_name, short_of_memory

# With their padding, so many rows are of bounded size.
_ROWS_A_READ = 2_048


class FileTables:
    piece_bytes = 16 * MIB

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self._long_texts: list[pa.Table] = []

    def read(self, table: str) -> Iterator[pa.Table]:
        with self._cursor.cursor() as cursor:
            for batch in cursor.sql(f"FROM ragmon.{table}").to_arrow_reader(_ROWS_A_READ):
                rows = pa.table(batch)
                if "padding" in rows.column_names:
                    if rows["padding"].null_count < len(rows):
                        rows = rows.filter(rows["padding"].is_null())
                    rows = rows.drop_columns("padding")
                yield rows

    def add(self, table: str, rows: pa.Table) -> None:
        name = table.removesuffix("_padded")
        if name == "passage_texts":
            self._long_texts.append(padding.long_texts(rows))
        if name in padding.KEYS:
            is_wider = name == "request_log" and self._long_texts
            long = pa.concat_tables(self._long_texts) if is_wider else None
            rows = padding.padded_for(name, rows, long)
        insert_by_name(self._cursor, f"ragmon.{table}", rows)
        if rows.nbytes > self.piece_bytes / 2:
            self._cursor.execute("CHECKPOINT ragmon")

    def clear(self, table: str) -> None:
        self._cursor.execute(f"DELETE FROM ragmon.{table}")


@contextmanager
def filling(path: Path, memory_limit_mb: int) -> Iterator[tuple[FileTables, BinaryIO]]:
    """A new store, and its file, which is whole once this ends and is the caller's to close.

    The file has no name by the time that it holds anything, so a kill leaves no copy behind.
    """
    try:
        open_file(path, memory_limit_mb).close()
        with connect(path, memory_limit_mb) as cursor:
            cursor.execute(copying.attach_without_log(path, "ragmon"))
            cursor.execute("SET GLOBAL TimeZone = 'UTC'")
            file = path.open("rb")
            path.unlink()
            try:
                yield FileTables(cursor), file
                cursor.execute("CHECKPOINT ragmon")
            except BaseException:
                file.close()
                raise
    except duckdb.OutOfMemoryException as error:
        raise short_of_memory() from error
    except (duckdb.IOException, duckdb.FatalException, duckdb.TransactionException) as error:
        raise StoreUnavailable(
            f"A backup of a shared store is put together in {path.parent}, which needs room for "
            f"all of it: {damage.first_line(error)}."
        ) from error
    finally:
        path.unlink(missing_ok=True)
        log_path(path).unlink(missing_ok=True)
