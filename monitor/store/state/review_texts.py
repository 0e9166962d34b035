"""The passages of sampled requests, with their texts."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from monitor.passages.passage import Passage
from monitor.store.database import Database
from monitor.store.state.review_queue import SampledRequest
from monitor.store.traffic import passages


def shown_texts(
    db: Database,
    requests: Sequence[SampledRequest],
    also: Mapping[int, Collection[str]] | None = None,
) -> dict[int, dict[str, Passage]]:
    """By seq and doc id: the text logged with the request, or else the newest that is known.

    `also` names more passages for each seq. Those without a text are left out.
    """
    texts: dict[int, dict[str, Passage]] = {}
    for pipeline in {request.pipeline for request in requests}:
        own = [request for request in requests if request.pipeline == pipeline]
        texts |= _texts_in(db, pipeline, own, also or {})
    return texts


def _texts_in(
    db: Database,
    pipeline: str,
    requests: Sequence[SampledRequest],
    also: Mapping[int, Collection[str]],
) -> dict[int, dict[str, Passage]]:
    wanted: dict[tuple[int, str], Passage] = {}
    for request in requests:
        logged = {passage.id: passage for passage in request.retrieved}
        for doc in [*request.shown_doc_ids, *also.get(request.seq, ())]:
            wanted[request.seq, doc] = logged.get(doc) or Passage(doc)
    by_hash = passages.texts_by_hash(db, {passage.text_hash for passage in wanted.values()})
    newest = passages.current(db, {doc for _, doc in wanted}, pipeline)
    texts: dict[int, dict[str, Passage]] = {request.seq: {} for request in requests}
    for (seq, doc), passage in wanted.items():
        known = newest.get(doc)
        if text := by_hash.get(passage.text_hash or 0):
            known = replace(known or passage, text=text, text_hash=passage.text_hash)
        if known:
            texts[seq][doc] = replace(known, source=passage.source or known.source)
    return texts
