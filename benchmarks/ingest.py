"""Ingest through each interface, beside DuckDB's bare bulk load of the same file.

python -m benchmarks.ingest [--records 1000000] [--only files,http,kafka,latencies]
"""

import argparse
import itertools
import json
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.logs import Shape, ending_now, write_logs
from benchmarks.measuring import Results, memory_mib, ragmon, run
from benchmarks.senders import batches, live_traffic, post_all
from monitor.records import LogRecord
from tests.support.daemon import Daemon, eventually
from tests.support.kafka import Broker
from tests.support.workspace import record

BULK_LOAD = """
import sys, duckdb
with duckdb.connect(sys.argv[1]) as db:
    db.execute("CREATE TABLE requests AS FROM read_json(?)", [sys.argv[2]])
"""
REPEATS = 3
SINGLE_POSTS = 30_000
PLAIN_CONSUMER_RECORDS = 10_000


class Bench:
    def __init__(self, folder: Path, records: int) -> None:
        self.folder, self.records, self.results = folder, records, Results()
        self.timing = ending_now(records, timedelta(days=7))
        self.logs = write_logs(folder / "logs.jsonl", range(records), *self.timing)
        self.results.show("Record size", self.logs.stat().st_size / records, "bytes")
        load = [sys.executable, "-c", BULK_LOAD]
        self.bulk = self.rate(lambda: run([*load, self.empty_folder() / "db", self.logs]).seconds)
        self.results.show("DuckDB bulk load", self.bulk, "records/s")

    def empty_folder(self) -> Path:
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        (self.folder / "data").mkdir()
        return self.folder / "data"

    def rate(self, seconds) -> float:
        return self.records / statistics.median(seconds() for _ in range(REPEATS))

    def against_bulk(self, name: str, rate: float, at_least: float | None) -> None:
        self.results.show(name, rate, "records/s")
        self.results.show("  of the bulk load", rate / self.bulk, "x", at_least)

    @contextmanager
    def daemon(self, **settings: object) -> Iterator[Daemon]:
        running = Daemon(self.empty_folder(), **settings)
        try:
            yield running
        finally:
            running.stop()

    def has_all(self, daemon: Daemon) -> bool:
        time.sleep(0.2)  # Twenty scrapes a second would slow what is being measured.
        return _scraped(daemon, "ragmon_requests_total") == self.records

    def files(self) -> None:
        def with_drift() -> float:
            data = self.empty_folder()
            return ragmon(data, "ingest", self.logs).seconds + ragmon(data, "drift").seconds

        def through_daemon() -> float:
            with self.daemon():
                return ragmon(self.folder / "data", "ingest", self.logs).seconds

        clean = self.rate(lambda: ragmon(self.empty_folder(), "ingest", self.logs).seconds)
        self.against_bulk("ragmon ingest", clean, 0.5)
        stored = sum(path.stat().st_size for path in (self.folder / "data").glob("*.duckdb*"))
        self.results.show("  disk", stored / self.records, "bytes each")
        self.against_bulk("ragmon ingest, then ragmon drift", self.rate(with_drift), 0.5)
        self.against_bulk("ragmon ingest into a running daemon", self.rate(through_daemon), 0.5)
        shape = Shape(bad_share=0.01)
        flawed = write_logs(self.folder / "bad.jsonl", range(self.records), *self.timing, shape)
        rate = self.rate(lambda: ragmon(self.empty_folder(), "ingest", flawed).seconds)
        self.results.show("1% of records bad, of the clean rate", rate / clean, "x", 0.7)

    def http(self) -> None:
        def batched() -> float:
            with self.daemon() as daemon:
                seconds = post_all(daemon.port, batches(self.logs, 1000), clients=16)
                eventually(lambda: self.has_all(daemon))
                return seconds

        self.against_bulk("POST /v1/logs, 1,000 a post, 16 clients", self.rate(batched), 0.3)
        singles = list(itertools.islice(batches(self.logs, 1), SINGLE_POSTS))
        with self.daemon() as daemon:
            rate = len(singles) / post_all(daemon.port, singles, clients=64)
        self.results.show("POST /v1/logs, one a post, 64 clients", rate, "records/s", 2000)

    def kafka(self) -> None:
        (self.folder / "broker").mkdir()
        with Broker(self.folder / "broker") as broker:
            topic = broker.create_topic(3)
            with self.logs.open("rb") as lines:
                while payloads := list(itertools.islice(lines, 20_000)):
                    broker.send(topic, payloads)

            def consumed() -> float:
                """From the daemon's start, and so with the time that it takes to connect."""
                with self.daemon(kafka__bootstrap_servers=broker.servers, kafka__topic=topic) as d:
                    started = time.perf_counter()
                    eventually(lambda: self.has_all(d), 600)
                    return time.perf_counter() - started

            rate = self.rate(consumed)
            self.against_bulk("Kafka to durable rows", rate, 0.3)
            plain = _plain_consumer_rate(broker.servers, topic, self.empty_folder() / "db")
        self.results.show("A pydantic and executemany consumer", plain, "records/s")
        self.results.show("  ragmon against it", rate / plain, "x", 20)

    def latencies(self) -> None:
        helps = [ragmon(self.folder, "--help").seconds for _ in range(9)]
        self.results.show("ragmon --help", statistics.median(helps), "s", at_most=0.3)
        started = time.perf_counter()
        with self.daemon() as daemon:
            daemon.http.get("/readyz").raise_for_status()
            self.results.show("Daemon ready", time.perf_counter() - started, "s", at_most=2)
            for _ in range(10):
                daemon.http.get("/metrics")
                time.sleep(1)
            self.results.show("Idle memory", memory_mib(daemon.process), "MiB", at_most=200)
            with live_traffic(daemon.port, self.logs, per_second=1000, most_seconds=600):
                delays = [_delay_to_metrics(daemon, number) for number in range(1, 201)]
        p99 = np.quantile(delays, 0.99)
        self.results.show("Record to /metrics at 1,000 a second, p99", p99, "s", at_most=2)


def _scraped(daemon: Daemon, series: str) -> float | None:
    """Cheaper than parsing the whole scrape, which would take CPU from the daemon."""
    found = re.search(rf"^{series}\S* (\S+)$", daemon.http.get("/metrics").text, re.MULTILINE)
    return found and float(found[1])


def _delay_to_metrics(daemon: Daemon, number: int) -> float:
    started = time.perf_counter()
    daemon.http.post("/v1/logs", content=json.dumps(record(pipeline="probe")))
    eventually(lambda: _scraped(daemon, r'ragmon_recent_requests\S*"probe"') == number)
    return time.perf_counter() - started


def _plain_consumer_rate(servers: str, topic: str, path: Path) -> float:
    """The obvious way to write one: validate each record, and insert a poll's worth at a time."""
    from kafka import KafkaConsumer

    consumer = KafkaConsumer(topic, bootstrap_servers=servers, auto_offset_reset="earliest")
    records = (LogRecord.model_validate_json(message.value) for message in consumer)
    columns = {
        **dict.fromkeys(["request_id", "query", "answer", "pipeline"], "TEXT"),
        **dict.fromkeys(["embedding_model", "llm_model"], "TEXT"),
        **dict.fromkeys(["retrieved_doc_ids", "reranked_doc_ids"], "TEXT[]"),
        **{f"{stage}_latency_ms": "DOUBLE" for stage in ("retrieval", "generation", "total")},
        "timestamp": "TIMESTAMPTZ",
        "retrieval_scores": "DOUBLE[]",
        "tags": "MAP(TEXT, TEXT)",
    }
    with duckdb.connect(path) as db:
        db.execute(f"CREATE TABLE r ({', '.join(f'{n} {kind}' for n, kind in columns.items())})")
        next(records)
        started = time.perf_counter()
        for _ in range(PLAIN_CONSUMER_RECORDS // 500):
            rows = [[getattr(r, name) for name in columns] for r in itertools.islice(records, 500)]
            db.begin()
            db.executemany(f"INSERT INTO r VALUES ({', '.join('?' * len(columns))})", rows)
            db.commit()
        rate = PLAIN_CONSUMER_RECORDS / (time.perf_counter() - started)
    consumer.close()
    return rate


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--only", default="files,http,kafka,latencies")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.records)
        for part in options.only.split(","):
            getattr(bench, part)()
    return bench.results.status


if __name__ == "__main__":
    sys.exit(main())
