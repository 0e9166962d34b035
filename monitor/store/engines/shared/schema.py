"""The store's schema in a DuckDB that holds no rows, so that the same SQL runs on both engines.

The migrations define it. Each table is then a view of the rows that a statement is handed.
"""

import re
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from monitor.store.engines.embedded import connection
from monitor.store.engines.shared.columns import StoredColumn
from monitor.store.migrate import migrate

REQUESTS = "request_log_padded"
BLANK = "blank"
"""The schema in which a change is worked out, and then rolled back."""
ROW_ID = "stored_row"
"""Names a row in Postgres. It rises in the order of commits."""

LARGE = {
    "drift_checkpoints": ("through_seq",),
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
    definition: str
    """What follows the name in DuckDB's CREATE TABLE."""
    first_rows: list[str] = field(default_factory=list)
    """Those that the migrations put in, as JSON."""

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
        self.tables, self._views = _migrated()
        self.duckdb = connection.connect(scratch, memory_limit_mb)
        self.duckdb.execute(
            "SET GLOBAL TimeZone = 'UTC'; ATTACH ':memory:' AS ragmon; USE ragmon; DETACH memory;"
            f"CREATE SCHEMA {BLANK};"
            + ";".join(
                f"CREATE VIEW {name} WITH (defer_binding) AS {query}"
                for name, query in self._views.items()
            )
        )
        self.cursor = self.duckdb.cursor
        self._inside = {name: self._named(query) for name, query in self._views.items()}

    def mentioned(self, sql: str) -> list[StoredTable]:
        """Every table that the statement may read, also through a view."""
        found = self._named(sql)
        waiting = list(found)
        while waiting:
            new = self._inside[waiting.pop()] - found
            found |= new
            waiting += new
        return [self.tables[name] for name in found if name in self.tables]

    def _named(self, sql: str) -> set[str]:
        return set(_WORD.findall(sql.lower())) & self._views.keys()


@cache
def _migrated() -> tuple[dict[str, StoredTable], dict[str, str]]:
    """The tables, and the query of each view."""
    with duckdb.connect(config={"threads": 1}) as local:
        local.execute("SET TimeZone = 'UTC'")
        migrate(local)
        described = local.execute(
            """
            SELECT t.table_name, sql, estimated_size > 0,
                list([column_name, data_type, column_default] ORDER BY column_index)
            FROM duckdb_columns() JOIN duckdb_tables() t USING (table_oid)
            WHERE column_name <> 'padding' GROUP BY ALL ORDER BY ALL
            """
        ).fetchall()
        tables = {row[0]: _described(local, *row) for row in described}
        views = local.execute("SELECT view_name, sql FROM duckdb_views() WHERE NOT internal")
        queries = {name: sql.partition(" AS ")[2].rstrip(";") for name, sql in views.fetchall()}
    own = {name: f"SELECT {table.selection} FROM {table.source}" for name, table in tables.items()}
    return tables, own | queries


def _described(
    local: duckdb.DuckDBPyConnection, name: str, sql: str, has_rows: bool, listed: list[Any]
) -> StoredTable:
    columns = {column[0]: StoredColumn(*column) for column in listed}
    types = local.sql(f"FROM {name} LIMIT 0").to_arrow_table().schema
    fields = [*map(types.field, columns), *([] if name == REQUESTS else [(ROW_ID, pa.int64())])]
    table = StoredTable(name, columns, pa.schema(fields), sql[sql.index("(") :])
    if has_rows:
        rows = local.execute(f"SELECT {table.as_json} FROM {name}").fetchall()
        table.first_rows.extend(row for (row,) in rows)
    return table
