"""What a sheet would do to the labels that are stored, and which of those are newer than it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from xxhash import xxh3_128_hexdigest

from monitor.quality.labels import Label, settle
from monitor.review.sheet import Sheet
from monitor.store.state import review_labels, review_uploads
from monitor.store.state.review_labels import Source, StoredLabel
from monitor.store.state.review_queue import SampledRequest
from monitor.store.state.review_uploads import Fingerprint
from monitor.text import shorten
from monitor.workspace import Workspace


@dataclass(frozen=True)
class Clash:
    """A stored label that the sheet contradicts."""

    request_id: str
    query: str
    label_id: int
    reviewer: str
    labelled_at: datetime
    source: Source
    stored: str
    in_sheet: str
    newer: bool


@dataclass
class Plan:
    labels: list[tuple[SampledRequest, Label]] = field(default_factory=list)
    """Those to store, each a change."""
    replaced: list[Clash] = field(default_factory=list)
    kept: list[Clash] = field(default_factory=list)
    outvoted: list[Clash] = field(default_factory=list)
    """Other reviewers' labels, which stay but no longer decide their request."""


def fingerprint(sheet: Sheet) -> Fingerprint:
    said = sorted(
        repr((request.seq, _marks(label), label.notes)) for request, label in sheet.labels
    )
    reviewers = sorted({label.reviewer for _, label in sheet.labels})
    return Fingerprint(xxh3_128_hexdigest("".join(said).encode()), reviewers)


def plan_import(ws: Workspace, sheet: Sheet, replace_through: int) -> Plan:
    """Newer labels are kept, but for those with an id up to `replace_through`.

    Newer is what the sheet's export had not seen, and was either made on the page or stored since
    this same sheet was last imported.
    """
    stored = review_labels.stored_labels(ws.db, [request.seq for request, _ in sheet.labels])
    same = fingerprint(sheet)
    as_own = review_uploads.last_imported(ws.db, same, any_name=False)
    as_anyones = review_uploads.last_imported(ws.db, same, any_name=True)

    def is_newer(old: StoredLabel, label: Label) -> bool:
        if old.id <= sheet.seen.get(old.seq, 0):
            return False
        since_repeated = as_own is not None and old.id > as_own
        if old.label.reviewer == label.reviewer:
            return since_repeated or (old.source == "page" and _says_anything(old.label))
        # Another's work yields to a second opinion, but not to an old sheet under a new name.
        return old.source == "page" and as_anyones is not None and old.id > as_anyones

    plan = Plan()
    for request, given in sheet.labels:
        labels = stored.get(request.seq, [])
        own = next((old for old in labels if old.label.reviewer == given.reviewer), None)
        own_is_newer = own is not None and is_newer(own, given)
        label = _over(own.label, given, keep_notes=own_is_newer) if own else given
        if own and (
            own.label == label or (own_is_newer and _meaning(own.label) == _meaning(label))
        ):
            continue
        repeat = own_is_newer and as_own is not None
        contradicted = [own] if own and _loses(own.label, label, repeat=repeat) else []
        others = [] if own else _outvoted(labels, label)
        clashes = [
            _clash(request, old, label, is_newer(old, label)) for old in contradicted + others
        ]
        if kept := [each for each in clashes if each.newer and each.label_id > replace_through]:
            plan.kept += kept
        else:
            (plan.replaced if own else plan.outvoted).extend(clashes)
            plan.labels.append((request, label))
    return plan


def _over(old: Label, label: Label, *, keep_notes: bool) -> Label:
    """A note alone does not wipe marks, and marks alone do not wipe a newer note."""
    if not label.reviewed:
        return replace(old, notes=label.notes)
    return replace(label, notes=label.notes or old.notes) if keep_notes else label


def _loses(old: Label, label: Label, *, repeat: bool) -> bool:
    # Taking every mark away is work too, where a repeat would put them back.
    had_marks = old.reviewed or repeat
    return (had_marks and _marks(old) != _marks(label)) or old.notes not in ("", label.notes)


def _outvoted(stored: Sequence[StoredLabel], label: Label) -> list[StoredLabel]:
    before = [old.label for old in stored]
    if settle(before) == settle([*before, label]):
        return []
    return [old for old in stored if old.label.reviewed and _marks(old.label) != _marks(label)]


def _clash(request: SampledRequest, old: StoredLabel, label: Label, newer: bool) -> Clash:
    made = old.id, old.label.reviewer, old.labelled_at, old.source
    return Clash(request.request_id, request.query, *made, _told(old.label), _told(label), newer)


def _says_anything(label: Label) -> bool:
    return label.reviewed or bool(label.notes)


def _marks(label: Label) -> tuple[bool, bool, list[str]]:
    """What counts: a passage marked no is the same as one left blank."""
    return label.reviewed, label.unanswerable, sorted(label.relevant | label.missing)


def _meaning(label: Label) -> tuple[object, str]:
    return _marks(label), label.notes


def _told(label: Label) -> str:
    reviewed, unanswerable, relevant = _marks(label)
    marks = "relevant: " + (", ".join(relevant) or "none") if reviewed else "no marks"
    note = f"; note: {shorten(label.notes, 80)}" if label.notes else ""
    return ("unanswerable" if unanswerable else marks) + note
