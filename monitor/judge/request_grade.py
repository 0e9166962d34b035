"""What the judge made of one request, for its page."""

from dataclasses import dataclass

from monitor.judge.audit import is_audited
from monitor.judge.local.traffic import repeat_key
from monitor.store.database import Row
from monitor.store.state import answer_grades, review_labels, review_queue
from monitor.store.traffic import traffic_grades
from monitor.workspace import Workspace

_UNGRADED = {
    "refused": "It is a refusal.",
    "no_claims": "It states nothing.",
    "no_passages": "The text of a passage is not known.",
    "unreadable": "It is too long, or not in a language that the model reads.",
}


@dataclass(frozen=True)
class RequestGrade:
    judge: str | None = None
    claims: int = 0
    unsupported: tuple[str, ...] = ()
    why_ungraded: str | None = None
    passage_relevance: float | None = None


def request_grade(ws: Workspace, request: Row) -> RequestGrade | None:
    """From the share of all traffic, or else from the weekly sample."""
    seq, answer = request["seq"], request["answer"]
    sampled = review_queue.sampled_request(ws.db, seq)
    queued = sampled and sampled.batch != review_queue.REPLACED and is_audited(ws, sampled)
    if queued and not review_labels.labels_of(ws.db, [seq]).get(seq):
        return None  # A reviewer has yet to grade it, and must not know what the judge said.
    row = traffic_grades.of_request(ws.db, seq) or {}
    relevance = row.get("passage_relevance")
    # A late span may have changed the answer that the positions point into.
    if row.get("judge") and answer and row["repeat_key"] == repeat_key(request["query"], answer):
        claims = row["claims"] or []
        unsupported = tuple(answer[c["start"] : c["stop"]] for c in claims if not c["supported"])
        why = _UNGRADED.get(row["outcome"])
        return RequestGrade(row["judge"], len(claims), unsupported, why, relevance)
    weekly = answer_grades.stored_grades(ws.db, sampled.pipeline, sampled.week) if sampled else []
    for each in reversed(weekly):
        if each.seq == seq and (checked := each.grade.claims):
            unsupported = tuple(claim.text for claim in checked if claim.support != "supported")
            return RequestGrade(each.series.name(), len(checked), unsupported, None, relevance)
    return None if relevance is None else RequestGrade(passage_relevance=relevance)
