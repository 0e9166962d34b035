"""What drift detection costs, beside the cost of storing the same requests.

    python -m benchmarks.drift_speed [--requests 1000000] [--pipelines 1] [--days 2]

The requests are one simulated day's, stored again and again under new ids and times.
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.drift_corpus import SimulatedCollection
from benchmarks.traffic import MONDAY, Traffic
from monitor.config.settings import Settings
from monitor.drift.operations import catch_up, list_incidents
from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.store.traffic.append import append
from monitor.workspace import Workspace, open_workspace

BATCH = 125_000


class Filler:
    def __init__(self, ws: Workspace, pipelines: int, spacing: timedelta) -> None:
        traffic = Traffic(SimulatedCollection(5_000, 2_000), per_day=BATCH, tenants=5)
        timed = {"embedding_model": "m", "retrieval_latency_ms": 20, "total_latency_ms": 900}
        lines = [json.dumps(record).encode() for record in traffic.records(1, **timed)]
        began = time.process_time()
        self.batch = build_batch(Payloads("file", lines, str), RecordParser(ws.settings), MONDAY)
        self.validation_seconds = (time.process_time() - began) / BATCH
        self.ws, self.spacing, self.stored = ws, spacing, 0
        self.names = pa.array([f"pipeline-{number}" for number in range(pipelines)])
        self.random = np.random.default_rng(0)

    def add(self, count: int) -> None:
        numbers = self.stored + np.arange(count)
        micros = MONDAY.timestamp() * 1e6 + numbers * (self.spacing / timedelta(microseconds=1))
        table = self.batch.requests.take(self.random.integers(BATCH, size=count))
        for name, values in {
            "position": np.arange(count),
            "request_id": numbers,
            "id_hash": numbers,
            "timestamp": micros.astype(np.int64),
            "pipeline": self.names.take(self.random.integers(len(self.names), size=count)),
        }.items():
            if name in table.column_names:
                place = table.column_names.index(name)
                table = table.set_column(place, name, pa.array(values).cast(table[name].type))
        append(self.ws.db, replace(self.batch, requests=table))
        self.stored += count


def cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--requests", type=int, default=1_000_000)
    parser.add_argument("--pipelines", type=int, default=1)
    parser.add_argument("--days", type=float, default=2)
    options = parser.parse_args()
    now = datetime.now(UTC)
    with tempfile.TemporaryDirectory() as data, open_workspace(Settings(data_dir=Path(data))) as ws:
        filler = Filler(ws, options.pipelines, timedelta(days=options.days) / options.requests)
        ingest = options.requests * filler.validation_seconds
        while left := options.requests - filler.stored:
            ingest += cpu_seconds(lambda left=left: filler.add(min(left, BATCH)))
        first = cpu_seconds(lambda: catch_up(ws, now))
        again = cpu_seconds(lambda: (catch_up(ws, now), list_incidents(ws)))
        filler.add(20 * options.pipelines)
        one_round = cpu_seconds(lambda: catch_up(ws, now))
        kept = ws.db.value("SELECT sum(octet_length(state)) FROM drift_checkpoints") or 0
        alerts = sum(incident.severity == "alert" for incident in list_incidents(ws))
    print(f"{options.requests:,} requests, {options.pipelines} pipelines, {options.days:g} days")
    print(
        f"first analysis   {first:.2f} s of CPU, {1e6 * first / options.requests:.2f} µs a request"
    )
    print(f"                 {first / ingest:.2f} of the CPU that validating and storing took")
    print(f"nothing new      {1e3 * again:.0f} ms")
    print(f"a daemon's round {1e3 * one_round:.0f} ms, with new requests in every pipeline")
    print(f"state kept       {kept / 2**20:.1f} MiB; false alerts: {alerts}")
    print(f"peak memory      {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
