"""Starts a golden set from real questions."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta

from monitor.errors import InputError
from monitor.evaluate.golden.cases import Case
from monitor.quality.questions import question_key
from monitor.replay.reviewed import logged_case
from monitor.store.traffic import golden as store
from monitor.workspace import Workspace


def draw_questions(
    ws: Workspace, pipeline: str, size: int, days: int, known: Collection[str], now: datetime
) -> list[Case]:
    """Unlabelled cases, leaving out the questions whose `question_key` is known."""
    since = now - timedelta(days=days)
    rows = store.distinct_questions(ws.db, pipeline, since, now, size + len(known))
    if not rows:
        raise InputError(f"Pipeline {pipeline} has no requests in the last {days} days (--days).")
    return [
        replace(
            logged_case(row["query"], row["tags"]),
            extra={"candidate_doc_ids": [doc for doc in row["final"] if doc]},
        )
        for row in rows
        if question_key(row["query"]) not in known
    ][:size]
