"""The text of the passages in sampled requests."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from monitor.store.database import Database
from monitor.store.state.review_queue import SampledRequest
from monitor.store.traffic import passages


@dataclass(frozen=True)
class Text:
    hash: int
    text: str
    title: str | None = None


def shown_texts(
    db: Database,
    requests: Sequence[SampledRequest],
    also: Mapping[int, Collection[str]] | None = None,
) -> dict[int, dict[str, Text]]:
    """By seq and doc id: the text logged with the request, or else the newest that is known.

    `also` names more passages for each seq. Those without a text are left out.
    """
    texts: dict[int, dict[str, Text]] = {}
    for pipeline in {request.pipeline for request in requests}:
        own = [request for request in requests if request.pipeline == pipeline]
        texts |= _texts_in(db, pipeline, own, also or {})
    return texts


def _texts_in(
    db: Database,
    pipeline: str,
    requests: Sequence[SampledRequest],
    also: Mapping[int, Collection[str]],
) -> dict[int, dict[str, Text]]:
    hashes: dict[tuple[int, str], int | None] = {}
    for request in requests:
        logged = dict(zip(request.retrieved_doc_ids, request.text_hashes or [], strict=False))
        for doc in [*request.shown_doc_ids, *also.get(request.seq, ())]:
            hashes[request.seq, doc] = logged.get(doc)
    by_hash = passages.texts_by_hash(db, set(hashes.values()))
    newest = passages.current(db, {doc for _, doc in hashes}, pipeline)
    texts: dict[int, dict[str, Text]] = {request.seq: {} for request in requests}
    for (seq, doc), text_hash in hashes.items():
        known = newest.get(doc)
        if text_hash is not None and text_hash in by_hash:
            texts[seq][doc] = Text(text_hash, by_hash[text_hash], known.title if known else None)
        elif known:
            texts[seq][doc] = Text(passages.hash_text(known.text), known.text, known.title)
    return texts
