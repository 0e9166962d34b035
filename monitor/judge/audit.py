"""Asks reviewers to grade a share of the answers, and holds the judge to what they say."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from monitor.errors import InputError
from monitor.judge.agreement import Audit, audit_of
from monitor.judge.backlog import given_texts
from monitor.judge.grading import passage_texts
from monitor.quality.grades import Grade
from monitor.quality.labels import carried as carried
from monitor.store.state import answer_grades, review_queue
from monitor.store.state.review_queue import SampledRequest
from monitor.workspace import Workspace

# The long window is the surer one. The short one sees a judge that has gone bad after months.
LONG_WINDOW = 200
SHORT_WINDOW = 40


@dataclass(frozen=True)
class AuditQuestion:
    """It holds nothing of the judge's grade."""

    answer: str
    doc_ids: list[str]
    """The card's passages that the answer is checked against."""
    further_texts: list[str]
    """Those that rank too low to be on the card. The reviewer must see all that the judge does."""
    faithful: bool | None


def audit_question(ws: Workspace, seq: int, reviewer: str) -> AuditQuestion | None:
    request = review_queue.sampled_request(ws.db, seq)
    if not (request and request.answer and is_audited(ws, request)):
        return None
    given = request.final_doc_ids[: ws.settings.judge.passages]
    texts = given_texts(ws, [request])[seq]
    if passage_texts(ws.settings.judge, given, texts) is None:
        return None
    shown = [doc for doc in request.shown_doc_ids if doc in given]
    further = [texts[doc] for doc in dict.fromkeys(given) if doc and doc not in shown]
    own = answer_grades.audits(ws.db, request.pipeline).get(seq, {}).get(reviewer)
    return AuditQuestion(request.answer, shown, further, own)


def save_audit(
    ws: Workspace, seq: int, reviewer: str, faithful: bool | None, now: datetime
) -> None:
    if audit_question(ws, seq, reviewer) is None:
        raise InputError("This request's answer is not one of those to grade.")
    answer_grades.set_audit(ws.db, seq, reviewer, faithful, now)


def is_audited(ws: Workspace, request: SampledRequest) -> bool:
    """Even steps through the queue, whose order is random and owes nothing to the judge."""
    settings, position = ws.settings.judge, request.position
    before, after = (
        math.ceil(round(n * settings.audit_share, 9)) for n in (position - 1, position)
    )
    return settings.enabled and after > before


def audit_against_reviewers(
    ws: Workspace, said: Mapping[int, Mapping[str, bool]], grades: Mapping[int, Grade]
) -> Audit:
    pairs = [
        (carried(list(reviewers.values())), faithful)
        for seq, reviewers in said.items()
        if seq in grades and (faithful := grades[seq].faithful) is not None
    ]
    whole = audit_of(ws.settings.judge, pairs[-LONG_WINDOW:])
    if whole.flagged or len(pairs) <= SHORT_WINDOW:
        return whole
    recent = audit_of(ws.settings.judge, pairs[-SHORT_WINDOW:])
    return recent if recent.flagged else whole
