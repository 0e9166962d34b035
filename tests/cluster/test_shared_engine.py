"""The shared engine, against the embedded one and against itself on another replica."""

import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

import duckdb
import psycopg
import pytest
from deltalake import DeltaTable

from monitor.config.settings import Settings
from monitor.errors import InputError, StoreUnavailable
from monitor.store import Between
from monitor.store.engines.shared.lake_upkeep import LakeUpkeep
from monitor.store.state import tokens
from monitor.store.traffic import revisions, rollups
from monitor.workspace import open_workspace
from tests.support.daemon import eventually
from tests.support.postgres import move_to_lake
from tests.support.workspace import record, store

NOW = datetime(2026, 12, 14, 10, tzinfo=UTC)
ODD = "a\0b \uffff0 \uffff1 \\x00 \\N '\"\n\t{}, %s é😀"


def requests(*numbers, **fields):
    return [
        record(request_id=f"r{n}", timestamp=NOW + timedelta(microseconds=1501 * n), **fields)
        for n in numbers
    ]


def ids(ws):
    return ws.db.column("SELECT request_id FROM requests ORDER BY seq")


@pytest.fixture
def embedded(tmp_path, empty_store):
    with open_workspace(Settings(data_dir=shutil.copytree(empty_store, tmp_path / "own"))) as ws:
        yield ws


def test_every_kind_of_value_comes_back_on_another_replica(open_replica):
    one, other = open_replica(), open_replica()
    rows = {
        "review_labels": {
            "id": 1,
            "seq": -(2**63),
            "reviewer": ODD,
            "labelled_at": NOW,
            "source": "",
            "relevant": [ODD, None],
            "not_relevant": [],
            "missing": [""],
            "notes": "\uffff",
            "none_relevant": True,
            "unanswerable": False,
            "text_hashes": {ODD: 2**64 - 1},
        },
        "drift_checkpoints": {
            "pipeline": ODD,
            "through_time": 0,
            "through_seq": 0,
            "format": "f",
            "state": bytes(range(256)),
        },
        "review_baselines": {
            "id": 1,
            "pipeline": "p",
            "kind": "k",
            "value": 0.1 + 0.2,
            "from_week": None,
            "weeks": [date(2026, 1, 5)],
            "set_by": "",
            "reason": "",
            "set_at": NOW,
        },
        "shared_settings": {"id": 1, "name": "n", "value": "null", "since": NOW},
        "erased_keys": {"key": 2**64 - 1},
    }
    for table, row in rows.items():
        one.db.insert(table, [row])
        assert other.db.rows(f"SELECT {', '.join(row)} FROM {table}") == [row]


@pytest.mark.parametrize("seed", range(2))
def test_any_run_of_changes_leaves_what_it_leaves_in_the_embedded_store(
    open_replica, embedded, seed
):
    replicas, draw = [open_replica(), open_replica()], random.Random(seed)

    def add(ws, n):
        texts = [f"{ODD} {n % 3}", "b"]
        store(ws, requests(*range(n, n + 9), retrieved_texts=texts, tags={"t": ODD}, x=n), NOW)

    def revise(ws, n):
        changed = "SELECT * REPLACE (? AS answer) FROM request_log WHERE seq % 5 = ?"
        revisions.revise(ws.db, ws.db.arrow(changed, [str(n), n % 5]))

    def remove(ws, n):
        revisions.remove(ws.db, ws.db.arrow("FROM request_log WHERE seq % 7 = ?", [n % 7]))

    def mark(ws, n):
        ws.db.insert("marks", [{"marked_at": NOW, "text": str(n % 3)}] * 2)
        ws.db.execute("UPDATE marks SET text = ? WHERE text = ?", [str(n % 4), str(n % 2)])
        ws.db.execute("DELETE FROM marks m WHERE m.text = ?", [str(n % 9)])

    def fail(ws, n):
        with suppress(ZeroDivisionError), ws.db.transaction():
            add(ws, n + 100)
            mark(ws, n)
            raise ZeroDivisionError

    def thumb(ws, n):
        store(ws, [{"request_id": f"r{n}", "feedback": "down"}], NOW)

    def seen(ws, n):
        least = NOW + timedelta(microseconds=1501 * n)
        with ws.db.narrowed("request_log", timestamp=Between(least)):
            late = ws.db.column("SELECT seq FROM requests WHERE timestamp >= ? ORDER BY 1", [least])
        return (
            ws.db.rows("SELECT *, passage_texts_of(text_hashes) AS t FROM requests ORDER BY seq"),
            ws.db.rows(f"SELECT id_hash FROM request_log WHERE seq IN (3, {n}) ORDER BY seq"),
            late,
            ws.db.rows("FROM marks ORDER BY ALL"),
            rollups.pipelines(ws.db),
        )

    for _ in range(30):
        step, n = draw.choice([add, add, revise, remove, mark, fail, thumb]), draw.randrange(60)
        step(embedded, n)
        step(draw.choice(replicas), n)
        if draw.random() < 0.25:
            move_to_lake(draw.choice(replicas))
        assert seen(draw.choice(replicas), n) == seen(embedded, n), step


def test_every_cache_follows_another_replica(open_replica):
    one, other = open_replica(), open_replica()
    tokens.add(one.db, "hash", tokens.Token("ann", "admin", NOW))
    store(one, [record()])
    assert tokens.active(one.db)
    tokens.revoke(other.db, "ann", NOW)
    store(other, [record()])
    store(one, [record()])
    assert one.db.column("SELECT seq FROM request_log ORDER BY seq") == [1, 2, 3]
    assert tokens.active(one.db) == {}


def test_replicas_that_start_together_and_are_sent_the_same_store_it_once(open_replica):
    def start_and_store(first):
        ws = open_replica()
        return ws, store(ws, requests(*range(first, first + 1500))).stored

    with ThreadPoolExecutor(3) as pool:
        replicas, stored = zip(*pool.map(start_and_store, [0, 0, 500]), strict=True)
    assert sum(stored) == 2000
    assert sorted(ids(replicas[0])) == sorted(f"r{n}" for n in range(2000))
    assert (
        replicas[1].db.value("SELECT count(*) - count(DISTINCT version) FROM schema_version") == 0
    )


def test_a_transaction_with_a_failed_statement_stores_nothing(open_replica):
    ws = open_replica()
    with pytest.raises(duckdb.Error), ws.db.transaction():
        store(ws, requests(1))
        with suppress(duckdb.Error):
            ws.db.execute("INSERT INTO marks (text) VALUES (NULL)")
    assert ids(ws) == []


def test_a_move_that_was_cut_short_is_not_repeated(open_replica, shared_store, monkeypatch):
    one, other = open_replica(), open_replica()
    store(one, requests(1, 2))
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr(LakeUpkeep, "_record", lambda *_: 1 / 0)
        move_to_lake(one)
    store(other, requests(3))
    assert ids(other) == ["r1", "r2", "r3"]
    move_to_lake(other)
    assert ids(one) == ["r1", "r2", "r3"]
    assert DeltaTable(shared_store["lake_url"]).count() == 3


def test_a_replica_that_wakes_in_the_middle_of_a_move_adds_nothing(
    open_replica, shared_store, monkeypatch
):
    slow, other = open_replica(), open_replica()
    store(slow, requests(1, 2))
    upkeep = slow.db._engine._upkeep
    latest = upkeep._latest

    def overtaken(state):
        found = latest(state)
        move_to_lake(other)
        return found

    monkeypatch.setattr(upkeep, "_latest", overtaken)
    with pytest.raises(StoreUnavailable):
        upkeep.move()
    assert DeltaTable(shared_store["lake_url"]).count() == 2


def test_a_replica_that_has_lost_its_lease_cannot_write(open_replica, postgres):
    one, other = open_replica(), open_replica()
    with one.db.lease("work"):
        with other.db.lease("work", wait=False) as taken:
            assert not taken
        postgres.rows(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'"
        )
        with other.db.lease("work"), pytest.raises(StoreUnavailable):
            store(one, requests(1))
    store(one, requests(2))
    assert ids(other) == ["r2"]


@pytest.mark.parametrize("fault", ["read-only", "full"])
def test_a_postgres_that_takes_no_writes_is_a_problem_until_it_does(
    open_replica, shared_store, postgres, monkeypatch, fault
):
    monkeypatch.setattr("monitor.store.engines.shared.postgres.SILENT_SECONDS", 1)
    breaking, mending = {
        "read-only": (
            ["ALTER SYSTEM SET default_transaction_read_only = on", "SELECT pg_reload_conf()"],
            ["ALTER SYSTEM RESET default_transaction_read_only", "SELECT pg_reload_conf()"],
        ),
        "full": (
            [
                """CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql
                   AS 'BEGIN RAISE disk_full; END'""",
                """CREATE FUNCTION no_room_for_table() RETURNS event_trigger LANGUAGE plpgsql
                   AS 'BEGIN RAISE disk_full; END'""",
                "CREATE TRIGGER no_room BEFORE INSERT ON request_parts EXECUTE FUNCTION no_room()",
                """CREATE EVENT TRIGGER no_room ON ddl_command_start WHEN TAG IN ('CREATE TABLE AS')
                   EXECUTE FUNCTION no_room_for_table()""",
            ],
            ["DROP FUNCTION no_room, no_room_for_table CASCADE"],
        ),
    }[fault]
    ws = open_replica()

    def is_refused():
        try:
            store(ws, requests(1))
        except StoreUnavailable:
            return True

    with psycopg.connect(shared_store["postgres_url"], autocommit=True) as admin:
        admin.execute("SET default_transaction_read_only = off")
        for statement in breaking:
            admin.execute(statement)
        try:
            eventually(is_refused)
            time.sleep(0.6)
            assert fault in ws.db.problem
        finally:
            for statement in mending:
                admin.execute(statement)
    eventually(lambda: not ws.db.problem)
    store(ws, requests(1, 2))
    assert ids(ws) == ["r1", "r2"]


def test_a_lake_is_refused_to_any_database_but_its_own(open_replica, shared_store, postgres):
    ws = open_replica()
    store(ws, requests(1))
    move_to_lake(ws)
    shared_store["postgres_url"] = postgres.url(postgres.new_database())
    with pytest.raises(InputError, match="already holds a Delta table"):
        open_replica()
