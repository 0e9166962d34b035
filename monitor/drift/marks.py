"""Marks say what changed and when: deploys and re-indexes, told by people or seen in the logs."""

import re
from collections.abc import Sequence
from datetime import datetime

from monitor.drift.incidents import ledger
from monitor.drift.leases import analysis_paused
from monitor.drift.model import LoggedChange, Mark
from monitor.drift.sample import to_datetime
from monitor.errors import InputError
from monitor.store.database import Row
from monitor.store.state import drift_state
from monitor.store.state import marks as store
from monitor.store.traffic.drift_requests import Names
from monitor.text import printable, shorten
from monitor.workspace import Workspace

LONGEST_TEXT = 200
_VERSION_TAG = re.compile(r"[^=]*(version|release|revision|build|commit|deploy|index|model)", re.I)


def add(ws: Workspace, text: str, at: datetime, pipeline: str | None = None) -> Mark:
    """Without a pipeline it is a mark for all of them. The same mark twice is one."""
    text = printable(" ".join(text.split()))
    if not 0 < len(text) <= LONGEST_TEXT:
        raise InputError(f"A mark needs a text of 1 to {LONGEST_TEXT} characters.")
    if not 1970 < at.year < 9999:
        raise InputError(f"A mark cannot be in the year {at.year}.")
    mark = Mark(at=at, text=text, pipeline=pipeline or None)
    with analysis_paused(ws.db, pipeline), ws.db.transaction():
        store.add(ws.db, mark.model_dump(exclude={"automatic"}))
        for name in [pipeline] if pipeline else drift_state.progress(ws.db):
            ledger.regroup(ws, name)
    return mark


def list_marks(
    ws: Workspace, pipeline: str | None = None, since: datetime | None = None
) -> list[Mark]:
    """Oldest first."""
    return [Mark(**row) for row in store.search(ws.db, pipeline, since)]


def automatic(pipeline: str, changes: Sequence[LoggedChange], names: Names) -> list[Row]:
    """The marks that these changes make, as they are stored."""
    rows = []
    for change in changes:
        segment = names.segments.get(change.segment, "")
        if not change.segment or _VERSION_TAG.match(segment):
            text = f"First requests with {segment}" if segment else "Passages got new ids"
            rows.append(
                {
                    "pipeline": pipeline,
                    "marked_at": to_datetime(change.time),
                    "text": shorten(text, LONGEST_TEXT),
                    "noticed_at": to_datetime(change.noticed),
                }
            )
    return rows
