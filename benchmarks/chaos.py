"""Three replicas under simulated load go through kills, freezes, rebalances and outages.

python -m benchmarks.chaos [--kills 50]
"""

import argparse
import os
import sys
import tempfile
from dataclasses import fields
from pathlib import Path
from statistics import median

from benchmarks.measuring import Results
from tests.support.chaos import Findings, Outcome, run_chaos
from tests.support.kafka import Broker
from tests.support.object_store import ObjectStore
from tests.support.postgres import running_postgres

MOST_SECONDS = 15


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=1, help="of each other fault")
    parser.add_argument("--burst", type=int, default=150, help="Kafka records every 0.8 s")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        replicas = options.pop("keep") or folder / "replicas"
        replicas.mkdir()
        with (
            Broker(folder / "kafka") as broker,
            running_postgres(durable=True) as postgres,
            ObjectStore(folder / "s3") as object_store,
        ):
            for variable in [name for name in os.environ if name.startswith("AWS_")]:
                del os.environ[variable]
            os.environ.update(object_store.environment)
            return show(run_chaos(broker, postgres, object_store, replicas, **options))


def show(outcome: Outcome) -> int:
    results = Results()
    results.show("Acknowledged", outcome.acknowledged, "records")
    for field in fields(Findings):
        found, name = getattr(outcome.findings, field.name), field.name.replace("_", " ")
        results.show(
            f"{name.capitalize()}: {found}, which is off by",
            abs(found - field.default),
            "",
            None,
            0,
        )
    results.show("Messages", outcome.messages, "")
    results.show("  delivered more than once", outcome.repeated_messages, "")
    results.show("Tracebacks in the replicas' logs", outcome.tracebacks, "", at_most=0)
    for (fault, work), seconds in sorted(outcome.seconds.items()):
        results.show(f"{fault}: {work}, median of {len(seconds)}", median(seconds), "s")
        results.show("  at worst", max(seconds), "s", at_most=MOST_SECONDS)
    return results.status


if __name__ == "__main__":
    sys.exit(main())
