"""Simulated reviewers, who fill in the exported sheet and hand it back as a person would."""

import json
from collections.abc import Mapping
from datetime import datetime
from itertools import groupby, islice
from random import Random

from monitor.demo.traffic import PIPELINE
from monitor.review.export import SheetRow, export_queue
from monitor.review.history import WeekResult
from monitor.review.importing import import_labels
from monitor.weeks import Week
from monitor.workspace import Workspace

Answers = Mapping[str, list[str]]

_SECOND_OPINIONS = 12
_SECOND_REVIEWER_OVERLOOKS = 0.15


def review_week(ws: Workspace, week: Week, answers: Answers, now: datetime) -> WeekResult:
    """One reviewer does all of it, with a top-up if one is asked for. Another checks a part."""
    sheet = _export(ws, week)
    second = _filled(sheet, answers, _SECOND_OPINIONS, "simulated-b", _SECOND_REVIEWER_OVERLOOKS)
    result = _hand_in(ws, _filled(sheet, answers) + second, now)
    if result.top_up:
        result = _hand_in(ws, _filled(_export(ws, week), answers), now)
    return result


def begin_week(
    ws: Workspace, week: Week, answers: Answers, requests: int, now: datetime
) -> WeekResult:
    return _hand_in(ws, _filled(_export(ws, week), answers, requests), now)


def _export(ws: Workspace, week: Week) -> list[SheetRow]:
    export = export_queue(ws, PIPELINE, week, "jsonl", remaining=True)
    return [json.loads(line) for line in export.data.splitlines()]


def _filled(
    sheet: list[SheetRow],
    answers: Answers,
    requests: int | None = None,
    reviewer: str = "simulated-a",
    overlooks: float = 0,
) -> list[SheetRow]:
    random, filled = Random(sheet[0]["week"]), []
    for _, group in islice(groupby(sheet, lambda row: row["request_id"]), requests):
        rows = [row | {"reviewer": reviewer} for row in group]
        right = answers[rows[0]["query"]]
        if right:
            for row in rows:
                relevant = row["doc_id"] in right and random.random() >= overlooks
                row["relevant"] = "yes" if relevant else "no"
            shown = {row["doc_id"] for row in rows}
            rows[0]["missing_doc_ids"] = ", ".join(one for one in right if one not in shown)
        else:
            rows[0]["unanswerable"] = "yes"
        filled += rows
    return filled


def _hand_in(ws: Workspace, rows: list[SheetRow], now: datetime) -> WeekResult:
    data = "".join(json.dumps(row) + "\n" for row in rows).encode()
    return import_labels(ws, data, "labels.jsonl", now).weeks[0]
