"""Reviewed requests, with their reviewers' labels settled into one."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from monitor.passages.matching import final_list, first_match, same_passage, slots
from monitor.passages.passage import Passage
from monitor.quality.labels import Label, settle
from monitor.store.database import Database
from monitor.store.state import review_extras, review_labels, review_queue
from monitor.store.state.review_queue import SampledRequest
from monitor.store.state.review_texts import shown_texts
from monitor.store.traffic import passages
from monitor.weeks import Week


@dataclass(frozen=True)
class Reviewed:
    request: SampledRequest
    relevant: frozenset[str]
    """Each passage once, under the id that it was retrieved by, if it was.

    Empty for an answerable request where it is a miss whose right passage nobody named.
    """
    unanswerable: bool
    labels: list[Label]

    @property
    def is_miss(self) -> bool:
        """Answerable, with no shown passage marked relevant."""
        return not self.unanswerable and self.relevant.isdisjoint(self.request.shown_doc_ids)

    @cached_property
    def text_hashes(self) -> dict[str, int]:
        """Of the passages that had a text, as they were when labelled."""
        logged = {passage.id: passage.text_hash for passage in self.request.retrieved}
        every = (logged, *(label.text_hashes for label in self.labels))
        return {
            doc: known for hashes in every for doc, known in hashes.items() if known is not None
        }

    @cached_property
    def final_doc_ids(self) -> list[str | None]:
        return [doc or None for doc in slots(self.request.final, self.relevant)]


def reviewed_requests(
    db: Database, pipeline: str, week: Week | None = None, *, extras: bool = False
) -> list[Reviewed]:
    """In queue order, oldest week first. Only without `extras` are they a random sample."""
    labels = review_labels.current_labels(db, pipeline, week)
    requests = review_queue.sampled_requests(db, pipeline, week)
    if extras:
        requests += review_extras.extra_requests(db, pipeline, week)
        requests.sort(key=lambda request: request.week)
    else:
        done = {seq for seq, own in labels.items() if any(label.reviewed for label in own)}
        requests = list(_reached(requests, done, set(review_extras.seqs(db))))
    reviewed = []
    for request in requests:
        own = [label for label in labels.get(request.seq, []) if label.reviewed]
        if settled := settle(own):
            reviewed.append(Reviewed(request, settled.relevant, settled.unanswerable, own))
    # Only a passage that was named as missing can need its text to be placed.
    naming = [each for each in reviewed if any(label.missing for label in each.labels)]
    texts = shown_texts(db, [each.request for each in naming])
    named = dict(zip(map(id, naming), labelled_passages(db, naming), strict=True))
    return [
        _placed(each, named.get(id(each), {}), texts.get(each.request.seq, {})) for each in reviewed
    ]


def _reached(
    requests: Sequence[SampledRequest], done: Collection[int], extras: Collection[int]
) -> Iterator[SampledRequest]:
    """Each batch, as far as its review has got.

    A request that was labelled as an extra may have been chosen for failing. If it counted before
    its turn, a review that stops early would hold too many such.
    """
    for _, grouped in groupby(requests, lambda request: (request.week, request.batch)):
        batch = list(grouped)
        last = max((r.position for r in batch if r.seq in done and r.seq not in extras), default=0)
        for request in batch:
            if request.position > last and not (request.seq in done or request.erasure):
                break
            yield request


def labelled_passages(db: Database, reviewed: Sequence[Reviewed]) -> list[dict[str, Passage]]:
    """Each request's relevant passages and those that were shown, as the reviewers saw them."""
    seen = [sorted(each.relevant.union(each.request.shown_doc_ids)) for each in reviewed]
    if not seen:
        return []
    texts = passages.texts_by_hash(db, {n for each in reviewed for n in each.text_hashes.values()})
    known = passages.current(db, set().union(*seen), reviewed[0].request.pipeline)
    found = []
    for each, docs in zip(reviewed, seen, strict=True):
        logged = {one.id: one.source for one in each.request.retrieved}
        own = {}
        for doc in docs:
            text_hash = each.text_hashes.get(doc)
            source = logged.get(doc) or (known[doc].source if doc in known else None)
            own[doc] = Passage(doc, None, texts.get(text_hash or 0), None, source, None, text_hash)
        found.append(own)
    return found


def _placed(
    reviewed: Reviewed, labelled: Mapping[str, Passage], texts: Mapping[str, Passage]
) -> Reviewed:
    """A passage named under an old id, or marked as one of two copies, is still that passage."""
    request = reviewed.request
    if not (request.text_hashes or texts):
        return reviewed
    retrieved = [texts.get(passage.id, passage) for passage in request.retrieved]
    by_id = {passage.id: passage for passage in retrieved}
    results = [passage for _, passage in final_list(retrieved, request.reranked_doc_ids)]
    relevant: dict[str, Passage] = {}
    for doc in sorted(reviewed.relevant, key=lambda doc: (doc not in by_id, doc)):
        label = by_id.get(doc) or labelled.get(doc) or Passage(doc)
        same = next((one for one in (*results, *retrieved) if same_passage(label, one)), None)
        # The reviewer saw the other results, so a label passes only to those marked relevant.
        if same or not first_match(label, list(enumerate(relevant.values()))):
            relevant[(same or label).id] = same or label
    return replace(reviewed, relevant=frozenset(relevant))
