"""A user's SQL query, and its result as plain values."""

import json
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import pyarrow as pa

from monitor.store.traffic import user_sql
from monitor.store.traffic.user_sql import QueryResult
from monitor.workspace import Workspace


def run_query(ws: Workspace, sql: str) -> QueryResult:
    return user_sql.run(ws.db, sql, ws.settings.store.sql_timeout_seconds)


def column_names(result: QueryResult) -> list[str]:
    """Repeated names are numbered, or a JSON object would keep only one of them."""
    names: list[str] = []
    for name in result.table.column_names:
        while name in names:
            name += "_1"
        names.append(name)
    return names


def result_rows(result: QueryResult) -> Iterator[list[Any]]:
    for batch in result.table.to_batches():
        columns = [
            [_value(cell, index in result.json_columns) for cell in _cells(column)]
            for index, column in enumerate(batch.columns)
        ]
        yield from map(list, zip(*columns, strict=True))


def _cells(column: pa.Array) -> list[Any]:
    try:
        cells: list[Any] = column.to_pylist(maps_as_pydicts="lossy")
    except (OverflowError, ValueError):
        # Python has no value for some of SQL's times, such as infinity.
        cells = column.cast(pa.string()).to_pylist()
    return cells


def _value(cell: Any, is_json: bool = False) -> Any:
    if is_json and cell is not None:
        return json.loads(cell)
    if isinstance(cell, Decimal):
        return int(cell) if cell.as_tuple().exponent == 0 else float(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if isinstance(cell, pa.MonthDayNano):
        return f"P{cell.months}M{cell.days}DT{cell.nanoseconds / 1e9:.6f}S"
    if isinstance(cell, list):
        return list(map(_value, cell))
    if isinstance(cell, dict):
        return {key: _value(item) for key, item in cell.items()}
    return cell
