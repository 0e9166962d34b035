"""Turns reviewed requests into the cases of a golden set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from monitor.evaluate.golden.cases import Case, case_id
from monitor.passages.matching import first_match, hash_of
from monitor.passages.results import TENANT
from monitor.store.state import golden_picks
from monitor.store.state.erased_samples import is_unnamed
from monitor.store.state.reviewed import labelled_passages, reviewed_requests
from monitor.store.traffic import passages
from monitor.workspace import Workspace


@dataclass(frozen=True)
class ReviewedCases:
    cases: list[Case]
    """One for each question and tenant, the most recently reviewed last."""
    asked: dict[str, list[datetime]]
    """When each case's reviewed requests were made."""
    unusable: int
    """Questions that missed, where nobody named the passage that they should have found."""


def reviewed_cases(ws: Workspace, pipeline: str) -> ReviewedCases:
    cases: dict[str, Case] = {}
    asked: dict[str, list[datetime]] = {}
    every = reviewed_requests(ws.db, pipeline, extras=True)
    reviews = [one for one in every if not one.request.erasure]
    for review, seen in zip(reviews, labelled_passages(ws.db, reviews), strict=True):
        case = logged_case(review.request.query, review.request.tags)
        asked.setdefault(case.id, []).append(review.request.timestamp)
        earlier = cases.pop(case.id, case).passages
        # The later review decides about the passages that it saw, under whatever ids.
        unseen = [one for one in earlier if not first_match(one, list(enumerate(seen.values())))]
        relevant = [*unseen, *(seen[doc] for doc in review.relevant if not is_unnamed(seen[doc]))]
        labels = [] if review.unanswerable else sorted(relevant, key=lambda passage: passage.id)
        case = replace(case, should_abstain=review.unanswerable)
        cases[case.id] = case.with_passages((passage, 1.0) for passage in labels)
    usable = [case for case in cases.values() if case.relevant or case.should_abstain]
    return ReviewedCases(usable, asked, len(cases) - len(usable))


def unlabelled_cases(ws: Workspace, pipeline: str) -> list[Case]:
    """The questions sent from gaps, with what was retrieved. Labels are merged in as they come."""
    return [
        replace(
            logged_case(request.query, request.tags),
            extra={"candidate_doc_ids": [doc for doc in request.final_doc_ids[:10] if doc]},
        )
        for request in golden_picks.picked_requests(ws.db, pipeline)
        if request.query.strip()
    ]


def logged_case(query: str, logged_tags: dict[str, str] | None) -> Case:
    """A case without labels, for a question from the logs."""
    given = {key: value for key, value in (logged_tags or {}).items() if value}
    tags = {key: value for key, value in given.items() if key not in TENANT}
    if tenant := next((given[key] for key in TENANT if key in given), None):
        tags["tenant"] = tenant
    return Case(case_id(query, tenant), query.strip(), tags=tags)


def with_stored_texts(ws: Workspace, pipeline: str, cases: Sequence[Case]) -> list[Case]:
    """Gives a label without a text the one of its hash or, without a hash, its id's newest."""
    labels = [case.passages for case in cases]
    textless = [one for own in labels for one in own if not one.text]
    newest = passages.current(ws.db, [one.id for one in textless], pipeline)
    for passage in textless:
        if known := newest.get(passage.id):
            passage.text_hash = hash_of(passage) or known.text_hash
            passage.source = passage.source or known.source
    texts = passages.texts_by_hash(ws.db, map(hash_of, textless))
    for passage in textless:
        passage.text = texts.get(hash_of(passage) or 0)
    return [
        case.with_passages(zip(own, case.relevant.values(), strict=True))
        for case, own in zip(cases, labels, strict=True)
    ]
