"""How soon faults are caught without labels, and how often healthy traffic raises an alert.

    python -m benchmarks.drift [FOLDER...] [--seeds 20] [--per-day 200] [--long-tail]

Replays simulated traffic over BEIR-layout collections (by default those in RAGMON_TEST_DATA)
through ragmon and two baseline detectors. Every run but `healthy` and those named with --not-faults
is a fault. Exits with 1 if a target is missed.
"""

import argparse
import copy
import sys
import tempfile
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from statistics import fmean, median

from benchmarks.collection import Collection, public_collections
from benchmarks.drift_corpus import SimulatedCollection
from benchmarks.drift_detectors import (
    Product,
    daily_alarms,
    mean_top_falls,
    show_ablation,
    wasserstein,
)
from benchmarks.traffic import Traffic

HISTORY_DAYS, HEALTHY_WEEKS, TENANTS = 14, 3, 5
WITHIN, WITHIN_FOR_TENANT = 2_000, 10_000
RULES = {"mean top-1 down 5%": mean_top_falls, "Wasserstein 0.1 sd": wasserstein}


@dataclass
class Tally:
    delays: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    by_test: list[dict[str, int]] = field(default_factory=list)
    tenant_named: list[bool] = field(default_factory=list)
    healthy_alarmed: list[bool] = field(default_factory=list)
    growth_alarmed: list[bool] = field(default_factory=list)

    def figures(self) -> dict[str, float | None]:
        delays = [delay for of_fault in self.delays.values() for delay in of_fault]
        return {
            "caught": fmean(delay <= WITHIN for delay in delays),
            "median": median(delays),
            "healthy": fmean(self.healthy_alarmed),
            "growth": fmean(self.growth_alarmed) if self.growth_alarmed else None,
            "tenant": fmean(self.tenant_named) if self.tenant_named else None,
        }


TARGETS = {
    "caught": lambda share: share >= 0.95,
    "median": lambda requests: requests < 500,
    "healthy": lambda share: share <= 0.02,
    "growth": lambda share: share <= 0.05,
    "tenant": lambda share: share >= 0.9,
}


class Trial:
    """Two weeks of history, and what each detector makes of the different futures it could have."""

    def __init__(self, scratch: Path, traffic: Traffic, run: str) -> None:
        self.traffic = traffic
        self.history = list(traffic.records(HISTORY_DAYS, run))
        self.product = Product(scratch, self.history)
        self.delays: dict[str, int] = {}  # of each of ragmon's tests, in the last future

    def future(self, requests: int, run: str, **options: int) -> tuple[dict[str, list[int]], list]:
        """For each detector, after how many requests it alerts; and ragmon's incidents."""
        traffic = copy.deepcopy(
            self.traffic, {id(self.traffic.collection): self.traffic.collection}
        )
        records = list(traffic.records(requests / traffic.per_day, run, **options))
        incidents, self.delays = self.product.after(records)
        times = [record["timestamp"] for record in records]
        alarms = {"ragmon": [bisect_right(times, one.detected_at.isoformat()) for one in incidents]}
        for name, rule in RULES.items():
            alarms[name] = daily_alarms(rule, self.history, records, traffic.per_day)
        return alarms, incidents


def measure(
    collection: Collection, verbatim: float, options: argparse.Namespace
) -> dict[str, Tally]:
    tallies: dict[str, Tally] = defaultdict(Tally)
    faults = [run for run in collection.run_names if run not in ("healthy", *options.not_faults)]
    week = 7 * options.per_day
    model = {"per_day": options.per_day, "verbatim": verbatim, "reorder": options.reorder}
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(options.seeds):
            traffic = Traffic(
                collection, seed=seed, tenants=TENANTS, rhythm=options.rhythm, **model
            )
            trial = Trial(Path(scratch), traffic, "healthy")
            for name, alarms in trial.future(HEALTHY_WEEKS * week, "healthy")[0].items():
                weeks = {min((alarm - 1) // week, HEALTHY_WEEKS - 1) for alarm in alarms}
                tallies[name].healthy_alarmed += [one in weeks for one in range(HEALTHY_WEEKS)]
            # Nor may it cry wolf while it learns.
            tallies["ragmon"].healthy_alarmed.append(bool(trial.product.while_learning))
            for fault in faults:
                for name, alarms in trial.future(WITHIN, fault)[0].items():
                    tallies[name].delays[fault].append(min(alarms, default=inf))
                tallies["ragmon"].by_test.append(trial.delays)
                incidents = trial.future(WITHIN_FOR_TENANT, fault, only_tenant=0)[1]
                named = [one.segment for one in incidents] == ["tenant=tenant-0"]
                tallies["ragmon"].tenant_named.append(named)
            if "lost10" in faults:
                traffic = Traffic(collection, seed=seed, rhythm=options.rhythm, **model)
                grown = Trial(Path(scratch), traffic, "lost10").future(week, "healthy")[0]
                for name, alarms in grown.items():
                    tallies[name].growth_alarmed.append(bool(alarms))
    return tallies


def show(heading: str, tallies: dict[str, Tally]) -> None:
    print(f"\n{heading}")
    columns = ["Caught", "Median", "Healthy", "Growth", "Tenant"]
    print(f"{'':20}" + "".join(f"{column:>9}" for column in columns))
    for name, tally in tallies.items():
        cells = [
            "-" if value in (None, inf) else f"{value:,.0f}" if key == "median" else f"{value:.1%}"
            for key, value in tally.figures().items()
        ]
        print(f"{name:20}" + "".join(f"{cell:>9}" for cell in cells))
    delays = tallies["ragmon"].delays
    medians = ", ".join(f"{fault} {median(delays[fault]):,.0f}" for fault in delays)
    print(f"ragmon's median by fault: {medians}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--per-day", type=int, default=2_000)
    parser.add_argument("--verbatim", type=float, nargs="+", default=[0.3, 0])
    parser.add_argument("--not-faults", nargs="*", default=["bm25"], metavar="RUN")
    parser.add_argument(
        "--rhythm", action="store_true", help="busy days, quiet nights and weekends"
    )
    parser.add_argument("--reorder", action="store_true", help="rewording changes the ranking too")
    parser.add_argument("--long-tail", action="store_true", help="100,000 simulated passages")
    options = parser.parse_args()
    collections = list(map(Collection, options.folders)) or public_collections()
    if options.long_tail:
        collections = [SimulatedCollection(passages=100_000, questions=50_000)]
    if not collections:
        parser.error("name a collection's folder, or set RAGMON_TEST_DATA")
    missed, by_test = [], []
    for collection in collections:
        for verbatim in options.verbatim:
            heading = f"{collection.name}, {verbatim:.0%} verbatim, {options.per_day:,} a day"
            tallies = measure(collection, verbatim, options)
            show(heading, tallies)
            by_test += tallies["ragmon"].by_test
            missed += [
                f"{heading}: {key} is {value:g}"
                for key, value in tallies["ragmon"].figures().items()
                if value is not None and not TARGETS[key](value)
            ]
    print()
    show_ablation(by_test, WITHIN)
    print("\n" + ("\n".join(f"Missed. {miss}" for miss in missed) or "Every target is met."))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
