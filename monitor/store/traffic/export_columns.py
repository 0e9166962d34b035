"""Turns a query's columns into what a file can hold, in SQL, which is the quick place for it."""

from typing import Any

import duckdb

from monitor.store.snapshot import FileForm
from monitor.text import numbered_apart

_NESTED = ("list", "array", "struct", "tuple", "map")
_NUMBERS = {"boolean", "float", "double", "decimal"} | {
    sign + size for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")
}
_IN_PARQUET = _NUMBERS | {"varchar", "blob", "date", "time"}
# Always with the fraction, since pandas takes its format from the first row.
_ISO = "%Y-%m-%dT%H:%M:%S.%f"


def for_file(result: duckdb.DuckDBPyRelation, form: FileForm) -> duckdb.DuckDBPyRelation:
    """For JSON Lines, one column that holds each line."""
    names = numbered_apart(result.columns)
    values = [_value(f"#{n}", kind, form) for n, kind in enumerate(result.types, 1)]
    if form == "jsonl":
        pairs = (f"{_literal(name)}, {value}" for name, value in zip(names, values, strict=True))
        return result.project(f"json_object({', '.join(pairs)})::VARCHAR || chr(10)")
    if form == "csv":
        values = [
            f"to_json({value})::VARCHAR" if kind.id in _NESTED else value
            for value, kind in zip(values, result.types, strict=True)
        ]
    named = (f"{value} AS {_identifier(name)}" for name, value in zip(names, values, strict=True))
    return result.project(", ".join(named))


def _value(value: str, kind: Any, form: FileForm) -> str:
    if kind.id in _NESTED and kind.children:
        return _nested(value, kind, form)
    # A sum of whole numbers is one of these, which pandas would read as objects.
    if kind.id in ("hugeint", "uhugeint"):
        return f"{value}::BIGINT" if form == "parquet" else value
    if kind.id == "interval":
        return f"epoch({value})"
    if form == "parquet":
        fits = kind.id in _IN_PARQUET or kind.id.startswith("timestamp")
        return value if fits else f"{value}::VARCHAR"
    return _as_in_json(value, kind)


def _as_in_json(value: str, kind: Any) -> str:
    if kind.id in ("float", "double"):
        return f"if(isfinite({value}), {value}, NULL)"
    if kind.id in ("timestamp", "timestamp with time zone"):
        return f"strftime({value}, '{_ISO}{'Z' if kind.id.endswith('zone') else ''}')"
    if kind.id == "blob":
        return f"coalesce(try(decode({value})), {value}::VARCHAR)"
    return value if kind.id in _NUMBERS | {"varchar"} else f"{value}::VARCHAR"


def _nested(value: str, kind: Any, form: FileForm) -> str:
    if kind.id == "map":
        key, item = (_value(f"entry.{name}", child, form) for name, child in kind.children)
        if (key, item) == ("entry.key", "entry.value"):
            return value
        entries = f"list_transform(map_entries({value}), lambda entry: {{'k': {key}, 'v': {item}}})"
        return f"map_from_entries({entries})"
    if kind.id in ("struct", "tuple"):
        fields = ", ".join(
            f"{_literal(name or str(n))}: {_value(f'struct_extract_at({value}, {n})', child, form)}"
            for n, (name, child) in enumerate(kind.children, 1)
        )
        return f"if({value} IS NULL, NULL, {{{fields}}})"
    item = _value("item", kind.children[0][1], form)
    is_plain = item == "item" and kind.id == "list"
    return value if is_plain else f"list_transform({value}, lambda item: {item})"


def _literal(text: str) -> str:
    return str(duckdb.ConstantExpression(text))


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
