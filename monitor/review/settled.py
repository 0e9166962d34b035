"""Reviewed requests, with their reviewers' labels settled into one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.quality.labels import Label, settle
from monitor.quality.ranking import Floats, rank_lists
from monitor.store.state import review_labels, review_queue
from monitor.store.state.review_queue import SampledRequest
from monitor.weeks import Week
from monitor.workspace import Workspace

K = 5
RECALL = f"recall@{K}"


@dataclass(frozen=True)
class Reviewed:
    request: SampledRequest
    relevant: frozenset[str]
    """Empty for an answerable request where it is a miss whose right passage nobody named."""
    unanswerable: bool
    text_hashes: dict[str, int]
    """Of the passages that had a text, as they were when labelled."""
    labels: list[Label]


def reviewed_requests(ws: Workspace, pipeline: str, week: Week | None = None) -> list[Reviewed]:
    """In queue order, oldest week first."""
    labels = review_labels.current_labels(ws.db, pipeline, week)
    reviewed = []
    for request in review_queue.sampled_requests(ws.db, pipeline, week):
        own = [label for label in labels.get(request.seq, []) if label.reviewed]
        if settled := settle(own):
            hashes = {
                doc: text_hash
                for label in own
                for doc, text_hash in label.text_hashes.items()
                if text_hash is not None
            }
            reviewed.append(Reviewed(request, settled.relevant, settled.unanswerable, hashes, own))
    return reviewed


def metric_values(answerable: Sequence[Reviewed], metric: str, *, reranked: bool = True) -> Floats:
    """One value a request. Where nothing relevant was shown or named, it is 0."""
    lists = [
        each.request.final_doc_ids if reranked else each.request.retrieved_doc_ids
        for each in answerable
    ]
    return np.nan_to_num(rank_lists(lists, [each.relevant for each in answerable]).values(metric))
