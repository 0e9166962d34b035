"""Turns reviewed requests into the cases of a golden set."""

from dataclasses import dataclass, replace
from datetime import datetime

from monitor.evaluate.golden.cases import Case, case_id
from monitor.passages.results import TENANT
from monitor.store.state.reviewed import Reviewed, reviewed_requests
from monitor.workspace import Workspace


@dataclass(frozen=True)
class ReviewedCases:
    cases: list[Case]
    """One for each question and tenant, the most recently reviewed last."""
    first_asked: dict[str, datetime]
    unusable: int
    """Questions that missed, where nobody named the passage that they should have found."""


def reviewed_cases(ws: Workspace, pipeline: str) -> ReviewedCases:
    cases: dict[str, Case] = {}
    first_asked: dict[str, datetime] = {}
    for review in reviewed_requests(ws.db, pipeline):
        case = _case(review)
        first_asked.setdefault(case.id, review.request.timestamp)
        if (earlier := cases.pop(case.id, None)) and not case.should_abstain:
            # The later review decides about the passages that it saw.
            unseen = earlier.relevant.keys() - set(review.request.shown_doc_ids)
            relevant = dict.fromkeys(sorted(unseen | review.relevant), 1.0)
            hashes = {**earlier.passage_hashes, **case.passage_hashes}
            kept = {doc: hashes[doc] for doc in relevant if doc in hashes}
            case = replace(case, relevant=relevant, passage_hashes=kept)
        cases[case.id] = case
    usable = [case for case in cases.values() if case.relevant or case.should_abstain]
    return ReviewedCases(usable, first_asked, len(cases) - len(usable))


def logged_case(query: str, logged_tags: dict[str, str] | None) -> Case:
    """A case without labels, for a question from the logs."""
    given = {key: value for key, value in (logged_tags or {}).items() if value}
    tags = {key: value for key, value in given.items() if key not in TENANT}
    if tenant := next((given[key] for key in TENANT if key in given), None):
        tags["tenant"] = tenant
    return Case(case_id(query, tenant), query.strip(), tags=tags)


def fingerprint(text_hash: int) -> str:
    # The prefix keeps a spreadsheet from reading it as a number.
    return f"xxh3:{text_hash:016x}"


def _case(review: Reviewed) -> Case:
    relevant = [] if review.unanswerable else sorted(review.relevant)
    hashes = review.text_hashes
    return replace(
        logged_case(review.request.query, review.request.tags),
        relevant=dict.fromkeys(relevant, 1.0),
        should_abstain=review.unanswerable,
        passage_hashes={doc: fingerprint(hashes[doc]) for doc in relevant if doc in hashes},
    )
