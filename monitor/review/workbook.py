"""The review workbook, laid out so that it can be filled in without being explained."""

import io
import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import xlsxwriter

_WIDTHS = {
    "request_id": 14,
    "query": 30,
    "original_query": 24,
    "title": 18,
    "source": 18,
    "passage": 76,
    "missing_doc_ids": 19,
    "notes": 28,
}
_USUAL_WIDTH = 16
_WRAPPED = (
    *("query", "original_query", "doc_id", "title", "source", "passage"),
    *("earlier_label", "notes"),
)
_LINE_HEIGHT, _TALLEST_ROW = 15, 409
_LONGEST_CELL = 32_767
# What Excel shows beside a cell when it is selected.
_PROMPTS = {
    "relevant": "Does this passage help to answer the question? If none of a question's passages "
    "does, choose no for at least one. A question with no mark counts as not reviewed.",
    "missing_doc_ids": "Optional. The ids of passages that answer the question but are not listed, "
    "with commas between them, on any row of the question.",
    "unanswerable": "Choose yes, on any row of the question, if none of your documents answers it.",
    "notes": "Optional. It appears in the weekly report.",
    "reviewer": "Optional. Your name. Once is enough.",
}
_INSTRUCTIONS = [
    "How to review",
    "The Review sheet lists real questions, each with the passages that search found for it, in "
    "shuffled order. Fill in the yellow columns.",
    "1. Read the question. Under relevant, choose yes for each passage that helps to answer it. "
    "The others can stay blank.",
    "2. If no passage helps, choose no for at least one. This matters: a question with no mark "
    "counts as not reviewed, and skipping the misses would make search look better than it is.",
    "3. If you know a passage that should have been listed, put its id under missing_doc_ids.",
    "4. If none of your documents answers the question, choose yes under unanswerable.",
    "5. Save the file, then upload it on the review page or send it to whoever runs ragmon.",
    "Where there is an original_query column, it shows what the user typed in a conversation, "
    "and query is what was searched for.",
    "Where there is an earlier_label column, it shows what was said about the same question and "
    "passage before. It counts only if you choose it again.",
    "You can sort, filter and add columns. Leave the row_key and labels_seen columns as they are.",
]


def write_workbook(columns: Sequence[str], rows: Sequence[Mapping[str, str]]) -> bytes:
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet("Review")
        _write_header(book, sheet, columns, max(len(rows), 1))
        _write_rows(book, sheet, columns, rows)
        _write_instructions(book)
    return buffer.getvalue()


def _write_header(book: Any, sheet: Any, columns: Sequence[str], last_row: int) -> None:
    style = book.add_format(
        {"bold": True, "font_color": "white", "bg_color": "#1F3A5F", "indent": 1}
    )
    for index, column in enumerate(columns):
        sheet.set_column(index, index, _WIDTHS.get(column, _USUAL_WIDTH))
        sheet.write_string(0, index, column, style)
        if column in _PROMPTS:
            check: dict[str, Any] = {"validate": "any", "input_message": _PROMPTS[column]}
            if column in ("relevant", "unanswerable"):
                # No error box: x, 1 and TRUE are understood too.
                check |= {"validate": "list", "source": ["yes", "no"], "show_error": False}
            sheet.data_validation(1, index, last_row, index, check)
    sheet.freeze_panes(1, 2)
    sheet.autofilter(0, 0, last_row, len(columns) - 1)
    sheet.set_selection(1, columns.index("relevant"), 1, columns.index("relevant"))
    sheet.set_landscape()
    sheet.fit_to_pages(1, 0)
    sheet.repeat_rows(0)
    sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})


def _write_rows(
    book: Any, sheet: Any, columns: Sequence[str], rows: Sequence[Mapping[str, str]]
) -> None:
    styles = {
        (column, first): book.add_format(_style(column, first))
        for column in columns
        for first in (True, False)
    }
    number = 0
    for _, request_rows in groupby(rows, lambda row: row["row_key"].partition("-")[0]):
        for place, row in enumerate(request_rows):
            number += 1
            lines = max(_lines(row[column], column) for column in columns if column in _WRAPPED)
            sheet.set_row(number, min(_LINE_HEIGHT * lines + 6, _TALLEST_ROW))
            for index, column in enumerate(columns):
                _write_text(sheet, number, index, row[column], styles[column, place == 0])
                if column == "link" and row[column]:
                    sheet.write_url(number, index, row[column], styles[column, place == 0])


def _style(column: str, starts_request: bool) -> dict[str, Any]:
    # The text format keeps 007 and long ids as they are typed.
    style = {"num_format": "@", "align": "left", "valign": "top", "indent": 1}
    style["text_wrap"] = column in _WRAPPED
    style |= {"top": 2} if starts_request else {"top": 1, "top_color": "#D9D9D9"}
    if column in _PROMPTS:
        return style | {"bg_color": "#FFF9DB", "left": 1, "left_color": "#D9D9D9"}
    if column == "query" and starts_request:
        return style | {"bold": True}
    if column == "link":
        return style | {"font_color": "#0563C1", "underline": 1}
    return style if column in ("passage", "title") else style | {"font_color": "#666666"}


def _write_text(sheet: Any, row: int, column: int, text: str, style: Any) -> None:
    if not text:
        sheet.write_blank(row, column, None, style)
        return
    # XlsxWriter takes a string in <r> tags for rich text, and writes it unescaped.
    plain = " " + text if text.startswith("<r>") else text
    sheet.write_string(row, column, plain[:_LONGEST_CELL], style)


def _lines(text: str, column: str) -> int:
    width = _WIDTHS.get(column, _USUAL_WIDTH) - 2
    return sum(math.ceil(len(line) / width) or 1 for line in text.split("\n"))


def _write_instructions(book: Any) -> None:
    sheet = book.add_worksheet("Instructions")
    sheet.hide_gridlines(2)
    sheet.fit_to_pages(1, 1)
    sheet.set_column(0, 0, 100)
    sheet.write_string(0, 0, _INSTRUCTIONS[0], book.add_format({"bold": True, "font_size": 16}))
    paragraph = book.add_format({"text_wrap": True, "valign": "vcenter", "font_size": 12})
    for number, text in enumerate(_INSTRUCTIONS[1:], 1):
        sheet.set_row(number, 42)
        sheet.write_string(number, 0, text, paragraph)
