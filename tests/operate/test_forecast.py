import math
import random
import shutil
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from monitor.alerts.events import firing
from monitor.disk.forecast import forecast, project
from monitor.operate.room import finish_compaction, watch_disk
from monitor.operate.status import read_status
from monitor.store.state.disk_usage import DiskUsage
from tests.support.workspace import configured, record, store

NOW = datetime(2026, 6, 17, 15, 30, tzinfo=UTC)
DAY, GIB = timedelta(days=1), 2**30


@pytest.fixture
def disk(monkeypatch):
    state = SimpleNamespace(free=100 * GIB, total=200 * GIB)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: state)
    return state


@pytest.mark.parametrize(
    ("size", "free", "other", "kept", "days_left", "remedy"),
    [
        (90, 10, 0, None, 10, "Set retention.days = 39 and"),
        (30, 10, 0, None, 10, "Set retention.days = 31 and"),
        (90, 10, 0, 365, 10, "Set retention.days = 39 and"),
        (25, 10, 0, 30, math.inf, ""),
        (2, 10, 0, 21, 10, "give the disk at least 15.5 GiB more"),
        (31, 30, 3, 30, 10, "other files on the disk by 3.0 GiB. Move those"),
    ],
)
def test_a_store_that_grows_by_a_gibibyte_a_day(size, free, other, kept, days_left, remedy):
    found = project(DiskUsage(NOW, size * GIB, free * GIB), GIB, other * GIB, kept)
    assert found.days_left == days_left
    assert remedy in found.remedy


def test_the_suggested_retention_ends_the_warning():
    chance = random.Random(0)
    for _ in range(500):
        usage = DiskUsage(NOW, chance.randrange(200 * GIB), chance.randrange(1, 50 * GIB))
        rates = chance.uniform(0.1, 3) * GIB, chance.choice([0, chance.uniform(0, 0.5) * GIB])
        if days := project(usage, *rates, None).retention_days:
            size = min(usage.store_bytes, int(rates[0] * (days + 1)))
            pruned = DiskUsage(NOW, size, usage.free_bytes + usage.store_bytes - size)
            assert not project(pruned, *rates, days).is_urgent


def test_without_recent_traffic_it_is_unknown(ws):
    store(ws, [record(timestamp=NOW - 30 * DAY)] * 100)
    status = read_status(ws, False, NOW)
    assert (status.disk_days_left, status.disk_filling) == (None, None)


@pytest.mark.embedded_only
def test_it_alerts_two_weeks_ahead_with_the_setting_and_then_resolves(ws, disk):
    store(ws, [record(timestamp=NOW - DAY * n / 10) for n in range(1000)])
    a_day = forecast(ws, NOW).store_bytes_a_day
    assert a_day == pytest.approx(ws.db.size_bytes() / 100, rel=0.02)
    disk.free = int(16 * a_day)
    watch_disk(ws, NOW)
    assert firing(ws) == []

    disk.free = int(13 * a_day)
    watch_disk(ws, NOW)
    [alert] = firing(ws)
    assert alert.message.title == "The disk will be full in about 13 days"
    assert "Set retention.days = 43 " in alert.message.lines[0]
    assert any("retention.days = 43" in one for one in read_status(ws, True, NOW).problems)

    watch_disk(configured(ws, retention={"days": 43}), NOW)
    assert firing(ws) == []


@pytest.mark.parametrize(("free", "days_left"), [((12, 11, 10), 10), ((50, 50, 10), math.inf)])
@pytest.mark.embedded_only
def test_other_files_count_once_they_grow_two_days_running(ws, disk, free, days_left):
    for day, gibibytes in enumerate(free):
        disk.free = gibibytes * GIB
        watch_disk(ws, NOW + day * DAY)
    found = forecast(ws, NOW + 2 * DAY).days_left
    assert min(found, 1e6) == pytest.approx(min(days_left, 1e6), rel=0.01)


def test_a_compaction_that_was_abandoned_is_done_later(ws):
    ws.db.request_compaction()
    finish_compaction(ws, datetime.now(UTC))
    assert ws.db.compaction_requested_at()
    finish_compaction(ws, datetime.now(UTC) + DAY)
    assert not ws.db.compaction_requested_at()
