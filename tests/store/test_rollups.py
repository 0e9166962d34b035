import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from monitor.store.traffic import rollups
from tests.support.workspace import record, store

START = datetime(2026, 12, 7, tzinfo=UTC)
DAY = timedelta(days=1)


def test_figures_are_the_same_rolled_up_or_not_and_outlive_the_requests(ws):
    rng = random.Random(1)
    records = [
        record(
            timestamp=START + rng.random() * 2 * DAY,
            retrieval_scores=[rng.random(), 0],
            total_latency_ms=rng.lognormvariate(5, 1),
        )
        for _ in range(900)
    ]
    first_day = [r for r in records if r["timestamp"] < START + DAY]

    def check():
        point = rollups.series(ws.db, "default", START, START + 2 * DAY, DAY)[0]
        tops = [r["retrieval_scores"][0] for r in first_day]
        assert (point.start, point.requests) == (START, len(first_day))
        assert point.mean_top == pytest.approx(np.mean(tops))
        assert point.under_half == sum(top < 0.5 for top in tops)
        assert rollups.request_count(ws.db, "default", START, START + 2 * DAY) == 900
        p95 = rollups.latency_series(ws.db, "default", START, START + DAY, DAY, 0.95)
        exact = np.quantile([r["total_latency_ms"] for r in first_day], 0.95, method="inverted_cdf")
        assert p95 == {"total": {START: pytest.approx(exact, rel=0.02)}}

    store(ws, records[:500])
    rollups.roll_up(ws.db)
    store(ws, records[500:])
    check()
    rollups.roll_up(ws.db)
    ws.db.execute("DELETE FROM request_log_padded")
    check()
    store(ws, [record()])
    assert ws.db.value("SELECT seq FROM requests") == 901


def test_a_large_batch_is_counted_once_after_a_tail_and_when_it_is_sent_again(ws):
    def numbered(numbers):
        return [record(request_id=n, timestamp=1_780_000_000 + n) for n in numbers]

    half = rollups.LONGEST_TAIL // 2
    for numbers in (range(3), range(half + 3), range(half, 2 * half + 3), range(2 * half + 4)):
        store(ws, numbered(numbers))
        assert rollups.pipelines(ws.db)[0].requests == numbers.stop
        assert ws.db.value("SELECT count(*) FROM requests") == numbers.stop
