"""The figures of reviewed requests."""

from collections.abc import Mapping, Sequence

import numpy as np

from monitor.passages.passage import Passage
from monitor.quality.ranking import Floats, rank_lists
from monitor.store.state.reviewed import Reviewed

K = 5
RECALL = f"recall@{K}"


def metric_values(answerable: Sequence[Reviewed], metric: str, *, reranked: bool = True) -> Floats:
    """One value a request. Where nothing relevant was shown or named, it is 0."""
    lists = [
        each.final_doc_ids if reranked else each.request.retrieved_doc_ids for each in answerable
    ]
    return np.nan_to_num(rank_lists(lists, [each.relevant for each in answerable]).values(metric))


def document_recalls(
    answerable: Sequence[Reviewed], passages: Sequence[Mapping[str, Passage]]
) -> Floats:
    """Empty where no source is known. A passage without one is a document by itself."""
    sources = [{doc: one.source for doc, one in own.items() if one.source} for own in passages]
    if not any(sources):
        return np.empty(0)
    pairs = list(zip(answerable, sources, strict=True))
    lists = [[own.get(doc or "", doc) for doc in each.final_doc_ids] for each, own in pairs]
    relevant = [{own.get(doc, doc) for doc in each.relevant} for each, own in pairs]
    return np.nan_to_num(rank_lists(lists, relevant).values(RECALL))
