"""The user's files: as bytes, and tables or JSON as records."""

import gzip
import re
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from monitor.errors import InputError
from monitor.evaluate.formats.names import CASE_ID, DOC_ID, QUESTION
from monitor.passages.files import passages_inside
from monitor.passages.presets import PRESETS, recognised
from monitor.tabular import parquet, reader
from monitor.tabular.fields import Fields, as_collection, as_text

MAX_FILE_BYTES = 2**30
WHOLE_NUMBER_AS_DECIMAL = re.compile(r"(\d+\.0)?")
LIST_KEYS = ("cases", "queries", "questions", "examples", "items", "data", "rows", "results")


def read_file(path: Path) -> bytes:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            too_large = path.stat().st_size > MAX_FILE_BYTES
            data = b"" if too_large else file.read(MAX_FILE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {reason}.") from None
    if too_large or len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 30} GiB.")
    return data


def for_each_record(
    data: bytes, name: str, known: Collection[str], take: Callable[[Fields], None], under: str
) -> None:
    """Calls `take` for each record, and adds the record's place to any complaint about it.

    A JSON file may also map each id to its record, or to one value, which is put `under` a name.
    """
    for where, record in _records(data, name, known, under):
        try:
            if not isinstance(record, Mapping):
                raise InputError("expected a JSON object")
            take(Fields(record))
        except InputError as error:
            raise InputError(f"{name}, {where}: {error}.") from None


def place_of_record(data: bytes, name: str, known: Collection[str], under: str, index: int) -> str:
    return next(islice(_records(data, name, known, under), index, None))[0]


def _records(
    data: bytes, name: str, known: Collection[str], under: str
) -> Iterator[tuple[str, object]]:
    if data.startswith(parquet.MAGIC):
        yield from parquet.records(data, name)
        return
    if not reader.is_json(data, name):
        yield from _table_records(data, name, known)
        return
    text = reader.decode(data, name)
    unit, items = reader.json_items(text, name)
    is_one_object = unit == "item" and text.lstrip().startswith("{")
    for number, item in items:
        if is_one_object and isinstance(item, dict):
            yield from _unwrap(item, known, under)
        else:
            yield f"{unit} {number}", item


def _table_records(data: bytes, name: str, known: Collection[str]) -> Iterator[tuple[str, object]]:
    table = reader.read_table(data, name, known)
    rows = list(table.rows)
    for row in rows:
        if row.problem:
            raise InputError(f"{name}, {row.where()}: {row.problem}")
    # A data frame saves 7 as 7.0 once its column has a gap. Beside 7.1, it is an id as written.
    decimals = [
        column
        for column in table.columns
        if column.endswith(("id", "ids"))
        and all(WHOLE_NUMBER_AS_DECIMAL.fullmatch(row.get(column)) for row in rows)
    ]
    for row in rows:
        cells = [*row.values, *[""] * len(table.headers)]
        record = {column: cells[index] for column, index in table.columns.items()}
        yield row.where(), record | {column: row.get(column)[:-2] for column in decimals}


def _unwrap(
    whole: dict[str, object], known: Collection[str], under: str
) -> Iterator[tuple[str, object]]:
    """A file of one JSON object: a list of records under a key, one record, or a map by id."""
    fields = Fields(whole)
    if rows := passages_inside(whole) if under == "text" else _joined_columns(whole):
        yield from ((f"item {number}", row) for number, row in enumerate(rows, 1))
        return
    listed = fields.get(LIST_KEYS)
    is_one_query = fields.name(("query_id", "qid", *QUESTION)) or (
        fields.name(CASE_ID) and fields.name(("results",))
    )
    if isinstance(listed, list) and not is_one_query:
        for number, item in enumerate(listed, 1):
            yield f"item {number}", item
    elif fields.name((*CASE_ID, *QUESTION, *DOC_ID)):
        yield "line 1", whole
    else:
        for key, value in whole.items():
            is_record = isinstance(value, dict) and any(n in known for n in Fields(value).values)
            # People also list cases under their questions.
            named = {"id": key, "question": key} if " " in key or key.endswith("?") else {"id": key}
            yield f"key {key!r}", {**named, **(value if is_record else {under: value})}  # type: ignore[dict-item]


def _joined_columns(whole: dict[str, Any]) -> list[Any] | None:
    """The records of an object with a column for each field: by id, or as a data frame is saved."""
    if name := recognised("by_id", whole):
        tables = PRESETS[name].by_id.read(whole)
        if tables.keys() < {"passages", "question"} or any(
            type(t) is not dict for t in tables.values()
        ):
            return None
        texts, cases = tables.pop("passages"), []
        for key in dict.fromkeys(chain(*tables.values())):
            case = {"id": key} | {field: table.get(key) for field, table in tables.items()}
            docs = as_collection(case.get("relevant_doc_ids"))
            cases.append(case | {"relevant_texts": [texts.get(as_text(doc)) for doc in docs]})
        return cases
    asked = Fields(whole).get(QUESTION)
    if not isinstance(asked, list | dict) or len(whole) < 2:
        return None
    keys = list(asked) if isinstance(asked, dict) else range(len(asked))
    for column in whole.values():
        if type(column) is not type(asked) or len(column) != len(keys):
            return None
        if isinstance(column, dict) and list(column) != keys:
            return None
    return [{field: column[key] for field, column in whole.items()} for key in keys]
