import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from monitor.scheduling import Job, JobRunner
from monitor.store.state import tokens
from tests.support.workspace import record, store

NOW = datetime(2026, 12, 14, 10, tzinfo=UTC)


def test_a_lease_keeps_out_only_other_holders_of_its_name(ws):
    def work(name):
        with ws.db.lease(name):
            return name

    with ThreadPoolExecutor(2) as pool:
        with ws.db.lease("drift"), ws.db.lease("drift"):
            waiting = pool.submit(work, "drift")
            assert pool.submit(work, "alerts").result(30) == "alerts"
            with pytest.raises(TimeoutError):
                waiting.result(0.1)
        assert waiting.result(30) == "drift"


def test_a_value_read_while_it_was_being_changed_is_not_kept(ws):
    reading, changed = threading.Event(), threading.Event()

    def read_slowly():
        reading.set()
        changed.wait(30)
        return "old"

    with ThreadPoolExecutor(1) as pool:
        with ws.db.transaction():
            ws.db.invalidate("key")
            early = pool.submit(ws.db.cached, "key", read_slowly)
            reading.wait(30)
        changed.set()
        assert early.result() == "old"
    assert ws.db.cached("key", lambda: "new") == "new"
    assert ws.db.cached("key", lambda: "not read") == "new"


def test_nothing_of_a_failed_transaction_stays_cached(ws):
    store(ws, [record()])
    with suppress(ZeroDivisionError), ws.db.transaction():
        store(ws, [record(), record()])
        tokens.add(ws.db, "hash", tokens.Token("ann", "admin", NOW))
        assert list(tokens.active(ws.db)) == ["hash"]
        raise ZeroDivisionError
    store(ws, [record()])
    assert ws.db.column("SELECT seq FROM request_log ORDER BY seq") == [1, 2]
    assert tokens.active(ws.db) == {}


def test_two_schedulers_on_one_store_run_a_cron_job_once(ws):
    ran = []
    job = Job("weekly", lambda ws, now: ran.append(now), cron="0 9 * * 1")
    runners = [JobRunner(ws), JobRunner(ws)]
    with ThreadPoolExecutor(2) as pool:
        for now in (NOW, NOW + timedelta(weeks=1)):
            list(pool.map(JobRunner.run_if_due, runners, [job] * 2, [now] * 2))
    assert ran == [NOW, NOW + timedelta(weeks=1)]
