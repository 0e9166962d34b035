"""The store's schema in a DuckDB that holds no rows, so that the same SQL runs on both engines.

The migrations make the tables in the catalogue `blank`, where a change is worked out and then
rolled back. In `ragmon`, each table is a view of rows that a statement is handed for its own use.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import duckdb
import pyarrow as pa

from monitor.store.engines import connection
from monitor.store.engines.shared.columns import StoredColumn
from monitor.store.migrate import migrate

REQUESTS = "request_log_padded"
ROW_ID = "stored_row"
"""Names a row in Postgres. It rises in the order of commits."""

LARGE = {
    "drift_checkpoints": ("pipeline",),
    "erased_keys": ("key",),
    "erased_requests": ("timestamp",),
    "expired_requests": ("quarter",),
    "passage_texts": ("text_hash",),
    "passages": ("doc_id",),
    "rejects": ("id", "place", "received_at"),
    "spans": ("trace_key", "received_at"),
}
"""Tables in Postgres that no replica keeps in memory, with the columns that `narrowed` can use."""

_WORD = re.compile(r"\w+")


@dataclass(frozen=True)
class StoredTable:
    name: str
    columns: dict[str, StoredColumn]
    schema: pa.Schema
    """Of the rows that a statement is handed."""

    @property
    def stored_name(self) -> str:
        """Nothing is padded outside DuckDB's own file."""
        return self.name.removesuffix("_padded")

    @property
    def source(self) -> str:
        return f"{self.name}__rows"

    @cached_property
    def selection(self) -> str:
        listed = [f"{column.from_arrow()} AS {column.quoted}" for column in self.columns.values()]
        padding = ["NULL::BOOLEAN AS padding"] if self.name != self.stored_name else []
        return ", ".join([*listed, *padding])

    @cached_property
    def as_json(self) -> str:
        """DuckDB's SQL for a row as Postgres is sent it."""
        texts = (f"{column.quoted}: {column.to_text()}" for column in self.columns.values())
        return f"to_json({{{', '.join(texts)}}})::VARCHAR"


class LocalSchema:
    def __init__(self, scratch: Path, memory_limit_mb: int) -> None:
        self.duckdb = local = connection.connect(scratch, memory_limit_mb)
        local.execute("SET GLOBAL TimeZone = 'UTC'; ATTACH ':memory:' AS blank; USE blank")
        migrate(local)
        self.tables = _tables(local)
        self.seeds: dict[str, list[str]] = {}
        """The rows that the migrations put in a new table, as JSON."""
        for (name,) in local.execute(
            "SELECT table_name FROM duckdb_tables() WHERE estimated_size > 0"
        ).fetchall():
            rows = local.execute(f"SELECT {self.tables[name].as_json} FROM {name}").fetchall()
            self.seeds[name] = [row for (row,) in rows]
            local.execute(f"DELETE FROM {name}")
        views = "SELECT view_name, sql FROM duckdb_views() WHERE NOT internal ORDER BY view_oid"
        self._views: dict[str, str] = dict(local.execute(views).fetchall())
        local.execute("ATTACH ':memory:' AS ragmon; USE ragmon")
        with self.cursor() as cursor:
            for table in self.tables.values():
                cursor.register(table.source, table.schema.empty_table())
                cursor.execute(
                    f"CREATE VIEW {table.name} AS SELECT {table.selection} FROM {table.source}"
                )
            for name in sorted(self._views, key=lambda name: len(self._reached({name}))):
                cursor.execute(self._views[name])

    def cursor(self) -> duckdb.DuckDBPyConnection:
        return self.duckdb.cursor().execute("USE ragmon")

    def mentioned(self, sql: str) -> list[StoredTable]:
        """Every table that the statement may read, also through a view."""
        names = self._reached(set(_WORD.findall(sql.lower())))
        return [self.tables[name] for name in names if name in self.tables]

    def _reached(self, words: set[str]) -> set[str]:
        found = words & (self.tables.keys() | self._views.keys())
        waiting = list(found & self._views.keys())
        while waiting:
            inside = self._words_of_views[waiting.pop()] - found
            found |= inside
            waiting += inside & self._views.keys()
        return found

    @cached_property
    def _words_of_views(self) -> dict[str, set[str]]:
        names = self.tables.keys() | self._views.keys()
        return {name: set(_WORD.findall(sql)) & names for name, sql in self._views.items()}


def _tables(local: duckdb.DuckDBPyConnection) -> dict[str, StoredTable]:
    described = local.execute(
        """
        SELECT table_name, list([column_name, data_type, column_default] ORDER BY column_index)
        FROM duckdb_columns() SEMI JOIN duckdb_tables() USING (table_oid)
        WHERE column_name <> 'padding' GROUP BY ALL ORDER BY ALL
        """
    ).fetchall()
    tables = {}
    for name, listed in described:
        columns = {column[0]: StoredColumn(*column) for column in listed}
        types = local.sql(f"FROM {name} LIMIT 0").to_arrow_table().schema
        fields = [*map(types.field, columns), *([] if name == REQUESTS else [(ROW_ID, pa.int64())])]
        tables[name] = StoredTable(name, columns, pa.schema(fields))
    return tables
