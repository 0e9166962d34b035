"""The failing requests of a week's sample, each under its likely stage."""

from dataclasses import dataclass

from monitor.judge.audit import is_audited
from monitor.judge.weekly import grades_by_week
from monitor.passages.chunks import prefix_owner
from monitor.quality.diagnosis import STAGES, Diagnosis, Facts, diagnose
from monitor.store.state import answer_grades, review_queue
from monitor.store.state.review_queue import SampledRequest
from monitor.store.state.review_texts import shown_texts
from monitor.store.state.reviewed import reviewed_requests
from monitor.weeks import Week
from monitor.workspace import Workspace


@dataclass(frozen=True)
class FailingRequest:
    seq: int
    request_id: str
    query: str
    diagnosis: Diagnosis


def week_diagnoses(ws: Workspace, pipeline: str, week: Week) -> list[FailingRequest]:
    """The most severe stage first. Without a judge, only retrieval is diagnosed."""
    requests = review_queue.sampled_requests(ws.db, pipeline, week)
    settled = {each.request.seq: each for each in reviewed_requests(ws.db, pipeline, week)}
    texts = shown_texts(ws.db, requests, also={seq: own.relevant for seq, own in settled.items()})
    stored = grades_by_week(ws, answer_grades.stored_grades(ws.db, pipeline, week)).get(week, [])
    grades = {each.seq: each.grade for each in stored}
    audited = answer_grades.audits(ws.db, pipeline)
    tenants = {_tenant(request) for request in requests} - {""}
    failing = []
    for request in requests:
        seq, label = request.seq, settled.get(request.seq)
        if not label and seq not in audited and is_audited(ws, request):
            continue  # A reviewer has yet to grade it, and must not know what the judge said.
        facts = Facts(
            relevant=label.relevant if label else None,
            retrieved=request.retrieved_doc_ids,
            reranked=label.final_doc_ids
            if label and request.reranked_doc_ids
            else request.reranked_doc_ids,
            unanswerable=bool(label and label.unanswerable),
            texts={doc: known.text or "" for doc, known in texts[seq].items()},
            foreign=_foreign(request, tenants),
            grade=grades.get(seq),
        )
        if diagnosis := diagnose(facts):
            failing.append(FailingRequest(seq, request.request_id, request.query, diagnosis))
    return sorted(failing, key=lambda each: list(STAGES).index(each.diagnosis.stage))


def _tenant(request: SampledRequest) -> str:
    return (request.tags.get("tenant") or "").casefold()


def _foreign(request: SampledRequest, tenants: set[str]) -> list[str]:
    own = _tenant(request)
    return [doc for doc in request.shown_doc_ids if own and prefix_owner(doc, tenants - {own})]
