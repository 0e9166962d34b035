"""Runs a user's query: one statement, read-only, with no reach outside the database."""

from contextlib import suppress
from typing import Any

import duckdb
import pyarrow as pa

from monitor.errors import InputError
from monitor.field_names import EXTRA_FIELDS
from monitor.store import padding
from monitor.store.snapshot import ROWS_A_BATCH, FileForm
from monitor.store.traffic import answer_scores, extra_fields, late_lookup
from monitor.store.traffic.export_columns import for_file
from monitor.store.traffic.query_tree import columns_read, nodes, only_filter, parsed

# Others read files or change settings.
_TABLE_FUNCTIONS = {
    *("unnest", "range", "generate_series", "repeat", "json_each", "json_tree"),
    *("duckdb_tables", "duckdb_views", "duckdb_columns", "pragma_table_info"),
}
_IN_TIME = ("timestamp", "received_at", "seq")
_TEXTS = "passage_texts_of(text_hashes) AS retrieved_texts"
# Newer fields go last, so that `SELECT *` keeps each column in its place.
_LAST = ("extra", "top_score", "received_at", "seq", "retrieved_sources")


def run(
    cursor: duckdb.DuckDBPyConnection,
    sql: str,
    form: FileForm | None = None,
    rows_a_batch: int = ROWS_A_BATCH,
    spare_bytes: int = 0,
) -> tuple[pa.RecordBatchReader, list[int]]:
    """The result, and which of its columns are JSON. `spare_bytes` may be held outside DuckDB."""
    tree = parsed(cursor, sql)
    _refuse_unless_reading(tree)
    _show_requests(cursor, tree, spare_bytes)
    if "rowid" in columns_read(tree):
        _show_rowids(cursor)
    relation = for_file(cursor.sql(sql), form) if form else cursor.sql(sql)
    json_columns = [n for n, kind in enumerate(relation.types) if str(kind) == "JSON"]
    return relation.to_arrow_reader(rows_a_batch), json_columns


def _refuse_unless_reading(tree: Any) -> None:
    if tree["error"]:
        raise InputError("`ragmon sql` is read-only: give a SELECT statement.")
    for node in nodes(tree):
        kind = str(node.get("type"))
        if kind.endswith("_QUERY_NODE"):
            raise InputError("`ragmon sql` is read-only: the query changes data.")
        if kind == "TABLE_FUNCTION" and node["function"]["function_name"] not in _TABLE_FUNCTIONS:
            raise InputError(f"{node['function']['function_name']}() is not allowed in a query.")
        if kind == "BASE_TABLE" and {".", "/"} & set(node["table_name"] + node["schema_name"]):
            raise InputError("A query cannot read files.")


def _derived_names(tree: Any) -> set[str]:
    """Those that the query defines for itself, as in `extra->>'user_id' AS user_id`.

    A column of that name would be taken for it in GROUP BY, and make the query fail.
    """
    names = set()
    for node in nodes(tree):
        name = str(node.get("alias")).lower()
        if name in EXTRA_FIELDS and name not in columns_read(node):
            names.add(name)
    return names


def _show_rowids(cursor: duckdb.DuckDBPyConnection) -> None:
    """A view has none of its own, and `ORDER BY rowid` lists rejects as they came."""
    for table in padding.KEYS:
        cursor.execute(
            f"""
            CREATE TEMPORARY VIEW {table} AS
            SELECT * EXCLUDE (padding), rowid FROM ragmon.main.{table}_padded WHERE padding IS NULL
            """
        )


def _show_requests(cursor: duckdb.DuckDBPyConnection, tree: Any, spare_bytes: int) -> None:
    """Shadows the stored view, which stays plain SQL so that any DuckDB client can read it."""

    def came_late(column: str) -> bool:
        sql = f"SELECT 1 FROM late_feedback WHERE {column} IS NOT NULL LIMIT 1"
        return bool(cursor.execute(sql).fetchall())

    def look_up(column: str) -> str | None:
        # A join is the quicker way to go through every request.
        return late_lookup.define(cursor, column, spare_bytes // 2) if _sorts_rows(tree) else None

    source = "ragmon.main.request_log"
    if came_late("feedback"):
        thumb = "coalesce(thumbs.named, thumbs.unnamed, feedback) AS feedback"
        source = (
            f"(SELECT * REPLACE ({thumb}) FROM (SELECT *, {thumbs} AS thumbs FROM {source}))"
            if (thumbs := look_up("feedback"))
            else "ragmon.main.requests"
        )
    derived = _derived_names(tree)
    added = {field: extra_fields.column(field) for field in EXTRA_FIELDS if field not in derived}
    if "answer_scores" in added and _may_read_scores(tree) and came_late("answer_scores"):
        if scores := look_up("answer_scores"):
            source = f"(SELECT *, {scores} AS scores FROM {source})"
            merged = answer_scores.overlaid("scores.named", "scores.unnamed")
        else:
            source, merged = answer_scores.with_late(source), "answer_scores"
        added["answer_scores"] = f"{merged} AS answer_scores"
    stored = [n for n in cursor.sql("FROM ragmon.main.requests").columns if n not in _LAST]
    shown = [_TEXTS if name == "text_hashes" else name for name in (*stored, *_LAST)]
    columns = ", ".join([*shown, *added.values()])
    view = f"CREATE TEMPORARY VIEW requests AS SELECT {columns} FROM {source}"
    # DuckDB applies a filter that could fail, as arithmetic can, only after it has worked out the
    # view's columns for every request. Any mistake in it is for the query itself to report.
    with suppress(duckdb.Error, RecursionError):
        if where := only_filter(cursor, tree, "requests", {*shown, *added} - {_TEXTS}):
            cursor.execute(f"{view} {where}")
            return
    cursor.execute(view)


def _sorts_rows(tree: Any) -> bool:
    """Whether it sorts rows that are not grouped, and wants every column or the first in time."""

    def does(node: dict[str, Any]) -> bool:
        modifiers = {modifier["type"]: modifier for modifier in node.get("modifiers", ())}
        groups = node.get("group_sets") or node.get("aggregate_handling") == "FORCE_AGGREGATES"
        if groups or "ORDER_MODIFIER" not in modifiers:
            return False
        if any(column["class"] == "STAR" for column in node.get("select_list", ())):
            return True
        keys = columns_read(modifiers["ORDER_MODIFIER"]["orders"][0])
        return "LIMIT_MODIFIER" in modifiers and not keys.isdisjoint(_IN_TIME)

    return any(map(does, nodes(tree)))


def _may_read_scores(tree: Any) -> bool:
    """By name, with `*`, or as part of a whole row, which is named as its table is."""
    tables = (node for node in nodes(tree) if node.get("type") == "BASE_TABLE")
    rows = {str(node["alias"] or node["table_name"]).lower() for node in tables}
    return any(
        node.get("class") in ("STAR", "POSITIONAL_REFERENCE")
        or (
            (names := [part.lower() for part in node.get("column_names", ())])
            and ("answer_scores" in names or names[-1] in rows)
        )
        for node in nodes(tree)
    )
