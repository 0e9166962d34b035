"""The one path by which labels are stored, from a sheet or from the page."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from monitor.errors import InputError
from monitor.ingest.privacy import Privacy
from monitor.quality.labels import Label
from monitor.quality.tally import Recalls, Tally
from monitor.review.incidents import note_incident
from monitor.review.settled import RECALL, metric_values
from monitor.shared_settings import for_storing
from monitor.store.state import erased_samples, review_labels, review_queue, review_state
from monitor.store.state.review_labels import Source
from monitor.store.state.review_queue import REPLACED, SampledRequest
from monitor.store.state.review_texts import shown_texts
from monitor.store.state.reviewed import Reviewed, reviewed_requests
from monitor.weeks import Week
from monitor.workspace import Workspace

MAX_NAME_LENGTH = 200
MAX_NOTES_LENGTH = 20_000
# Someone part of the way through a queue is probably still at it, and each mark moves the figure.
PAUSE_THAT_ENDS_A_SITTING = timedelta(minutes=30)


def save_labels(
    ws: Workspace, labels: Sequence[tuple[SampledRequest, Label]], source: Source, now: datetime
) -> int:
    """Replaces each reviewer's label of each request, all or none. Returns how many changed."""
    for _, label in labels:
        check_label(label)
    return store_labels(ws, with_redacted_notes(ws, labels), source, now)


def store_labels(
    ws: Workspace, labels: Sequence[tuple[SampledRequest, Label]], source: Source, now: datetime
) -> int:
    """For those that are checked and redacted. A second redaction could eat the first's marks."""
    named: dict[int, set[str]] = {}
    for request, label in labels:
        named.setdefault(request.seq, set()).update(label.missing)
    texts = shown_texts(ws.db, [request for request, _ in labels], named)
    with ws.db.transaction():
        if erased_samples.among(ws.db, list(named)):
            raise InputError("One of the requests has just been erased. Try again.")
        current = review_labels.labels_of(ws.db, list(named))
        changed = [(r, label) for r, label in labels if label not in current.get(r.seq, [])]
        rows = []
        for request, label in changed:
            known = texts[request.seq]
            seen = [*request.shown_doc_ids, *label.missing]
            hashes = {doc: known[doc].text_hash if doc in known else None for doc in seen}
            rows.append((request.seq, replace(label, text_hashes=hashes)))
        review_labels.add_labels(ws.db, rows, source, now)
        for pipeline, week in {(r.pipeline, r.week) for r, _ in changed if r.batch != REPLACED}:
            count_again(ws, pipeline, week, source, now)
    return len(changed)


def with_redacted_notes(
    ws: Workspace, labels: Sequence[tuple[SampledRequest, Label]]
) -> list[tuple[SampledRequest, Label]]:
    if not any(label.notes for _, label in labels):
        return list(labels)
    redacted = Privacy(for_storing(ws)).redacted_text
    return [(request, replace(label, notes=redacted(label.notes))) for request, label in labels]


def count_again(ws: Workspace, pipeline: str, week: Week, source: Source, now: datetime) -> None:
    """Sums the week's labels, and has the verdict posted once the reviewer is done."""
    batches = review_queue.batches(ws.db, pipeline, week)
    if not batches:
        return
    reviewed = reviewed_requests(ws.db, pipeline, week)
    requests = review_queue.sampled_requests(ws.db, pipeline, week)
    under_way = False
    for batch in batches:
        own = [each for each in reviewed if each.request.batch == batch.number]
        tally = _tally([request for request in requests if request.batch == batch.number], own)
        review_queue.save_tally(ws.db, pipeline, week, batch.number, tally)
        under_way |= 0 < tally.reviewed < tally.sampled
    note_incident(ws, pipeline, week)
    wait = PAUSE_THAT_ENDS_A_SITTING if under_way and source == "page" else timedelta()
    review_state.set_pending(ws.db, pipeline, now + wait)


def _tally(sampled: Sequence[SampledRequest], reviewed: Sequence[Reviewed]) -> Tally:
    """A request that was erased before anyone reviewed it is as if it had not been drawn."""
    done = {each.request.position for each in reviewed}
    waiting = [r.position for r in sampled if not (r.erasure or r.position in done)]
    last = max(done, default=0)
    answerable = [each for each in reviewed if not each.unanswerable]
    return Tally(
        len(reviewed) + len(waiting),
        reviewed=len(reviewed),
        skipped=sum(position < last for position in waiting),
        misses=sum(each.is_miss for each in reviewed),
        recalls=Recalls.of(metric_values(answerable, RECALL).tolist()),
    )


def check_label(label: Label) -> None:
    if not 0 < len(label.reviewer.strip()) <= MAX_NAME_LENGTH:
        raise InputError(f"A reviewer's name must have 1 to {MAX_NAME_LENGTH} characters.")
    if len(label.notes) > MAX_NOTES_LENGTH:
        raise InputError(f"The notes on a request may have up to {MAX_NOTES_LENGTH:,} characters.")
