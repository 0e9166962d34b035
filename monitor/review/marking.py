"""One change at a time, as the review page makes them. Each is saved at once."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from monitor.errors import InputError
from monitor.limits import MAX_ID_LENGTH
from monitor.quality.labels import Label
from monitor.review.cards import Card, review_card
from monitor.review.labelling import count_again, save_labels
from monitor.store.state import review_labels, review_page
from monitor.text import shorten
from monitor.weeks import Week
from monitor.workspace import Workspace


def mark_passage(
    ws: Workspace, seq: int, reviewer: str, doc_id: str, relevant: bool | None, now: datetime
) -> Card:
    """None takes the mark away."""

    def change(card: Card) -> Label:
        if doc_id not in card.request.shown_doc_ids:
            raise InputError(f"{shorten(doc_id, 80)!r} is not one of this request's passages.")
        return _with_mark(card, doc_id, relevant)

    return _change(ws, seq, reviewer, change, now)


def mark_missing(
    ws: Workspace, seq: int, reviewer: str, doc_id: str, on: bool, now: datetime
) -> Card:
    if not 0 < len(doc_id.strip()) <= MAX_ID_LENGTH:
        raise InputError(f"A passage's id must have 1 to {MAX_ID_LENGTH:,} characters.")
    return _change(ws, seq, reviewer, lambda card: _with_mark(card, doc_id, on or None), now)


def mark_none_relevant(ws: Workspace, seq: int, reviewer: str, on: bool, now: datetime) -> Card:
    """Taking it off brings back the marks that it cleared."""

    def change(card: Card) -> Label:
        if on:
            return replace(card.label, none_relevant=True, relevant=frozenset(), unanswerable=False)
        if not card.label.none_relevant:
            return card.label
        before = _last_marks(ws, card, lambda old: not (old.none_relevant or old.unanswerable))
        return replace(card.label, none_relevant=False, relevant=before.relevant)

    return _change(ws, seq, reviewer, change, now)


def mark_unanswerable(ws: Workspace, seq: int, reviewer: str, on: bool, now: datetime) -> Card:
    """Taking it off brings back the marks that it cleared."""

    def change(card: Card) -> Label:
        if on:
            return Label(reviewer, unanswerable=True, notes=card.label.notes)
        if not card.label.unanswerable:
            return card.label
        before = _last_marks(ws, card, lambda old: not old.unanswerable)
        return replace(before, notes=card.label.notes)

    return _change(ws, seq, reviewer, change, now)


def save_notes(ws: Workspace, seq: int, reviewer: str, notes: str, now: datetime) -> Card:
    return _change(ws, seq, reviewer, lambda card: replace(card.label, notes=notes.strip()), now)


def accept_offered(ws: Workspace, seq: int, reviewer: str, now: datetime) -> Card:
    """Takes over the earlier label. The reviewer's own marks stand."""

    def change(card: Card) -> Label:
        own, offered = card.label, card.offered
        if offered is None or (offered.unanswerable and own.reviewed):
            return own
        relevant = own.relevant | (offered.relevant - own.not_relevant)
        return Label(
            reviewer,
            relevant,
            (own.not_relevant | offered.not_relevant) - relevant,
            own.missing | offered.missing,
            unanswerable=offered.unanswerable,
            notes=own.notes,
        )

    return _change(ws, seq, reviewer, change, now)


def undo(ws: Workspace, reviewer: str, pipeline: str, week: Week, now: datetime) -> Card | None:
    """Takes back the reviewer's last change in this queue, and returns the card that it was on."""
    with ws.db.transaction():
        seq = review_labels.undo_last(ws.db, reviewer, pipeline, week)
        if seq is None:
            return None
        count_again(ws, pipeline, week, "page", now)
    return review_card(ws, seq, reviewer)


def _last_marks(ws: Workspace, card: Card, wanted: Callable[[Label], bool]) -> Label:
    reviewer = card.label.reviewer
    versions = review_page.earlier_marks(ws.db, card.request.seq, reviewer)
    return next(filter(wanted, versions), Label(reviewer))


def _with_mark(card: Card, doc_id: str, mark: bool | None) -> Label:
    label, doc = card.label, frozenset([doc_id])
    label = replace(
        label,
        relevant=label.relevant - doc,
        not_relevant=label.not_relevant - doc,
        missing=label.missing - doc,
    )
    if not mark:
        return label if mark is None else replace(label, not_relevant=label.not_relevant | doc)
    if doc_id not in card.request.shown_doc_ids:
        return replace(label, missing=label.missing | doc, unanswerable=False)
    return replace(label, relevant=label.relevant | doc, none_relevant=False, unanswerable=False)


def _change(
    ws: Workspace, seq: int, reviewer: str, change: Callable[[Card], Label], now: datetime
) -> Card:
    # Read inside the transaction, so that two quick keystrokes cannot overwrite each other.
    with ws.db.transaction():
        card = review_card(ws, seq, reviewer)
        label = change(card)
        if label != card.label:
            save_labels(ws, [(card.request, label)], "page", now)
    return review_card(ws, seq, reviewer)
