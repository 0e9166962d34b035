"""How soon faults are caught on real questions that are asked once, and what each signal adds.

    python -m benchmarks.drift_questions [FOLDER...] [--seeds 10] [--logged scores texts]

Simulated users put a collection's questions to dense and BM25 retrieval, 500 a day, with five
results logged. After 14 days comes a fault, a harmless change or a healthy week. The records go
through validation, the store and the detector, with default settings. Exits with 1 if a target is
missed.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import inf
from pathlib import Path
from statistics import fmean, median

from benchmarks.drift_detectors import Product, show_ablation
from benchmarks.drift_indexes import FAULTS, Index
from benchmarks.drift_users import HARMLESS, PER_DAY, Users

HISTORY, WITHIN, WEEK = 14 * PER_DAY, 2_000, 7 * PER_DAY


@dataclass(frozen=True)
class Trial:
    index: str
    repeats: float
    change: str
    delays: dict[str, int]  # the requests until each test that alerted did so
    cost: float | None = None  # of a fault: the share of the hit rate at 5 that it takes


def trials(users: Users, logged: str, scratch: Path) -> Iterator[Trial]:
    index, fields = users.index, {"scores": logged != "texts", "texts": logged != "scores"}

    def trial(ragmon: Product, change: str, requests: int, cost: float | None = None) -> Trial:
        _, delays = ragmon.after(list(users.records(users.after(change, requests), **fields)))
        return Trial(index.name, users.repeats, change, delays, cost)

    ragmon = Product(scratch, list(users.records(users.before(), **fields)))
    # The two weeks of learning count as one more healthy week.
    yield Trial(
        index.name, users.repeats, "healthy", {one.signal: 0 for one in ragmon.while_learning}
    )
    yield trial(ragmon, "healthy", WEEK)
    healthy = index.hit_rate(index.run("healthy"))
    for fault in FAULTS[index.retriever]:
        cost = 1 - index.hit_rate(index.run(fault, users.seed)) / healthy
        # Without scores, the target is for the faults that cost a tenth.
        if fields["scores"] or cost >= 0.1:
            yield trial(ragmon, fault, WITHIN, cost)
    for change in HARMLESS[1:]:
        if change != "rank_fusion" or index.retriever == "dense":
            yield trial(ragmon, change, WEEK if change == "daily_new_ids" else WITHIN)
    smaller = Product(scratch, list(users.records(users.before("growth"), **fields)))
    yield trial(smaller, "growth", WITHIN)


def figures(found: list[Trial]) -> tuple[list[float], list[bool], list[bool]]:
    return (
        [min(one.delays.values(), default=inf) for one in found if one.cost is not None],
        [bool(one.delays) for one in found if one.change == "healthy"],
        [bool(one.delays) for one in found if one.change in HARMLESS],
    )


def line(name: str, found: list[Trial]) -> str:
    delays, *alarms = figures(found)
    caught = f"{sum(delay <= WITHIN for delay in delays)} of {len(delays)}"
    cells = [caught, f"{median(delays or [inf]):,.0f}", *(f"{sum(a)} of {len(a)}" for a in alarms)]
    return f"{name:32}" + "".join(f"{cell:>13}" for cell in cells)


def show(found: list[Trial]) -> None:
    print(f"{'':32}" + "".join(f"{c:>13}" for c in ("Caught", "Median", "Healthy", "Harmless")))
    for key in ("index", "repeats", "change"):
        for value in dict.fromkeys(getattr(one, key) for one in found):
            name = f"{value:.0%} repeated" if key == "repeats" else value
            print(line(name, [one for one in found if getattr(one, key) == value]))
    print(line("All", found))
    show_ablation([one.delays for one in found if one.cost is not None], WITHIN)
    for one in found:
        if one.cost is None and one.delays:
            print(f"False alert: {one.index}, {one.change}: {one.delays}")


def meets_targets(found: list[Trial], logged: str) -> bool:
    delays, healthy, harmless = figures(found)
    caught = fmean(delay <= WITHIN for delay in delays)
    quick = caught >= 0.9 if logged == "texts" else caught >= 0.95 and median(delays) < 250
    return quick and fmean(healthy) <= 0.01 and fmean(harmless) <= 0.03


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100, help="those under 100 were tuned on")
    parser.add_argument("--logged", nargs="+", choices=["scores", "texts", "both"])
    parser.add_argument("--cache", type=Path, help="a folder to keep rankings in")
    options = parser.parse_args()
    data = Path(os.environ.get("RAGMON_TEST_DATA", "."))
    folders = options.folders or [data / "squad_sentences", data / "banking77"]
    if not all(folder.is_dir() for folder in folders):
        parser.error("name the collections' folders, or set RAGMON_TEST_DATA")
    indexes = [
        Index(folder, retriever, options.cache)
        for folder, retriever in product(folders, FAULTS)
        if retriever == "bm25" or (folder / "vectors.npz").exists()
    ]
    met = True
    for logged in options.logged or ["scores", "texts"]:
        found: list[Trial] = []
        runs = product(range(options.seeds), indexes, (0, 0.1))
        for seed, (_, index, repeats) in enumerate(runs, options.first_seed):
            with tempfile.TemporaryDirectory() as scratch:
                found += trials(Users(index, seed, repeats, HISTORY), logged, Path(scratch))
            print(line(f"after seed {seed}", found), file=sys.stderr, flush=True)
        print(f"\nWith {logged} logged")
        show(found)
        met &= meets_targets(found, logged)
    print("\nEvery target is met." if met else "\nA target is missed.")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
