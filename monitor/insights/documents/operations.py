"""Ranks a week's source documents."""

from collections.abc import Sequence

from monitor.insights.documents import evidence
from monitor.insights.documents.duplicates import find_duplicates
from monitor.insights.documents.evidence import Failing, LabelEvidence
from monitor.insights.documents.model import (
    LISTED,
    DocumentRanking,
    RankedDocument,
    WeekDocuments,
)
from monitor.insights.documents.names import named
from monitor.insights.documents.unused import never_retrieved
from monitor.store.database import Database
from monitor.store.traffic import documents
from monitor.store.traffic.documents import Scope, Totals
from monitor.week_spans import requests_in_week, week_span
from monitor.weeks import Week
from monitor.workspace import Workspace

# Enough to meet a duplicate that crowds one request in 3,000.
_SAMPLED = 10_000
_ONLY_COMPLAINTS = 0.9
_MOST_KEPT = 64

_Kept = dict[Scope, tuple[object, WeekDocuments]]


def weekly_documents(
    ws: Workspace, pipeline: str, week: Week, most_requests: int | None = None
) -> WeekDocuments:
    """`most_requests` bounds the time taken, by leaving out all but the week's latest."""
    db, scope = ws.db, Scope(pipeline, *week_span(ws, pipeline, week))
    requests = requests_in_week(ws, pipeline, week)
    if most_requests and requests > most_requests:
        scope = documents.latest(db, scope, most_requests, requests)
    totals, labels = documents.totals(db, scope), evidence.from_labels(db, pipeline, week)
    # A result is used again for as long as all that it rests on is the same.
    basis = requests, totals, labels, documents.passages_digest(db, pipeline)
    kept: _Kept = db.cached("documents", dict)
    earlier = kept.get(scope)
    if earlier and earlier[0] == basis:
        return earlier[1]
    found = _ranked(db, scope, week, requests, totals, labels)
    if len(kept) >= _MOST_KEPT:
        kept.clear()
    kept[scope] = basis, found
    return found


def _ranked(
    db: Database, scope: Scope, week: Week, requests: int, totals: Totals, labels: LabelEvidence
) -> WeekDocuments:
    only_complaints = totals.down > _ONLY_COMPLAINTS * totals.rated
    thumbed = evidence.from_thumbs(db, scope, only_complaints) if totals.down else []
    irrelevant = [each for each in labels.irrelevant if each.stands_out]
    missed = [each for each in labels.missed if each.stands_out]
    also_missed = [each for each in labels.missed if not each.stands_out]
    also_missed.sort(key=lambda each: -each.failed)
    lists = thumbed, irrelevant, missed, also_missed
    seen = documents.retrievals(db, scope, {each.key for own in lists for each in own[:LISTED]})
    known = seen | labels.names

    def ranking(failing: Sequence[Failing], basis: int) -> DocumentRanking:
        # A request may have been erased since it was counted.
        shown = [each for each in failing[:LISTED] if each.key in known]
        listed = [
            RankedDocument(
                **vars(name),
                retrieved=seen[each.key]["requests"] if each.key in seen else 0,
                failed=each.failed,
                judged=each.judged,
                usual=each.usual,
                examples=each.examples,
            )
            for each, name in zip(shown, named(db, [known[f.key] for f in shown]), strict=True)
        ]
        return DocumentRanking(basis, len(failing), listed)

    sample = documents.sampled_results(db, scope, max(round(totals.requests / _SAMPLED), 1))
    return WeekDocuments(
        pipeline=scope.pipeline,
        week=week,
        requests=requests,
        examined=totals.requests,
        only_complaints=only_complaints,
        thumbed_down=ranking(thumbed, totals.requests if only_complaints else totals.rated),
        irrelevant=ranking(irrelevant, labels.requests),
        missed=ranking(missed, labels.requests),
        also_missed=ranking(also_missed, labels.requests),
        duplicated=find_duplicates(db, scope.pipeline, sample),
        never_retrieved=never_retrieved(db, scope, sample, totals.requests, requests),
    )
