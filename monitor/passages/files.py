"""The passages in a file of a corpus, as a table or as a tool saved them."""

from collections.abc import Iterator
from typing import Any

from monitor.errors import InputError
from monitor.passages.presets import PRESETS, recognised
from monitor.passages.results import PASSAGE_ID, PASSAGE_TEXT, result_items
from monitor.tabular import parquet, reader
from monitor.tabular.fields import Fields

Placed = Iterator[tuple[str, dict[str, Any]]]
"""Each record after its place, such as "row 7"."""


def passage_records(data: bytes, name: str) -> Placed:
    if data.startswith(parquet.MAGIC):
        return parquet.records(data, name)
    if reader.is_json(data, name):
        return _json_records(data, name)
    return _rows(data, name)


def passages_inside(whole: dict[str, Any]) -> list[Any] | None:
    """Those that one JSON object wraps. None if it is a passage itself, or unknown."""
    if name := recognised("by_id", whole):
        by_id = PRESETS[name].by_id.read(whole).get("passages")
        return [
            one if isinstance(one, dict) else {"id": doc, "text": one}
            for doc, one in (by_id.items() if isinstance(by_id, dict) else ())
        ]
    if isinstance(Fields(whole).get(PASSAGE_TEXT), str):
        return None
    lists = [one for one in whole.values() if one and type(one) is list and type(one[0]) is dict]
    items = result_items(whole) or (lists[0] if len(lists) == 1 else None)
    return items and [{"text": one} if isinstance(one, str) else one for one in items]


def _json_records(data: bytes, name: str) -> Placed:
    unit, items = reader.json_items(reader.decode_bounded(data, name), name)
    for number, item in items:
        inside = passages_inside(item) if isinstance(item, dict) and unit == "item" else None
        for place, one in enumerate(inside, 1) if inside else [(number, item)]:
            if not isinstance(one, dict):
                raise InputError(f"{name}, {unit} {place}: expected a JSON object.")
            yield f"{unit} {place}", one


def _rows(data: bytes, name: str) -> Placed:
    table = reader.read_table(data, name, [*PASSAGE_ID, *PASSAGE_TEXT, "title"])
    headers = {table.headers[index]: index for index in table.columns.values()}
    id_column = next((column for column in PASSAGE_ID if column in table.columns), None)
    for row in table.rows:
        if row.problem:
            raise InputError(f"{name}, {row.where()}: {row.problem}")
        cells = [*row.values, *[""] * len(table.headers)]
        yield row.where(id_column), {header: cells[index] for header, index in headers.items()}
