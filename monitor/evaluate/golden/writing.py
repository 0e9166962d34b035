"""Writes a golden set in a form that reads well in a diff or a spreadsheet."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from monitor.errors import InputError
from monitor.evaluate.formats.files import LIST_KEYS, WHOLE_NUMBER_AS_DECIMAL
from monitor.evaluate.golden.cases import Case
from monitor.evaluate.golden.labels import NO_PASSAGE, SOURCES, TEXTS
from monitor.tabular.lists import split_list
from monitor.tabular.rows import cell_text
from monitor.tabular.writer import guard, write_csv

SUFFIXES = (".jsonl", ".json", ".csv", ".xlsx")
_ALWAYS = ("id", "question", "relevant_doc_ids", "reference_answer", "should_abstain")


def golden_bytes(cases: Sequence[Case], path: Path) -> bytes:
    records = [_record(case) for case in cases]
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    if suffix == ".jsonl":
        return "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in records).encode()
    if suffix == ".json":
        return json.dumps(_in_place(records, path), ensure_ascii=False, indent=2).encode() + b"\n"
    if cases and all(WHOLE_NUMBER_AS_DECIMAL.fullmatch(case.id) for case in cases):
        raise InputError(f"In a table, the id {cases[0].id} would lose its .0. Use .jsonl.")
    headers = list(dict.fromkeys([*_ALWAYS, *(name for record in records for name in record)]))
    rows = [[_cell(name, record.get(name)) for name in headers] for record in records]
    return write_csv(headers, rows) if suffix == ".csv" else _workbook(headers, rows)


def _in_place(records: list[dict[str, object]], path: Path) -> object:
    """A file that keeps its cases under a key keeps its other keys, such as a version."""
    with suppress(OSError, ValueError):
        whole = json.loads(path.read_bytes())
        for key, value in whole.items() if isinstance(whole, dict) else ():
            if key.lower() in LIST_KEYS and isinstance(value, list):
                return whole | {key: records}
    return records


def _record(case: Case) -> dict[str, object]:
    graded = any(grade != 1 or doc.lower() in NO_PASSAGE for doc, grade in case.relevant.items())
    grades = {doc: int(grade) if grade % 1 == 0 else grade for doc, grade in case.relevant.items()}
    optional = {
        "reference_answer": case.reference_answer,
        "should_abstain": case.should_abstain,
        "tags": dict(case.tags),
        **case.extra,
        "relevant_texts": _beside_ids(case, case.relevant_texts),
        "relevant_sources": _beside_ids(case, case.relevant_sources),
        "passage_hashes": dict(case.passage_hashes),
    }
    return {
        "id": case.id,
        "question": case.question,
        "relevant_doc_ids": grades if graded else list(grades),
        **{name: value for name, value in optional.items() if value},
    }


def _beside_ids(case: Case, values: Mapping[str, str]) -> list[str | None]:
    return list(map(values.get, case.relevant)) if values else []


def _cell(name: str, value: object) -> str:
    """A list is separated by commas where that reads back the same, and is JSON otherwise."""
    if isinstance(value, list) and name not in (*TEXTS, *SOURCES):
        joined = ", ".join(map(cell_text, value))
        # In a CSV, a lone 007 or 7.0 would come back as 7.
        with suppress(InputError):
            if split_list(joined) == value and not re.search(r"^[0{]|\.0$", joined):
                return joined
    return cell_text(value)


def _workbook(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> bytes:
    import xlsxwriter

    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"in_memory": True}) as book:
        sheet = book.add_worksheet("Golden set")
        as_text = book.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
        for column, name in enumerate(headers):
            sheet.set_column(column, column, 60 if name == "question" else 28, as_text)
        sheet.write_row(0, 0, headers, book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(rows, 1):
            for column, text in enumerate(row):
                # Reading drops the apostrophe that guards a formula, so a real one is doubled.
                kept = guard(text) if text.startswith("'") else text
                if text and sheet.write_string(number, column, kept, as_text):
                    raise InputError(f"Case {row[0]!r} is too long for a workbook. Use .jsonl.")
    return data.getvalue()
