"""Deletes what is older than `retention.days`, after everything that reads it has done so."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa

from monitor.archive import archive
from monitor.drift.operations import catch_up
from monitor.errors import InputError
from monitor.replay.known_answers import watch_known_answers
from monitor.store.state import erasures, review_state
from monitor.store.traffic import expired, rollups, unused_texts
from monitor.store.traffic import retention as store
from monitor.store.traffic.cursor import complete_through
from monitor.workspace import Workspace

log = logging.getLogger(__name__)


@dataclass
class Pruned:
    before: datetime
    requests: int = 0
    rejects: int = 0
    feedback: int = 0
    texts: int = 0


def prune(ws: Workspace, now: datetime) -> Pruned:
    pruned = Pruned(cutoff(ws, now))
    for _ in steps(ws, now, pruned):
        pass
    return pruned


def cutoff(ws: Workspace, now: datetime) -> datetime:
    """A midnight, so that the work comes once a day."""
    days = ws.settings.retention.days
    if not days:
        raise InputError("Retention is off, so nothing expires. Set retention.days to turn it on.")
    before = now - timedelta(days=days)
    # After long downtime, the weeks that were missed still have their samples to come.
    if drawn := review_state.last_scheduled(ws.db):
        before = min(before, drawn.start(ws.settings.schedule.timezone))
    return _midnight(before)


def steps(ws: Workspace, now: datetime, pruned: Pruned) -> Iterator[None]:
    """Counts into `pruned`, and pauses after each short step. Any pause may be the last."""
    through_seq = complete_through(ws.db, now)
    if store.oldest_request(ws.db, pruned.before, through_seq):
        watch_known_answers(ws)
        catch_up(ws, now)
        rollups.roll_up(ws.db)
        yield
    while count := _expire_requests(ws, pruned.before, through_seq):
        pruned.requests += count
        yield
    while count := _expire_rejects(ws, pruned.before):
        pruned.rejects += count
        yield
    pruned.feedback = store.delete_feedback(ws.db, pruned.before)
    pruned.texts = yield from unused_texts.delete_in_steps(ws.db)
    store.delete_spans(ws.db, pruned.before)
    expired.trim(ws.db)
    _expire_set_aside(ws, pruned.before)
    if ws.db.compaction_requested_at():
        ws.db.compact(ws.stopping)
    if pruned != Pruned(pruned.before):
        log.info("Deleted what had expired", extra=vars(pruned))


def _expire_requests(ws: Workspace, before: datetime, through_seq: int) -> int:
    folder = ws.settings.retention.archive_dir
    # The daemon's job and a command must not both archive the same rows.
    with ws.db.lease("retention"):
        oldest = store.oldest_request(ws.db, before, through_seq)
        if oldest is None:
            return 0
        if folder:
            before = _midnight(oldest) + timedelta(days=1)
        chosen = store.choose_requests(ws.db, before, through_seq, small=folder is not None)
        if not len(chosen):
            return 0
        if folder:
            _archive(ws, folder, "requests", _midnight(oldest), store.read_requests(ws.db, chosen))
        store.delete_requests(ws.db, chosen)
        return len(chosen)


def _expire_rejects(ws: Workspace, before: datetime) -> int:
    with ws.db.lease("retention"):
        page = next(store.reject_pages(ws.db, before), None)
        if page is None:
            return 0
        if folder := ws.settings.retention.archive_dir:
            _archive(
                ws, folder, "rejects", page["received_at"][0].as_py(), page.drop_columns("place")
            )
        store.delete_rejects(ws.db, page)
        return len(page)


def _expire_set_aside(ws: Workspace, before: datetime) -> None:
    """A store that was set aside before then holds only what has expired."""
    for path in ws.db.set_aside():
        if path.stat().st_ctime < before.timestamp():
            path.unlink()
            log.info("Deleted a store that had been set aside", extra={"path": path})


def _archive(ws: Workspace, folder: Path, kind: str, day: datetime, rows: pa.Table) -> None:
    erasures.note_folder(ws.db, "archive", folder)
    archive(folder, kind, day, rows)


def _midnight(at: datetime) -> datetime:
    return at.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
