"""When the data folder's disk will be full, and what would prevent it."""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from monitor.config.operate import FEWEST_DAYS
from monitor.store.state import disk_usage
from monitor.store.state.disk_usage import DiskUsage
from monitor.text import readable_size
from monitor.workspace import Workspace

WARNING_DAYS = 14

_DAY, _WEEK = timedelta(days=1), timedelta(weeks=1)
_MEASURE_EVERY = timedelta(hours=1)
# The first leaves room for compaction to work on a copy, so that ingest need not wait for it.
_SHARES_OF_THE_ROOM = (0.4, 0.8)


@dataclass(frozen=True)
class Forecast:
    days_left: float
    """Infinite where the disk is not filling, or the store will stop growing in time."""
    store_bytes_a_day: float
    retention_days: int | None
    """A value of `retention.days` with which the store fits. None where none does."""
    remedy: str

    @property
    def is_urgent(self) -> bool:
        return self.days_left <= WARNING_DAYS

    @property
    def headline(self) -> str:
        days = round(self.days_left)
        when = "within a day" if days <= 1 else f"in about {days:,} days"
        return f"The disk will be full {when}"


def forecast(ws: Workspace, now: datetime) -> Forecast | None:
    """None while nothing shows how quickly it fills, and for a shared store, which is not on it."""
    if ws.db.is_shared:
        return None
    present = _usage(ws, now)
    measured = _measured_growth([*disk_usage.history(ws.db), present])
    requests, first_at = disk_usage.traffic(ws.db, now - _WEEK, now)
    stored = disk_usage.stored_requests(ws.db)
    if not (requests and first_at and stored):
        return project(present, *measured, ws.settings.retention.days) if measured else None
    # By their own times, so that loading old logs does not look like a flood.
    requests_a_day = requests / (min(max(now - first_at, _DAY), _WEEK) / _DAY)
    store, other = measured or (0, 0)
    store = max(store, requests_a_day * present.store_bytes / stored)
    return project(present, store, other, ws.settings.retention.days)


def measure(ws: Workspace, now: datetime) -> None:
    known = disk_usage.history(ws.db)
    if not known or abs(now - known[-1].measured_at) >= _MEASURE_EVERY:
        disk_usage.record(ws.db, _usage(ws, now), kept_for=_WEEK)


def project(usage: DiskUsage, store: float, other: float, retention_days: int | None) -> Forecast:
    """`store` and `other` are bytes a day. Retention keeps up to a day more than it is set to."""
    free, size = usage.free_bytes, usage.store_bytes
    still_to_grow = max(store * (retention_days + 1) - size, 0) if retention_days else math.inf
    days_left = free / (store + other) if store + other else math.inf
    if store and days_left * store > still_to_grow:
        days_left = (free - still_to_grow) / other if other else math.inf
    room = free + size - 2 * WARNING_DAYS * other
    fitting = (int(share * room / store) - 1 for share in _SHARES_OF_THE_ROOM if store)
    days = next((min(days, 36_500) for days in fitting if days >= FEWEST_DAYS), None)
    remedy = f"The store grows by {readable_size(store)} a day"
    remedy += f", and other files on the disk by {readable_size(other)}. " if other else ". "
    if days and days < (retention_days or math.inf):
        remedy += f"Set retention.days = {days} and restart the daemon, or enlarge the disk."
    elif other > store:
        remedy += "Move those files to another disk, or enlarge this one."
    else:
        needed = store * (FEWEST_DAYS + 1) / _SHARES_OF_THE_ROOM[-1] - room
        remedy += (
            f"Set retention.days = {FEWEST_DAYS}, the least, and give the disk at least "
            f"{readable_size(max(needed, store))} more."
        )
    return Forecast(days_left, store, days, remedy)


def _usage(ws: Workspace, now: datetime) -> DiskUsage:
    return DiskUsage(now, ws.db.size_bytes(), shutil.disk_usage(ws.settings.data_dir).free)


def _measured_growth(history: Sequence[DiskUsage]) -> tuple[float, float] | None:
    """Bytes a day, of the store and of other files: the less of the last two days, so that one
    large file or load is no trend. It sees what traffic does not, such as wider records."""
    marks = [history[-1]]
    for usage in reversed(history):
        if marks[-1].measured_at - usage.measured_at >= _DAY and len(marks) < 3:
            marks.append(usage)
    if len(marks) < 3:
        return None
    store, other = [], []
    for later, earlier in pairwise(marks):
        days = (later.measured_at - earlier.measured_at) / _DAY
        grown = later.store_bytes - earlier.store_bytes
        store.append(grown / days)
        other.append((earlier.free_bytes - later.free_bytes - grown) / days)
    return max(min(store), 0), max(min(other), 0)
