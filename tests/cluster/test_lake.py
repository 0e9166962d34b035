"""The lake as its other readers find it, and what erasing leaves in either service."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import psycopg
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from monitor.errors import StoreUnavailable
from monitor.store.engines.shared import id_filters, lake_upkeep, purging
from monitor.store.engines.shared.lake import files_of
from monitor.store.traffic import browsing
from tests.support import spans
from tests.support.postgres import move_to_lake
from tests.support.workspace import record, store

NOW = datetime.now(UTC)


@pytest.fixture
def at_once(monkeypatch):
    """The leased job moves whatever there is, and merges as soon as there are four files."""
    monkeypatch.setattr(lake_upkeep, "_SETTLED_SECONDS", -60)
    monkeypatch.setattr(lake_upkeep, "_MOST_SMALL_FILES", 4)


def operations(lake):
    return {commit["operation"] for commit in DeltaTable(lake).history()}


def places_of(word, lake, postgres):
    """Reads Parquet, since it is compressed. Postgres leaves values as short as these alone."""
    postgres.rows("CHECKPOINT")
    files = [one for one in Path(lake).rglob("*") if one.is_file()]
    [(database,)] = postgres.rows("SELECT oid FROM pg_database WHERE datname = 'postgres'")
    files += (postgres.folder / "base" / str(database)).iterdir()
    return {
        "lake" if file.is_relative_to(lake) else "postgres"
        for file in files
        if word.encode()
        in (
            str(pq.read_table(file).to_pylist()).encode()
            if file.suffix == ".parquet"
            else file.read_bytes()
        )
    }


def test_spark_gets_what_ragmon_sql_does(
    ragmon, cluster_settings, open_replica, at_once, spark_sql
):
    ws, lake = open_replica(), cluster_settings["lake_url"]
    spans.send(ws, [spans.span(2, parent=1, attributes=spans.retriever())], now=NOW)
    for user in ("ann", "bob", "cy", "di"):
        ws.db.upkeep()
        logged = {"user_id": user, "tags": {"plan": user}, "retrieval_scores": [0.5, 0.25]}
        store(ws, [record(pipeline=f"p{n % 2}", **logged) for n in range(5)])
    late = [spans.span(3, parent=1, attributes=spans.llm("Use the link.")), spans.span(1)]
    spans.send(ws, late, now=NOW)
    assert ragmon("forget", "--user", "bob", "--yes").status == 0
    assert {"OPTIMIZE", "DELETE", "VACUUM END"} <= operations(lake)

    query = """
        SELECT pipeline, count(*) AS requests, count(answer) AS answered, sum(seq) AS seqs,
            count(DISTINCT tags['plan']) AS plans, sum(top_score) AS scores,
            sum(len(retrieved_doc_ids)) AS results, max(second(timestamp)) AS second
        FROM requests GROUP BY pipeline ORDER BY pipeline
    """
    ours = ragmon("sql", query, "--json").json
    assert [(row["requests"], row["answered"]) for row in ours] == [(1, 1), (9, 0), (6, 0)]
    assert spark_sql(lake, query.replace("len(", "size(")) == ours


def test_the_job_merges_small_files_in_order_and_vacuums_the_old(
    open_replica, shared_store, at_once, monkeypatch
):
    monkeypatch.setattr(lake_upkeep, "_MERGED_SIZES", (64_000,))
    ws, lake, chance = open_replica(), shared_store["lake_url"], random.Random(0)
    for step in range(20):
        text = chance.randbytes(chance.choice([100, 4_000, 7_000, 20_000])).hex()
        store(ws, [record(answer=text, timestamp=NOW - timedelta(hours=30 - step))])
        ws.db.upkeep()
    files = files_of(DeltaTable(lake))
    assert 1 < len(files) < 15
    for earlier, later in pairwise(files):
        assert all(a[1] < b[0] for a, b in zip(earlier.bounds[:2], later.bounds, strict=False))

    def on_disk_after_the_hourly_vacuum():
        store(ws, [record()])
        ws.db.upkeep()
        return len(list(Path(lake).glob("*.parquet"))) - len(files_of(DeltaTable(lake)))

    monkeypatch.setattr(lake_upkeep, "_VACUUM_EVERY_SECONDS", 0)
    assert on_disk_after_the_hourly_vacuum() > 5
    kept_for = {"delta.deletedFileRetentionDuration": "interval 0 seconds"}
    DeltaTable(lake).alter.set_table_properties(kept_for)
    assert on_disk_after_the_hourly_vacuum() == 0
    assert ws.db.value("SELECT count(query) FROM requests") == 22


@pytest.mark.parametrize("command", [("forget", "--user", "ann", "--yes"), ("prune",)])
def test_erased_text_leaves_the_files_of_both_services(
    ragmon, cluster_settings, open_replica, postgres, monkeypatch, command
):
    ws, lake, word = open_replica(), cluster_settings["lake_url"], f"zebra{command[0]}"
    then = NOW - timedelta(days=400)
    logged = {"user_id": "ann", "timestamp": then, "query": word, "retrieved_texts": [word]}
    logged["retrieved_doc_ids"] = ["ann's"]
    store(ws, [record(request_id="moved", **logged), record(request_id="kept")], then)
    store(ws, [record(request_id="new")])
    move_to_lake(ws)
    broken = json.dumps({"user_id": "ann", "answer": word}).encode()
    store(ws, [record(request_id="unmoved", **logged), broken], then)
    assert places_of(word, lake, postgres) == {"lake", "postgres"}
    monkeypatch.setenv("RAGMON_RETENTION__DAYS", "90")
    outcome = ragmon(*command)
    assert outcome.status == 0, outcome.err
    assert places_of(word, lake, postgres) == set()
    assert "new" in ws.db.column("SELECT request_id FROM requests")


def test_compaction_is_not_done_while_postgres_keeps_the_rows(
    open_replica, shared_store, postgres, monkeypatch
):
    ws, other = open_replica(), open_replica()
    store(ws, [b"zebra of a reject"])

    def wait_for_the_lease():
        with other.db.lease("busy"):
            pass

    with ThreadPoolExecutor(1) as pool, ws.db.lease("busy"):
        waiting = pool.submit(wait_for_the_lease)
        with psycopg.connect(postgres.url()) as dump, monkeypatch.context() as patch:
            dump.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1")
            patch.setattr(purging, "_PATIENCE_SECONDS", 0)
            ws.db.execute("DELETE FROM rejects_padded WHERE true")
            with pytest.raises(StoreUnavailable, match="still keeps deleted rows"):
                ws.db.compact()
        ws.db.compact()
        assert not waiting.done()
    waiting.result()
    assert places_of("zebra of a reject", shared_store["lake_url"], postgres) == set()


def test_a_request_is_found_by_its_id_without_reading_the_other_files(
    open_replica, shared_store, postgres, at_once
):
    ws, lake = open_replica(), Path(shared_store["lake_url"])
    for step in range(6):
        store(ws, [record(request_id=f"r{step}-{n}") for n in range(200)])
        ws.db.upkeep()
    files = files_of(DeltaTable(lake))
    with psycopg.connect(shared_store["postgres_url"]) as connection:
        filtered = connection.execute("SELECT path FROM request_id_filters").fetchall()
    assert len(files) == 3
    assert {path for (path,) in filtered} == {file.path for file in files}

    def found(request_id):
        return [row["request_id"] for row in browsing.with_id(open_replica().db, request_id, 5)]

    assert found("r0-7") == ["r0-7"]
    for file in files[:-1]:
        (lake / file.path).unlink()
    assert found("r5-199") == ["r5-199"]
    assert found("nowhere") == []


def test_no_filter_rules_out_the_file_of_its_own_id(open_replica):
    chance, transactions = random.Random(0), open_replica().db._engine.transactions
    files = {f"{size}": [f"é{size}-{n}" for n in range(size)] for size in (1, 3, 900, 50_000)}
    with transactions.writing() as transaction:
        filters = {path: id_filters.build(pa.chunked_array([ids])) for path, ids in files.items()}
        id_filters.change(transaction, filters, [])
        in_vain = 0
        for path, ids in files.items():
            for one in chance.choices(ids, k=100):
                wanted = pc.field("request_id") == one
                read = files.keys() - id_filters.ruled_out(transaction, wanted)
                assert path in read
                in_vain += len(read) - 1
        assert in_vain < 10
        assert not id_filters.ruled_out(transaction, wanted | (pc.field("seq") == 1))


def test_postgres_does_not_grow_with_the_requests_that_pass_through_it(
    open_replica, shared_store, at_once
):
    ws, chance = open_replica(), random.Random(0)
    for _ in range(12):
        store(ws, [record(answer=chance.randbytes(20_000).hex()) for _ in range(25)])
        ws.db.upkeep()
    with psycopg.connect(shared_store["postgres_url"]) as connection:
        [(size,)] = connection.execute("SELECT pg_total_relation_size('request_parts')")
    assert size < 3_000_000
