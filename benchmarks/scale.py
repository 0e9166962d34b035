"""Every command and page on a large store, while it ingests 1,000 records a second.

python -m benchmarks.scale [--records 10000000] [--pipelines 1] [--results 10] [--passage-words 0]

With --quick, a store is filled without parsing, for only these: batches without timestamps, the
latest requests in `sql`, and a backup.
"""

import argparse
import csv
import json
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.logs import Shape, ending_now, write_logs
from benchmarks.measuring import Results, memory_mib, ragmon
from benchmarks.senders import live_traffic
from monitor.config.settings import Settings
from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.store import BATCH_ROWS
from monitor.store.traffic.append import append
from monitor.store.traffic.batch import INSTANT
from monitor.weeks import Week
from monitor.workspace import Workspace, open_workspace
from tests.support.daemon import Daemon

FILES = 10
SPAN = timedelta(weeks=8)
PIPELINE = "pipeline-0"
LATEST = "FROM requests ORDER BY timestamp DESC LIMIT 10"
# The source, the records of a batch, and whether they have ids.
UNDATED = {
    "a file with ids": ("file", BATCH_ROWS, True),
    "a file without ids": ("file", BATCH_ROWS, False),
    "Kafka": ("kafka", 8_192, True),
    "HTTP": ("http", 1_000, True),
    "HTTP, 50 a commit": ("http", 50, True),
}


def fill(folder: Path, records: int, shape: Shape, results: Results) -> None:
    """Loads a tenth at a time. The last tenth also goes into an empty store, to compare."""
    timing, share = ending_now(records, SPAN), records // FILES
    for first in range(0, records, share):
        logs = write_logs(folder / "logs.jsonl", range(first, first + share), *timing, shape)
        last = ragmon(folder / "data", "ingest", logs)
    empty = ragmon(folder / "empty", "ingest", logs)
    shutil.rmtree(folder / "empty")
    results.show("Record size", logs.stat().st_size / share, "bytes")
    results.show("ragmon ingest, last tenth", share / last.seconds, "records/s")
    results.show("  of the rate into an empty store", empty.seconds / last.seconds, "x", 0.8)
    results.show("  peak memory", last.peak_mib, "MiB", at_most=1024)
    results.show(
        "The same file again", share / ragmon(folder / "data", "ingest", logs).seconds, "records/s"
    )
    size = sum(path.stat().st_size for path in (folder / "data").glob("*.duckdb*"))
    results.show("Store size", size / 2**20, "MiB")
    first_drift = ragmon(folder / "data", "drift")
    results.show("ragmon drift, first run over all history", first_drift.seconds, "s")
    results.show("  peak memory", first_drift.peak_mib, "MiB", at_most=1024)


def time_commands(folder: Path, week: Week, results: Results) -> None:
    def timed(*arguments: object, at_most: float | None = None) -> None:
        seconds = ragmon(folder / "data", *arguments).seconds
        words = [getattr(argument, "name", str(argument)) for argument in arguments]
        name = " ".join(words).replace(f" --week {week} --pipeline {PIPELINE}", "")
        results.show(f"ragmon {name}"[:62], seconds, "s", at_most=at_most)

    of_week = ("--week", week, "--pipeline", PIPELINE)
    sheet = folder / "sheet.csv"
    timed("sample", *of_week, at_most=2)
    timed("review", "export", *of_week, "-o", folder / "sheet.xlsx")
    timed("review", "export", *of_week, "-o", sheet)
    label_at_random(sheet)
    timed("review", "import", sheet)
    timed("report", *of_week, at_most=2)
    timed("report", *of_week, "--html", folder / "report.html", at_most=2)
    timed("baseline", "show", "--pipeline", PIPELINE)
    timed("golden", "export", "--pipeline", PIPELINE, "-o", folder / "golden.jsonl")
    timed("golden", "draw", "--pipeline", PIPELINE, "-o", folder / "drawn.jsonl")
    timed("golden", "check", folder / "golden.jsonl", "--pipeline", PIPELINE)
    for command in ("drift", "alerts", "status", "check"):
        timed(command)
    timed("sql", "SELECT count(*) FROM requests")
    timed("sql", LATEST)


def label_at_random(sheet: Path) -> None:
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    with sheet.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"relevant": int(n % 7 == 0)} for n, row in enumerate(rows))


def time_pages(
    daemon: Daemon, week: Week, records: int, results: Results, at_most_ms: int = 300
) -> None:
    def timed_ms(path: str, times: int) -> list[float]:
        taken = []
        for _ in range(times):
            time.sleep(0.2)
            started = time.perf_counter()
            daemon.http.get(path, follow_redirects=True).raise_for_status()
            taken.append((time.perf_counter() - started) * 1000)
        return taken

    results.show("GET /metrics", statistics.median(timed_ms("/metrics", 25)), "ms", at_most=50)
    for path in (
        "/",
        f"/?pipeline={PIPELINE}",
        f"/review?pipeline={PIPELINE}&week={week}",
        f"/reports/{week}?pipeline={PIPELINE}",
        f"/incidents?pipeline={PIPELINE}",
        f"/requests?pipeline={PIPELINE}",
        f"/requests?pipeline={PIPELINE}&q=nowhere",
        f"/requests?pipeline={PIPELINE}&q=12345678",
        f"/requests/{records // 3}",
        *(f"/{page}?pipeline={PIPELINE}" for page in ("documents", "compare", "gaps")),
    ):
        taken = timed_ms(path, 7)
        results.show(f"GET {path}", statistics.median(taken), "ms", at_most=at_most_ms)
        results.show("  the first time", taken[0], "ms")


def measure(folder: Path, records: int, results: Results) -> None:
    # Not last week, which the daemon samples by itself as it starts.
    week = Week.containing(datetime.now(UTC), UTC).shift(-2)
    started = time.perf_counter()
    daemon = Daemon(folder / "data")
    try:
        daemon.http.get("/readyz").raise_for_status()
        results.show("Daemon ready", time.perf_counter() - started, "s", at_most=2)
        with live_traffic(daemon.port, folder / "logs.jsonl", 1000, most_seconds=1200):
            daemon.http.get("/metrics")
            time.sleep(10)
            time_commands(folder, week, results)
            time_pages(daemon, week, records, results)
            backup = ragmon(folder / "data", "backup", folder / "backup.duckdb")
            results.show("ragmon backup", backup.seconds, "s", at_most=30)
        results.show(
            "Daemon's peak memory", memory_mib(daemon.process, "VmHWM"), "MiB", at_most=1024
        )
    finally:
        daemon.stop()


def fill_undated(ws: Workspace, folder: Path, records: int) -> None:
    """The worst case: all came from a file within the hour, so a resend could repeat any."""
    from benchmarks.cluster import history  # It imports this module.

    random = np.random.default_rng(0)
    for batch in history(folder, ws.settings, records):
        rows = batch.requests
        now = pa.repeat(pa.scalar(datetime.now(UTC), INSTANT), len(rows))
        places = pa.array(random.integers(0, 2**64, len(rows), np.uint64))
        undated = {"timed": pa.repeat(False, len(rows)), "place": places}
        columns = {name: rows[name] for name in rows.column_names}
        rows = pa.table(columns | undated | {"timestamp": now, "received_at": now})
        append(ws.db, replace(batch, requests=rows))


def time_undated(empty: Workspace, full: Workspace, folder: Path, results: Results) -> None:
    """In CPU, from raw records to the commit, with each batch going to both stores in turn."""
    logs = list(map(json.loads, (folder / "batch.jsonl").read_bytes().splitlines()))
    random, parser = np.random.default_rng(1), RecordParser(full.settings)

    def some_payloads(source: str, count: int, with_ids: bool) -> Payloads:
        numbers = random.integers(0, 2**64, count, np.uint64).tolist()
        lines = [
            json.dumps(log | {"timestamp": None, "request_id": f"{n:x}" if with_ids else None})
            for log, n in zip(logs, numbers, strict=False)
        ]
        place = numbers.__getitem__ if source != "http" else None
        times = [int(time.time() * 1000) - 1] * count if source == "kafka" else None
        return Payloads(source, list(map(str.encode, lines)), str, place, times)

    def seconds_to_store(ws: Workspace, payloads: Payloads, stored: int) -> float:
        started = time.process_time()
        counts = append(ws.db, build_batch(payloads, parser, datetime.now(UTC))).counts
        if counts.stored != stored:
            raise RuntimeError(f"{stored} should have been stored, and not {counts}")
        return time.process_time() - started

    for name, (source, count, with_ids) in UNDATED.items():
        taken = []
        for _ in range(7 if source == "file" else 21):
            payloads = some_payloads(source, count, with_ids)
            taken.append([seconds_to_store(ws, payloads, count) for ws in (empty, full)])
        ratio = statistics.median(first / second for first, second in taken)
        results.show(f"No timestamps, {name}: of an empty store's rate", ratio, "x", 0.8)
        results.show("  a batch sent again", seconds_to_store(full, payloads, 0) * 1000, "ms")


def add_late_feedback(ws: Workspace, records: int) -> None:
    """A thumb for one request in 50, and a score for one in 200."""
    said = [
        {"request_id": n, "feedback": "down", "answer_scores": None if n % 200 else {"good": 0}}
        for n in range(0, records, 50)
    ]
    payloads = Payloads("http", [json.dumps(one).encode() for one in said], str)
    append(ws.db, build_batch(payloads, RecordParser(ws.settings), datetime.now(UTC)))


def measure_quickly(folder: Path, records: int, results: Results) -> None:
    data = folder / "data"
    with open_workspace(Settings(data_dir=data)) as full:
        fill_undated(full, folder, records)
        with open_workspace(Settings(data_dir=folder / "empty")) as empty:
            time_undated(empty, full, folder, results)
        add_late_feedback(full, records)
    seconds, start_up = (
        statistics.median(ragmon(data, "sql", query).seconds for _ in range(5))
        for query in (LATEST, "SELECT 1")
    )
    results.show("ragmon sql, the latest requests with late feedback", seconds, "s", at_most=0.5)
    results.show("  ragmon sql with nothing to read", start_up, "s")
    backup = ragmon(data, "backup", folder / "backup.duckdb")
    results.show("ragmon backup", backup.seconds, "s", at_most=30)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=10_000_000)
    parser.add_argument("--pipelines", type=int, default=1)
    parser.add_argument("--results", type=int, default=10)
    parser.add_argument("--passage-words", type=int, default=0)
    parser.add_argument("--quick", action="store_true")
    options, results = parser.parse_args(), Results()
    shape = Shape(options.pipelines, options.results, options.passage_words)
    with tempfile.TemporaryDirectory() as folder:
        if options.quick:
            measure_quickly(Path(folder), options.records, results)
        else:
            fill(Path(folder), options.records, shape, results)
            measure(Path(folder), options.records, results)
    return results.status


if __name__ == "__main__":
    sys.exit(main())
