"""What compaction, a backup and a check of every block cost, and how long they hold up a writer.

python -m benchmarks.compaction [--requests 10000000] [--data-dir KEEP]

Exits 1 if a request is lost.
"""

import argparse
import itertools
import os
import resource
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import patch

from benchmarks.measuring import Results
from benchmarks.retention import days_later, one_day
from monitor.config.settings import Settings
from monitor.limits import MIB
from monitor.store.engines.embedded import compaction
from monitor.store.traffic.append import append
from monitor.workspace import open_workspace

A_DAY = 100_000
DAYS = itertools.count(1000)


def count(ws):
    return ws.db.value("SELECT count(*) FROM request_log")


def beside_a_writer(ws, results, name, work):
    done, waits, before = threading.Event(), [], count(ws)

    def write():
        stored, small = 0, one_day(ws.settings, 100)
        while not done.wait(0.1):
            started = time.perf_counter()
            stored += append(ws.db, days_later(small, next(DAYS))).counts.stored
            waits.append(time.perf_counter() - started)
        return stored

    with ThreadPoolExecutor(1) as pool:
        writing, cpu = pool.submit(write), time.process_time()
        try:
            work()
        finally:
            done.set()
    results.show(f"{name}: CPU, with the writer's", time.process_time() - cpu, "s")
    results.show(f"{name}: the longest write", max(waits, default=0), "s")
    results.show(f"{name}: lost", abs(before + writing.result() - count(ws)), "requests", at_most=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000_000)
    parser.add_argument("--data-dir", type=Path, help="Keep the store here, for another run.")
    options, results = parser.parse_args(), Results()
    with (
        tempfile.TemporaryDirectory() as folder,
        open_workspace(Settings(data_dir=options.data_dir or folder)) as ws,
        Path(os.devnull).open("wb") as nowhere,
    ):
        if not count(ws):
            batch = one_day(ws.settings, A_DAY)
            for day in range(options.requests // A_DAY):
                append(ws.db, days_later(batch, day))
        results.show("The store", ws.db.size_bytes() / MIB, "MiB")
        beside_a_writer(ws, results, "Check", lambda: ws.db.verify(ws.stopping))
        beside_a_writer(ws, results, "Backup", lambda: ws.db.back_up(nowhere, ws.stopping))
        beside_a_writer(ws, results, "Compaction", ws.db.compact)
        with patch.object(compaction, "_ROOM_FOR_INGEST", 2**60):
            beside_a_writer(ws, results, "Compaction with no room", ws.db.compact)
    results.show("Peak memory", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, "MiB")
    return results.status


if __name__ == "__main__":
    sys.exit(main())
