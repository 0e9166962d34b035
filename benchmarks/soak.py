"""Memory and file size over a long run with retention on. Needs faketime.

python -m benchmarks.soak [--minutes 20]

The daemon's clock is moved a day ahead every 8 seconds, so that its own jobs sample weeks and
delete what has expired.
"""

import argparse
import statistics
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from benchmarks.logs import ending_now, write_logs
from benchmarks.measuring import Results, memory_mib
from benchmarks.senders import live_traffic
from tests.support.clock import FakeClock
from tests.support.daemon import Daemon

SECONDS_A_DAY = 8
PER_SECOND = 1_000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=20)
    seconds = parser.parse_args().minutes * 60
    readings = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        logs = write_logs(folder / "logs.jsonl", range(50_000), *ending_now(1, timedelta(0)))
        clock = FakeClock(folder)
        daemon = Daemon(folder / "data", clock.daemon_command(), retention__days=21)
        try:
            with live_traffic(daemon.port, logs, PER_SECOND, seconds, clock.now):
                for _ in range(seconds // SECONDS_A_DAY):
                    time.sleep(SECONDS_A_DAY)
                    clock.shift(timedelta(days=1))
                    size = daemon.metric("ragmon_store_size_bytes") / 2**20
                    readings.append((memory_mib(daemon.process), size))
            stored = daemon.metric("ragmon_requests_total")
        finally:
            daemon.stop()
    results = Results()
    results.show("Requests stored", stored, "")
    quarter = len(readings) // 4
    for column, name in enumerate(["Memory", "Store size"]):
        means = [
            statistics.mean(reading[column] for reading in readings[n * quarter :][:quarter])
            for n in range(4)
        ]
        for number, mean in enumerate(means, 1):
            results.show(f"{name}, mean of quarter {number}", mean, "MiB")
        results.show("  last quarter against the third", means[3] / means[2], "x", at_most=1.1)
    return results.status


if __name__ == "__main__":
    sys.exit(main())
