"""Kills at random moments of each kind of write, and a count of what is there afterwards.

python -m benchmarks.crashes [--kills 200]
"""

import argparse
import math
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import Results
from monitor.store.migrate import latest_version
from tests.support import crashes
from tests.support.kafka import Broker
from tests.support.kills import kill_during_kafka_ingest
from tests.support.slack import SlackStandIn

KINDS = 6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="shared among the kinds")
    kills, results = math.ceil(parser.parse_args().kills / KINDS), Results()
    results.show("Kills of each kind", kills, "")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Broker(folder) as broker:
            tallies = {"Kafka": kill_during_kafka_ingest(broker, folder / "kafka", kills)}
        tallies["HTTP"] = crashes.kill_during_http_ingest(folder / "http", kills)
        tallies["OTLP"] = crashes.kill_during_http_ingest(folder / "otlp", kills, otlp=True)
        for source, tally in tallies.items():
            results.show(f"{source}: sent", tally.sent, "records")
            wrong = tally.lost + tally.doubled + tally.miscounted
            results.show("  lost, stored twice or miscounted", wrong, "records", at_most=0)

        with SlackStandIn() as slack:
            got = list(crashes.kill_during_alert_delivery(folder / "alerts", slack, kills).values())
        results.show("Alerts: queued", len(got), "messages")
        results.show("  repeated", sum(times > 1 for times in got), "messages")
        results.show("  lost", got.count(0), "messages", at_most=0)

        left = crashes.kill_during_label_import(folder / "labels", kills)
        whole, none = left.pop(crashes.QUEUE_SIZE, 0), left.pop(0, 0)
        results.show("Label import: applied whole", whole, "times")
        results.show("  not applied", none, "times")
        results.show("  applied in part", left.total(), "times", at_most=0)

        opened = crashes.kill_during_migration(folder, kills)[latest_version()]
        results.show("Migration: opened afterwards", opened, "times", at_least=kills)
    return results.status


if __name__ == "__main__":
    sys.exit(main())
