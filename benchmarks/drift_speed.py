"""What `ragmon drift` takes: the first time, with little new, and on many small pipelines.

    python -m benchmarks.drift_speed [--requests 10000000] [--pipelines 50] [--days 56]

The requests are drawn at random from 125,000 simulated ones, and stored under new ids and times.
"""

import argparse
import resource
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
from benchmarks.measuring import Results, ragmon
from benchmarks.senders import live_traffic
from monitor.config.settings import Settings
from monitor.drift.operations import catch_up, list_incidents
from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.replay.known_answers import watch_known_answers
from monitor.store.state import jobs
from monitor.store.traffic.append import append
from monitor.workspace import open_workspace
from tests.support.daemon import Daemon

BATCH = 125_000


def examples(folder: Path, count: int, pipelines: int = 1) -> Path:
    timing = ending_now(count, timedelta(hours=1))
    return write_logs(folder / "examples.jsonl", range(count), *timing, Shape(pipelines))


def fill(data: Path, requests: int, pipelines: int, span: timedelta) -> None:
    """Parses one batch only, since parsing is not what is measured."""
    settings, random = Settings(data_dir=data), np.random.default_rng(0)
    lines = examples(data.parent, min(requests, BATCH)).read_bytes().splitlines()
    batch = build_batch(Payloads("file", lines, str), RecordParser(settings), datetime.now(UTC))
    names = pa.array([f"pipeline-{number}" for number in range(pipelines)])
    first, gap = ending_now(requests, span)
    with open_workspace(settings) as ws:
        for start in range(0, requests, BATCH):
            numbers = np.arange(start, min(start + BATCH, requests))
            micros = first.timestamp() * 1e6 + numbers * (gap / timedelta(microseconds=1))
            table = batch.requests.take(random.integers(len(lines), size=len(numbers)))
            for name, values in {
                "position": numbers - start,
                "request_id": numbers,
                "id_hash": numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15),
                "timestamp": micros.astype(np.int64),
                "pipeline": names.take(random.permutation(numbers) % pipelines),
            }.items():
                if name in table.column_names:
                    place = table.column_names.index(name)
                    table = table.set_column(place, name, pa.array(values).cast(table[name].type))
            append(ws.db, replace(batch, requests=table))


def children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def measure_small_pipelines(data: Path, results: Results) -> None:
    fill(data, 6_000, 1_000, timedelta(days=1))
    began = children_cpu()
    ragmon(data, "drift")
    cpu = children_cpu() - began
    results.show("ragmon drift, 6,000 requests in 1,000 pipelines", cpu, "s of CPU", at_most=1)


def measure_first(data: Path, requests: int, results: Results) -> None:
    began, first = children_cpu(), ragmon(data, "drift")
    results.show("ragmon drift, the first time", first.seconds, "s", at_most=15)
    results.show("  CPU for a stored request", 1e6 * (children_cpu() - began) / requests, "µs")
    results.show("  peak memory", first.peak_mib + first.children_peak_mib, "MiB", at_most=1024)
    results.show("    in its worker processes", first.children_peak_mib, "MiB")
    with open_workspace(Settings(data_dir=data)) as ws:
        began = time.process_time()
        catch_up(ws, datetime.now(UTC))
        watch_known_answers(ws)
        alerts = sum(incident.severity == "alert" for incident in list_incidents(ws))
        results.show("  again, with nothing new", 1e3 * (time.process_time() - began), "ms of CPU")
        results.show("  false alerts", alerts, "")


def measure_under_load(data: Path, pipelines: int, results: Results) -> None:
    # As where a daemon has been running: a new one would draw every pipeline's weekly sample.
    with open_workspace(Settings(data_dir=data)) as ws:
        now = datetime.now(UTC)
        jobs.record(ws.db, jobs.JobRun("weekly_sample", now, now, None))
    daemon = Daemon(data)
    try:
        for busy in sorted({1, pipelines}):
            with live_traffic(daemon.port, examples(data.parent, 50_000, busy), 1000, 300):
                time.sleep(5)
                seconds = statistics.median(ragmon(data, "drift").seconds for _ in range(3))
            name = f"ragmon drift, while {busy} of them get 1,000 requests a second"
            results.show(name, seconds, "s", at_most=1)
    finally:
        daemon.stop()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--requests", type=int, default=10_000_000)
    parser.add_argument("--pipelines", type=int, default=50)
    parser.add_argument("--days", type=float, default=56)
    options, results = parser.parse_args(), Results()
    with tempfile.TemporaryDirectory() as folder:
        measure_small_pipelines(Path(folder, "small"), results)
        print(
            f"{options.requests:,} requests, {options.pipelines} pipelines, {options.days:g} days"
        )
        data = Path(folder, "data")
        fill(data, options.requests, options.pipelines, timedelta(days=options.days))
        measure_first(data, options.requests, results)
        measure_under_load(data, options.pipelines, results)
    return results.status


if __name__ == "__main__":
    sys.exit(main())
