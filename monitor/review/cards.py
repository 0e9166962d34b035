"""A queued request as a reviewer sees it: shuffled passages, no scores, and earlier labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal
from urllib.parse import quote

from monitor.errors import InputError
from monitor.passages.ids import logged_id
from monitor.passages.matching import Ranked, matches, same_passage
from monitor.passages.passage import Passage
from monitor.quality.labels import Label, settle
from monitor.review.queues import queued_requests
from monitor.store.state import review_labels, review_queue
from monitor.store.state.review_queue import SAMPLE, TOP_UP, SampledRequest
from monitor.store.state.review_texts import shown_texts
from monitor.store.traffic.conversations import Turn, earlier_questions, turns
from monitor.store.traffic.passages import texts_by_hash
from monitor.weeks import Week
from monitor.workspace import Workspace

Part = Literal["sample", "top_up", "extra"]
_PARTS: dict[int, Part] = {SAMPLE: "sample", TOP_UP: "top_up"}


@dataclass(frozen=True)
class Entry:
    seq: int
    query: str
    part: Part
    reviewers: tuple[str, ...]

    @property
    def reviewed(self) -> bool:
        return bool(self.reviewers)


@dataclass(frozen=True)
class ShownPassage:
    doc_id: str
    text: str | None
    link: str | None
    mark: bool | None
    earlier: bool | None
    title: str | None = None
    source: str | None = None


@dataclass(frozen=True)
class Card:
    request: SampledRequest
    passages: list[ShownPassage]
    missing: list[ShownPassage]
    label: Label
    """This reviewer's own. Other reviewers' are not shown, so that agreement means something."""
    offered: Label | None
    """What was said before about the same question, for the passages that are still the same."""
    turn: Turn | None
    earlier_questions: Sequence[str] = ()
    """Only on the page: an erasure of one of them could not find it in an exported sheet."""


def queue_entries(ws: Workspace, pipeline: str, week: Week) -> list[Entry]:
    labels = review_labels.current_labels(ws.db, pipeline, week)
    return [
        Entry(
            request.seq,
            request.query,
            _PARTS.get(request.batch, "extra"),
            tuple(label.reviewer for label in labels.get(request.seq, []) if label.reviewed),
        )
        for request in queued_requests(ws, pipeline, week)
    ]


def review_card(ws: Workspace, seq: int, reviewer: str) -> Card:
    request = review_queue.sampled_request(ws.db, seq)
    if request is None:
        raise InputError(f"Request {seq} is not in a review queue.")
    if request.erasure:
        raise InputError(f"Request {seq} has been erased.", in_browser="Go on to the next one.")
    card = review_cards(ws, [request], reviewer)[0]
    return replace(card, earlier_questions=earlier_questions(ws.db, card.turn) if card.turn else ())


def review_cards(ws: Workspace, requests: Sequence[SampledRequest], reviewer: str) -> list[Card]:
    seqs = [request.seq for request in requests]
    same = review_queue.same_questions(ws.db, seqs)
    labels = review_labels.labels_of(ws.db, list({*seqs}.union(*same.values())))
    named = {
        seq: {
            doc
            for related in [seq, *same.get(seq, [])]
            for label in labels.get(related, [])
            for doc in label.relevant | label.missing
        }
        for seq in seqs
    }
    texts = shown_texts(ws.db, requests, named)
    seen = (
        label.text_hashes
        for other in set().union(*same.values())
        for label in labels.get(other, [])
    )
    earlier_texts = texts_by_hash(ws.db, {n for hashes in seen for n in hashes.values()})
    turn_of = turns(ws.db, seqs)
    cards = []
    for request in requests:
        known = texts[request.seq]
        own = [label for label in labels.get(request.seq, []) if label.reviewer == reviewer]
        earlier = [labels[other] for other in same.get(request.seq, []) if other in labels]
        label = (*own, Label(reviewer))[0]
        offered = _offer(request, known, earlier, earlier_texts, reviewer)
        shown, missing = (
            [_passage(ws, doc, known.get(doc), label, offered) for doc in docs]
            for docs in (request.shown_doc_ids, sorted(label.missing))
        )
        cards.append(Card(request, shown, missing, label, offered, turn_of.get(request.seq)))
    return cards


def _passage(
    ws: Workspace, doc: str, text: Passage | None, label: Label, offered: Label | None
) -> ShownPassage:
    template = ws.settings.review.passage_url
    return ShownPassage(
        doc,
        text.text if text else None,
        template.replace("{doc_id}", quote(logged_id(doc), safe="")) if template else None,
        label.mark(doc),
        offered.mark(doc) if offered else None,
        text.title if text else None,
        text.source if text else None,
    )


def _offer(
    request: SampledRequest,
    texts: Mapping[str, Passage],
    earlier: Sequence[Sequence[Label]],
    earlier_texts: Mapping[int, str],
    reviewer: str,
) -> Label | None:
    results = [(0, texts.get(doc) or Passage(doc)) for doc in request.shown_doc_ids]
    marks: dict[str, bool] = {}
    unanswerable = False
    for labels in earlier:
        if settled := settle(labels):
            unanswerable = settled.unanswerable
            seen = {doc: n for one in labels if one.reviewed for doc, n in one.text_hashes.items()}
            # The relevant ones come last, so that they decide about a chunk that holds both kinds.
            for doc in sorted(seen, key=settled.relevant.__contains__):
                old = Passage(doc, text=earlier_texts.get(seen[doc] or 0), text_hash=seen[doc])
                is_relevant = doc in settled.relevant
                marks |= dict.fromkeys(_passed_on(old, is_relevant, results, texts), is_relevant)
    shown = frozenset(request.shown_doc_ids)
    relevant = frozenset(doc for doc, mark in marks.items() if mark)
    if unanswerable and shown <= marks.keys() and not relevant:
        return Label(reviewer, unanswerable=True)
    offered = Label(
        reviewer, relevant & shown, (shown - relevant) & frozenset(marks), relevant - shown
    )
    return offered if offered.reviewed else None


def _passed_on(
    old: Passage, is_relevant: bool, shown: Ranked, texts: Mapping[str, Passage]
) -> list[str]:
    """The passages that an earlier mark holds for. A new chunk may add what an old one lacked."""
    if not is_relevant:
        return [passage.id for _, passage in shown if same_passage(old, passage)]
    unretrieved = [(0, texts.get(old.id) or Passage(old.id))]
    return [match.passage.id for match in list(matches(old, shown)) or matches(old, unretrieved)]
