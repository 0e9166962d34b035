"""Ingest of files, beside DuckDB's bare bulk load of the same file.

python -m benchmarks.ingest [--records 1000000] [--only files,formats,latencies]
"""

import argparse
import json
import os
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import duckdb
import numpy as np

from benchmarks.logs import Shape, ending_now, write_logs
from benchmarks.measuring import Ran, Results, memory_mib, ragmon, run
from benchmarks.senders import live_traffic
from tests.support.commands import RAGMON
from tests.support.daemon import Daemon, environment, eventually
from tests.support.workspace import record

BULK_LOAD = """
import sys, duckdb
with duckdb.connect(sys.argv[1]) as db:
    db.execute(f"CREATE TABLE requests AS FROM '{sys.argv[2]}'")
"""
REPEATS = 3
_SMALL = "request_id::TEXT AS request_id, {} AS timestamp, query, total_latency_ms, pipeline, {}"
_ISO = "strftime(timestamp, '%Y-%m-%dT%H:%M:%S.%gZ')"
_LISTS = (
    "{0}(retrieved_doc_ids[:5]) AS retrieved_doc_ids, {0}(retrieval_scores[:5]) AS retrieval_scores"
)
SMALL = _SMALL.format(_ISO, _LISTS.format(""))
SMALL_AS_CELLS = _SMALL.format(_ISO, _LISTS.format("to_json"))
SMALL_AS_TYPES = _SMALL.format("timestamp::TIMESTAMPTZ", _LISTS.format(""))
UNKNOWN = "'u' || hash(query) % 5000 AS user_id, 'INFO' AS level, {'host': 'web-1'} AS process"
# Each answer has figures in it, and one question in 25 an address or a phone number.
PERSONAL = f"""* REPLACE (
    {_ISO} AS timestamp,
    answer || ' It takes 3 to 5 days, and costs $' || total_latency_ms || '.' AS answer,
    query || CASE hash(request_id) % 50
        WHEN 0 THEN ' mail u' || hash(answer) % 9999 || '@example.org'
        WHEN 1 THEN ' call 415-555-' || 1000 + hash(answer) % 9000 ELSE '' END AS query
)"""
REDACTING = {"privacy__redact": ["email", "phone", "card"]}


class Bench:
    def __init__(self, folder: Path, records: int) -> None:
        self.folder, self.records, self.results = folder, records, Results()
        self.timing = ending_now(records, timedelta(days=7))
        self.logs = write_logs(folder / "logs.jsonl", range(records), *self.timing)
        self.results.show("Record size", self.logs.stat().st_size / records, "bytes")

    @cached_property
    def bulk(self) -> float:
        rate = self.rate(lambda: self._bulk_load(self.logs).seconds)
        self.results.show("DuckDB bulk load", rate, "records/s")
        return rate

    def empty_folder(self) -> Path:
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        (self.folder / "data").mkdir()
        return self.folder / "data"

    def rate(self, seconds) -> float:
        return self.records / statistics.median(seconds() for _ in range(REPEATS))

    def against_bulk(self, name: str, rate: float, at_least: float | None) -> None:
        bulk = self.bulk
        self.results.show(name, rate, "records/s")
        self.results.show("  of the bulk load", rate / bulk, "x", at_least)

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
        stored = sum(path.stat().st_size for path in (self.folder / "data").glob("*.duckdb*"))
        self.against_bulk("ragmon ingest", clean, 0.5)
        self.results.show("  disk", stored / self.records, "bytes each")
        self.against_bulk("ragmon ingest, then ragmon drift", self.rate(with_drift), 0.5)
        self.against_bulk("ragmon ingest into a running daemon", self.rate(through_daemon), 0.5)
        shape = Shape(bad_share=0.01)
        flawed = write_logs(self.folder / "bad.jsonl", range(self.records), *self.timing, shape)
        rate = self.rate(lambda: ragmon(self.empty_folder(), "ingest", flawed).seconds)
        self.results.show("1% of records bad, of the clean rate", rate / clean, "x", 0.7)

    def formats(self) -> None:
        """In CPU time of whole commands, each run by turns with what it is held against."""
        self._cpu_against_bulk("JSON Lines, 1 kB records", self.logs, 0.8)
        for name, file, columns, target in [
            ("JSON Lines, small records", "small.jsonl", SMALL, 0.7),
            ("  with three unknown fields", "wider.jsonl", f"{SMALL}, {UNKNOWN}", None),
            ("CSV, small records", "small.csv", SMALL_AS_CELLS, 0.5),
            ("Parquet, small records", "small.parquet", SMALL_AS_TYPES, 0.5),
        ]:
            self._cpu_against_bulk(name, path := self._rewritten(file, columns), target)
            path.unlink()
        personal = self._rewritten("personal.jsonl", PERSONAL)
        share = _cpu_ratio(self._ingesting(personal), self._ingesting(personal, **REDACTING))
        self.results.show("With redaction, of the rate without, in CPU", share, "x", 0.8)

    def _cpu_against_bulk(self, name: str, path: Path, target: float | None) -> None:
        share = _cpu_ratio(lambda: self._bulk_load(path), self._ingesting(path))
        self.results.show(f"{name}, of the bulk load, in CPU", share, "x", target)

    def _ingesting(self, path: Path, **settings: object) -> Callable[[], Ran]:
        return lambda: run([*RAGMON, "ingest", path], environment(self.empty_folder(), **settings))

    def _bulk_load(self, path: Path) -> Ran:
        return run([sys.executable, "-c", BULK_LOAD, self.empty_folder() / "db", path])

    def _rewritten(self, name: str, columns: str) -> Path:
        with duckdb.connect() as db:
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            db.execute(f"COPY (SELECT {columns} FROM '{self.logs}') TO '{self.folder / name}'")
        return self.folder / name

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


def _cpu_ratio(one: Callable[[], object], other: Callable[[], object]) -> float:
    return statistics.median(_cpu_seconds(one) / _cpu_seconds(other) for _ in range(REPEATS))


def _cpu_seconds(command: Callable[[], object]) -> float:
    before = os.times()
    command()
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--only", default="files,formats,latencies")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.records)
        for part in options.only.split(","):
            getattr(bench, part)()
    return bench.results.status


if __name__ == "__main__":
    sys.exit(main())
