"""The shared store beside the embedded one: CPU a record, the shared lock, and a large lake.

python -m benchmarks.cluster [--records 1000000] [--lake-records 50000000]
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import psutil
import psycopg
import pyarrow as pa

from benchmarks.logs import ending_now, write_logs
from benchmarks.measuring import Results, ragmon
from benchmarks.scale import PIPELINE, time_pages
from monitor.config.settings import Settings
from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.review.sampling import draw_sample
from monitor.store import BATCH_ROWS
from monitor.store.engines.shared.postgres import LOCK_KEY
from monitor.store.traffic.append import append
from monitor.store.traffic.batch import INSTANT, Batch
from monitor.weeks import Week
from monitor.workspace import open_workspace
from tests.support.daemon import Daemon, eventually
from tests.support.kafka import Broker
from tests.support.postgres import PostgresServer, move_to_lake, running_postgres

PARTITIONS = 6
LAKE_SPAN = timedelta(weeks=50)
# Whether the write lock is held, and how far the requests are committed.
_LOOK = f"""
    SELECT EXISTS (
        SELECT FROM pg_locks WHERE locktype = 'advisory' AND granted
            AND (classid::bigint << 32 | objid::bigint) = {LOCK_KEY}
    ), (SELECT sum(next_offset) FROM kafka_positions), (SELECT count(*) FROM request_tail)
"""


@dataclass
class Cost:
    daemons: float
    postgres: float = 0
    locked: float = 0
    """The share of the time, from the first batch to the last."""


def cpu_of(pids: list[int]) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:4]) for pid in pids)


def cpu_of_server(postgres: PostgresServer, leaving_out: int) -> float:
    first = int((postgres.folder / "postmaster.pid").read_text().split()[0])
    children = [child.pid for child in psutil.Process(first).children()]
    return cpu_of([first, *(pid for pid in children if pid != leaving_out)])


def new_store(postgres: PostgresServer, folder: Path) -> dict:
    name = postgres.new_database()
    return {"postgres_url": postgres.url(name), "lake_url": str(folder / name)}


def start(stack: ExitStack, folder: Path, store: dict, **settings: object) -> Daemon:
    named = {f"store__{name}": value for name, value in store.items()}
    daemon = Daemon(Path(tempfile.mkdtemp(dir=folder), "data"), **named, **settings)
    stack.callback(daemon.stop)
    return daemon


def embedded_cost(folder: Path, kafka: dict, records: int) -> Cost:
    with ExitStack() as stack:
        daemon = start(stack, folder, {}, **kafka)
        before = cpu_of([daemon.process.pid])
        eventually(
            lambda: time.sleep(0.5) or daemon.metric("ragmon_requests_total") == records, 900
        )
        return Cost(cpu_of([daemon.process.pid]) - before)


def shared_cost(
    folder: Path, postgres: PostgresServer, kafka: dict, records: int, replicas: int
) -> Cost:
    """From when each replica is ready until every record is in the lake."""
    store, kafka = new_store(postgres, folder), kafka | {"kafka__group_id": f"of-{replicas}"}
    with ExitStack() as stack:
        watcher = stack.enter_context(psycopg.connect(store["postgres_url"], autocommit=True))
        own, pids, before = watcher.info.backend_pid, [], 0.0
        server_before = cpu_of_server(postgres, own)
        for _ in range(replicas):
            pids.append(start(stack, folder, store, **kafka).process.pid)
            before += cpu_of(pids[-1:])
        locked, stored, unmoved = [], 0, 0
        while stored < records or unmoved:
            held, stored, unmoved = watcher.execute(_LOOK, ["/write"]).fetchone()
            stored = stored or 0
            locked += [held] if 0 < stored < records else []
            time.sleep(0.02 if stored < records else 0.5)
        server = cpu_of_server(postgres, own) - server_before
        return Cost(cpu_of(pids) - before, server, statistics.mean(locked))


def measure_ingest(folder: Path, postgres: PostgresServer, records: int, results: Results) -> None:
    logs = write_logs(
        folder / "logs.jsonl", range(records), *ending_now(records, timedelta(hours=1))
    )
    with Broker(folder / "broker") as broker, logs.open("rb") as lines:
        topic = broker.create_topic(PARTITIONS)
        while payloads := list(itertools.islice(lines, 20_000)):
            broker.send(topic, payloads)
        kafka = {"kafka__bootstrap_servers": broker.servers, "kafka__topic": topic}
        embedded = embedded_cost(folder, kafka, records)
        one, three = (shared_cost(folder, postgres, kafka, records, n) for n in (1, 3))
    for name, cost in (("Embedded", embedded), ("One replica", one), ("Three replicas", three)):
        results.show(name, cost.daemons / records * 1e6, "µs of CPU each")
        if cost.postgres:
            results.show("  and in Postgres", cost.postgres / records * 1e6, "µs")
    ratio = embedded.daemons / one.daemons
    results.show("One replica's rate, of the embedded one for the same CPU", ratio, "x", 0.7)
    results.show("  counting Postgres", embedded.daemons / (one.daemons + one.postgres), "x")
    results.show("CPU a record, three against one", three.daemons / one.daemons, "x", at_most=1.2)
    results.show("Time under the shared lock, one replica", one.locked, "of it", at_most=0.1)


def history(folder: Path, settings: Settings, records: int) -> Iterator[Batch]:
    """One batch again and again, with new ids and times, since parsing is not what is measured."""
    first, gap = ending_now(records, LAKE_SPAN)
    lines = write_logs(folder / "batch.jsonl", range(BATCH_ROWS), first, gap).read_bytes()
    batch = build_batch(Payloads("file", lines.splitlines(), str), RecordParser(settings), first)
    for start_at in range(0, records, BATCH_ROWS):
        numbers = np.arange(start_at, min(start_at + BATCH_ROWS, records))
        micros = first.timestamp() * 1e6 + numbers * (gap / timedelta(microseconds=1))
        times, rows = pa.array(micros.astype(np.int64), INSTANT), batch.requests[: len(numbers)]
        for name, values in {
            "request_id": pa.array(numbers).cast(pa.string()),
            "id_hash": pa.array(numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)),
            "timestamp": times,
            "received_at": times,
        }.items():
            rows = rows.set_column(rows.column_names.index(name), name, values)
        yield replace(batch, requests=rows)


def fill_lake(folder: Path, store: dict, records: int) -> None:
    settings = Settings(data_dir=folder / "own", store=store)
    with open_workspace(settings) as ws:
        for batch in history(folder, settings, records):
            append(ws.db, batch)
        move_to_lake(ws)


def measure_lake(folder: Path, store: dict, records: int, results: Results) -> None:
    now = datetime.now(UTC)
    settings, week = Settings(data_dir=folder / "own", store=store), Week.containing(now, UTC)
    with open_workspace(settings) as ws:
        results.show("Store size", ws.db.size_bytes() / 2**20, "MiB")
        started = time.perf_counter()
        draw_sample(ws, PIPELINE, week.shift(-2), now)
        results.show("Drawing a week's sample", time.perf_counter() - started, "s")
    named = {f"store__{name}": value for name, value in store.items()}
    first_drift = ragmon(folder / "own", "drift", **named)
    results.show("The first `ragmon drift`, over all history", first_drift.seconds, "s")
    with ExitStack() as stack:
        started = time.perf_counter()
        daemon = start(stack, folder, store)
        daemon.http.get("/readyz").raise_for_status()
        results.show("A new replica is ready", time.perf_counter() - started, "s", at_most=5)
        time.sleep(10)
        time_pages(daemon, week.shift(-2), records, results, at_most_ms=500)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--lake-records", type=int, default=50_000_000)
    options, results = parser.parse_args(), Results()
    with tempfile.TemporaryDirectory() as folder, running_postgres(durable=True) as postgres:
        if options.records:
            measure_ingest(Path(folder), postgres, options.records, results)
        if options.lake_records:
            store = new_store(postgres, Path(folder))
            fill_lake(Path(folder), store, options.lake_records)
            measure_lake(Path(folder), store, options.lake_records, results)
    return results.status


if __name__ == "__main__":
    sys.exit(main())
