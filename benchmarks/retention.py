"""Whether the file and the memory level off under retention.

python -m benchmarks.retention [--per-day 40000] [--days 84] [--archive]

Exits 1 if either is still growing in the last quarter of the run.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow.compute as pc

from benchmarks.measuring import Results
from monitor.config.operate import FEWEST_DAYS
from monitor.config.settings import Settings
from monitor.demo.traffic import PIPELINE, Traffic
from monitor.drift.operations import catch_up
from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.limits import MIB
from monitor.operate.retention import Pruned, cutoff, steps
from monitor.review.sampling import draw_sample, last_week
from monitor.store.traffic.append import append
from monitor.workspace import open_workspace

START = datetime(2026, 1, 5, tzinfo=UTC)
DAY = timedelta(days=1)
MOST_GROWTH = 1.15


def one_day(settings, requests):
    traffic = Traffic()
    records = (traffic.request(START + DAY * n / requests) for n in range(requests))
    payloads = Payloads("http", [json.dumps(record).encode() for record in records], str)
    return build_batch(payloads, RecordParser(settings), START + DAY)


def days_later(batch, days):
    column = batch.requests.schema.get_field_index("timestamp")
    times = pc.add(batch.requests["timestamp"], days * DAY)
    return replace(batch, requests=batch.requests.set_column(column, "timestamp", times))


def step_seconds(ws, now):
    started = time.process_time()
    for _ in steps(ws, now, Pruned(cutoff(ws, now))):
        yield time.process_time() - started
        started = time.process_time()
    yield time.process_time() - started


def run(ws, per_day, days):
    """The largest file size and memory of each week, in MiB."""
    batch, weeks, sizes, longest_step = one_day(ws.settings, per_day), [], [], 0
    print("week  stored requests  file MiB  peak memory MiB  longest step, CPU s")
    for day in range(days):
        now = START + (day + 1) * DAY
        append(ws.db, days_later(batch, day))
        catch_up(ws, now)
        draw_sample(ws, PIPELINE, last_week(ws, now), now)
        longest_step = max(longest_step, *step_seconds(ws, now))
        sizes.append(ws.db.size_bytes() / MIB)
        if len(sizes) == 7:
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            stored = ws.db.value("SELECT count(*) FROM requests")
            weeks.append((max(sizes), memory))
            figures = f"{max(sizes):9.0f} {memory:16.0f} {longest_step:20.2f}"
            print(f"{len(weeks):4} {stored:16,} {figures}")
            sizes, longest_step = [], 0
    return weeks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--per-day", type=int, default=40_000)
    parser.add_argument("--days", type=int, default=84)
    parser.add_argument("--archive", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder, "archive") if options.archive else None
        retention = {"days": FEWEST_DAYS, "archive_dir": archive}
        with open_workspace(Settings(data_dir=Path(folder, "data"), retention=retention)) as ws:
            weeks = run(ws, options.per_day, options.days)
    results, earlier = Results(), weeks[: len(weeks) * 3 // 4]
    for column, name in enumerate(("file", "memory")):
        growth = weeks[-1][column] / max(week[column] for week in earlier)
        results.show(
            f"Growth of the {name} in the last quarter", growth, "times", at_most=MOST_GROWTH
        )
    return results.status


if __name__ == "__main__":
    sys.exit(main())
