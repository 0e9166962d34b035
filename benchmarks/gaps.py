"""How many left-out subjects lead the first ten gaps, and how long a large week takes.

    python -m benchmarks.gaps [--seeds 10] [--records 1000000]

The questions and passages are real; the week, its thumbs and what is left out are simulated. The
method was chosen on seeds under 1,000. Exits with 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
import time
from datetime import UTC, timedelta
from itertools import count
from pathlib import Path
from statistics import fmean

from benchmarks.gap_weeks import SimulatedWeek, Subjects
from benchmarks.logs import Shape, write_logs
from benchmarks.measuring import Results, ragmon
from monitor.config.settings import Settings
from monitor.insights.gaps.analysis import find_gaps
from monitor.insights.gaps.results import GapGroup
from monitor.insights.gaps.sampling import read_week, week_context
from monitor.workspace import Workspace, open_workspace
from tests.support.daemon import Daemon
from tests.support.review import WEEK
from tests.support.workspace import store

FIRST_SEED = 1_000
LOGGED = [("scores", "texts", "thumbs"), ("scores", "thumbs"), ("scores", "texts"), ("scores",)]
_pipelines = count()


def gaps_of(ws: Workspace, week: SimulatedWeek) -> list[GapGroup]:
    name = f"p{next(_pipelines)}"
    store(ws, [record | {"pipeline": name} for record in week.records])
    return find_gaps(read_week(ws, week_context(ws, name, WEEK))).gaps


def accuracy(ws: Workspace, data: Path, every_seed: range, results: Results) -> None:
    def found(subjects: Subjects, seeds: range, **options: object) -> float:
        weeks = (subjects.week(seed, **options) for seed in seeds)
        return fmean(week.found(gap.examples for gap in gaps_of(ws, week)) for week in weeks)

    # The last two vary little from seed to seed.
    for subjects, seeds, target in [
        (Subjects(data / "banking77"), every_seed, 3),
        (Subjects(data / "banking77", distinct=True), every_seed[:4], 4),
        (Subjects(data / "squad_sentences"), every_seed[:4], 4),
    ]:
        print(subjects.name)
        for logged in LOGGED:
            least = target if "thumbs" in logged else None
            results.show(
                f"  {', '.join(logged)}", found(subjects, seeds, logged=logged), "of 5", least
            )
        results.show("  BM25, with all three", found(subjects, seeds, retriever="bm25"), "of 5")
        healthy = [gaps_of(ws, subjects.week(seed, left_out=0)) for seed in seeds]
        for name, value in {
            "confirmed gaps": lambda gap: gap.confirmed,
            "possible gaps": lambda gap: not gap.confirmed,
            "requests said to fail": lambda gap: gap.failing,
        }.items():
            results.show(
                f"  nothing left out: {name}", fmean(sum(map(value, g)) for g in healthy), ""
            )


def speed(folder: Path, records: int, results: Results) -> None:
    gap, shape = timedelta(days=7) / records, Shape(rated=0.1)
    logs = write_logs(folder / "logs.jsonl", range(records), WEEK.start(UTC), gap, shape)
    loaded = ragmon(folder / "data", "ingest", logs).seconds
    ran = ragmon(folder / "data", "gaps", "--week", WEEK)
    results.show(f"ragmon gaps, {records:,} requests", ran.seconds, "s", at_most=10)
    results.show("  of the time to ingest them", ran.seconds / loaded, "x")
    daemon = Daemon(folder / "data")
    try:
        for name in ("The page", "  opened again"):
            started = time.perf_counter()
            daemon.http.get(f"/gaps?week={WEEK}", timeout=120).raise_for_status()
            results.show(name, time.perf_counter() - started, "s")
    finally:
        daemon.stop()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--records", type=int, default=1_000_000)
    options, results, data = parser.parse_args(), Results(), os.environ.get("RAGMON_TEST_DATA")
    with tempfile.TemporaryDirectory() as scratch:
        if options.seeds and not data:
            sys.exit("Set RAGMON_TEST_DATA to the public collections, or give --seeds 0.")
        if options.seeds:
            with open_workspace(Settings(data_dir=Path(scratch, "weeks"))) as ws:
                accuracy(ws, Path(data), range(FIRST_SEED, FIRST_SEED + options.seeds), results)
        if options.records:
            speed(Path(scratch), options.records, results)
    return results.status


if __name__ == "__main__":
    sys.exit(main())
