"""What `forget` costs on a large store, and what it costs ingest afterwards.

python -m benchmarks.erasure [--records 1000000]
"""

import argparse
import json
import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow.compute as pc

from benchmarks.measuring import Results
from monitor.config.settings import Settings
from monitor.demo.traffic import Traffic
from monitor.erasure.forgetting import forget
from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.store.traffic.append import append
from monitor.workspace import open_workspace

START = datetime(2026, 1, 5, tzinfo=UTC)
DAY = timedelta(days=1)
A_DAY, USERS = 20_000, 5_000


def one_day(settings):
    traffic = Traffic()
    records = (
        traffic.request(START + DAY * n / A_DAY) | {"user_id": f"user-{n % USERS}"}
        for n in range(A_DAY)
    )
    payloads = Payloads("http", [json.dumps(record).encode() for record in records], str)
    return build_batch(payloads, RecordParser(settings), START + DAY)


def store_days(ws, batch, days):
    """Returns the CPU seconds that it took."""
    started, column = time.process_time(), batch.requests.schema.get_field_index("timestamp")
    for day in days:
        times = pc.add(batch.requests["timestamp"], day * DAY)
        append(
            ws.db, replace(batch, requests=batch.requests.set_column(column, "timestamp", times))
        )
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    days, results = parser.parse_args().records // A_DAY, Results()
    with (
        tempfile.TemporaryDirectory() as folder,
        open_workspace(Settings(data_dir=Path(folder))) as ws,
    ):
        batch, now = one_day(ws.settings), START + days * DAY
        stored = days * A_DAY
        results.show("Storing, before", stored / store_days(ws, batch, range(days)), "a CPU s")
        for name, subject, confirmed in (
            ("Looking for a user", {"user": ["user-7"]}, False),
            ("Looking for a document", {"source": ["a document.pdf"]}, False),
            ("Erasing a user", {"user": ["user-7"]}, True),
        ):
            started = time.process_time()
            found = forget(ws, subject, "benchmark", now, confirmed=confirmed).requests
            results.show(f"{name}: {found:,} of {stored:,}", time.process_time() - started, "CPU s")
        for name, first in (("later requests", days + 1), ("requests dated before it", -days)):
            seconds = store_days(ws, batch, range(first, first + days // 2))
            results.show(f"Storing {name}", days // 2 * A_DAY / seconds, "a CPU s")
    return results.status


if __name__ == "__main__":
    sys.exit(main())
