"""A user's query is stopped at its limits, and the daemon never feels it."""

import signal
import subprocess
import sys
import threading

import psutil
import pytest

from monitor.limits import MIB
from monitor.operate import query
from monitor.store.engines.embedded import file_snapshot
from monitor.store.engines.embedded.folder import DATABASE_FILE
from monitor.store.query_process import querying
from monitor.store.snapshot import QueryLimits, SnapshotLost
from tests.support.commands import RAGMON
from tests.support.daemon import environment, eventually
from tests.support.workspace import record, store

ENDLESS = "SELECT sum(hash(range)) FROM range(1000000000000)"
COUNT = "SELECT count(*) AS n FROM requests"


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        # DuckDB counts the second's memory, and not the first's.
        ("SELECT length(repeat('x', 4000000000))", ("384 MiB", "store.sql_memory_mb")),
        ("SELECT median(range) FROM range(1000000000)", ("384 MiB", "store.sql_memory_mb")),
        ("FROM range(1000000000) ORDER BY hash(range)", ("8 MiB", "store.sql_disk_mb")),
    ],
)
def test_a_refusal_names_the_limit_and_leaves_no_file(ragmon, data_dir, monkeypatch, sql, named):
    monkeypatch.setenv("RAGMON_STORE__SQL_MEMORY_MB", "384")
    monkeypatch.setenv("RAGMON_STORE__SQL_DISK_MB", "8")
    outcome = ragmon("sql", sql)
    assert outcome.status == 2
    assert [part for part in named if part not in outcome.err] == []
    assert list(data_dir.glob("staging/*")) == []


@pytest.mark.parametrize(
    ("with_daemon", "sent"), [(False, signal.SIGINT), (True, signal.SIGINT), (True, signal.SIGKILL)]
)
def test_the_query_ends_with_its_command(ragmon, start_daemon, data_dir, with_daemon, sent):
    daemon = start_daemon() if with_daemon else None
    with subprocess.Popen(
        [*RAGMON, "sql", ENDLESS],
        env=environment(data_dir),
        stderr=subprocess.PIPE,
        # A shell has its background jobs ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        try:
            [worker] = eventually(psutil.Process(command.pid).children)
            eventually(worker.nice)
            if daemon:
                assert daemon.http.post("/v1/logs", json=record()).status_code == 200
                assert ragmon("sql", COUNT, "--json").json == [{"n": 1}]
            command.send_signal(sent)
            # The worker shares the pipe, so it has ended too once that closes.
            assert b"Traceback" not in command.communicate(timeout=30)[1]
        finally:
            command.kill()
    assert command.returncode in (130, -sent)


@pytest.mark.embedded_only
def test_a_snapshot_stays_readable_while_the_log_passes_its_usual_size(ws):
    store(ws, [record()])
    snapshot = ws.db.take_snapshot(60)
    store(ws, [record(trace="x" * 7 * MIB)] * 8)
    for _ in range(2):
        ws.db.upkeep()
    with querying(snapshot, COUNT, QueryLimits(3600, 768, 0)) as stream:
        assert [batch.to_pylist() for batch in stream.batches] == [[{"n": 9}]]
    ws.db.release_snapshot(snapshot)
    ws.db.upkeep()
    assert not (ws.settings.data_dir / f"{DATABASE_FILE}.wal").exists()
    opening = f"import duckdb; duckdb.connect('{snapshot.path}', read_only=True)"
    assert b"lock" in subprocess.run([sys.executable, "-c", opening], capture_output=True).stderr


@pytest.mark.embedded_only
def test_a_query_yields_to_compaction_and_runs_again(ws):
    class Compacting:
        settings, taken = ws.settings, 0

        def call(self, operation, *arguments):
            result = operation(ws, *arguments)
            self.taken += operation is query.take_snapshot
            if (operation, self.taken) == (query.take_snapshot, 1):
                store(ws, [record()])
                ws.db.compact(threading.Event())
            return result

    session = Compacting()
    assert query.run_query(session, COUNT).table.to_pylist() == [{"n": 1}]
    assert session.taken == 2


@pytest.mark.embedded_only
def test_the_snapshot_of_a_killed_command_does_not_hold_checkpoints_for_good(ws, monkeypatch):
    monkeypatch.setattr(file_snapshot, "_GRACE_SECONDS", 0)
    snapshot = ws.db.take_snapshot(0)
    store(ws, [record(trace="x" * 7 * MIB)] * 3)
    for _ in range(2):
        ws.db.upkeep()
    with pytest.raises(SnapshotLost), querying(snapshot, ENDLESS, QueryLimits(3600, 384, 0)):
        pass
