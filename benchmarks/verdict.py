"""How often the weekly verdict is right, over simulated weeks of a labelled collection.

    python -m benchmarks.verdict [--histories N] [--first-seed N] [COLLECTION_FOLDER ...]

Each history starts with no baseline. Its weeks come from the traffic model, are sampled and judged
by the product's code, and are labelled by a simulated reviewer who follows the collection's qrels
and takes every top-up. Drift detection is not run: a coin says whether a week has an incident.
"""

import argparse
import copy
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.collection import Collection, public_collections
from benchmarks.traffic import REWORDING_SIGMA, Arrivals, Traffic
from monitor.quality.intervals import estimate_sums
from monitor.quality.ranking import rank_lists
from monitor.quality.sampling import POOL_FACTOR, spread_sample
from monitor.quality.tally import Recalls, WeekLabels
from monitor.quality.verdict import Rule, Verdict
from monitor.quality.weekly_verdict import WeekReferee
from monitor.weeks import Week

SAMPLE_SIZE = 50
HEALTHY_WEEKS = 20
FAULTS_BEGIN_AFTER = (4, 8)
FAULTS = ("lost10", "lost20", "dims64")
# Faults in which the reviewer finds no document for this share of the questions that had one.
GONE = {"gone20": 0.2, "gone50": 0.5}
# The rule's constants were chosen on seeds below this.
FIRST_SEED = 10_000


@dataclass(frozen=True)
class Scenario:
    caught: float = 0.95
    """The chance that a fault has an incident, for as long as it lasts."""
    false_alerts: float = 0.01
    """The chance that a healthy week has one."""
    unanswerable: float = 0
    """The share of the questions that never had an answer."""
    rule: Rule = field(default_factory=Rule)


SCENARIOS = {
    "default": Scenario(),
    "10% unans.": Scenario(unanswerable=0.1),
    "30% unans.": Scenario(unanswerable=0.3),
    "poor drift": Scenario(caught=0.7, false_alerts=0.05),
    "no drift": Scenario(caught=0, false_alerts=0),
    "threshold": Scenario(rule=Rule(needs_evidence=False)),
}


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    labels: int
    covered: bool


class Run:
    """Each query's recall@5, top score and fifth score under one retriever."""

    def __init__(self, collection: Collection, name: str) -> None:
        rankings = [collection.run(name)[query_id] for query_id in collection.queries]
        relevant = [collection.qrels.get(query_id, {}) for query_id in collection.queries]
        self.recall = rank_lists([r.doc_ids for r in rankings], relevant).values("recall@5")
        self.score = np.array([r.scores[0] if r.scores else 0 for r in rankings])
        self.fifth = np.array([r.scores[:5][-1] if r.scores else 0 for r in rankings])


@dataclass
class SampledWeek:
    """One week's traffic under one retriever. Every scenario reviews the same draws."""

    week: Week
    run: Run
    asked: Arrivals
    random: Random

    @cached_property
    def batches(self) -> list[np.ndarray]:
        """The queries of the sample and of its top-up."""
        queries = self.asked.query
        numbers = np.random.default_rng(self.random.getrandbits(32))
        left, batches = np.ones(len(queries), bool), []
        for _batch in ("sample", "top-up"):
            pool = numbers.choice(np.flatnonzero(left), POOL_FACTOR * SAMPLE_SIZE, replace=False)
            noise = self.asked.reworded[pool] * numbers.normal(0, REWORDING_SIGMA, len(pool))
            tops, fifths = self.run.score[queries[pool]], self.run.fifth[queries[pool]]
            drawn = pool[spread_sample(tops + noise, fifths + noise, SAMPLE_SIZE, self.random)]
            left[drawn] = False
            batches.append(queries[drawn])
        return batches

    @cached_property
    def times_asked(self) -> np.ndarray:
        return np.bincount(self.asked.query, minlength=len(self.run.recall))

    def review(self, referee: WeekReferee, unanswerable: np.ndarray, incident: bool) -> Outcome:
        answerable = ~unanswerable & ~np.isnan(self.run.recall)
        labels = WeekLabels()
        for queries in self.batches:
            recalls = self.run.recall[queries[answerable[queries]]]
            labels += WeekLabels(Recalls.of(recalls.tolist()), len(queries))
            verdict = referee.judge(self.week, labels, incident=incident).verdict
            if verdict != "possible_drop":
                break
        referee.record(self.week, labels, verdict, incident=incident)
        estimate = estimate_sums(*vars(labels.recalls).values())
        truth = np.average(self.run.recall[answerable], weights=self.times_asked[answerable])
        covered = estimate is not None and estimate.low <= truth <= estimate.high
        return Outcome(verdict, labels.reviewed, covered)


class History:
    """Healthy weeks, and the faults that could have taken the place of some."""

    def __init__(self, collection: Collection, runs: dict[str, Run], seed: int) -> None:
        traffic, random = Traffic(collection, seed=seed), Random(seed)
        first = Week(traffic.start.date())
        asked = [traffic.arrivals(7) for _ in range(HEALTHY_WEEKS)]
        self.weeks = {
            name: [SampledWeek(first.shift(n), run, own, random) for n, own in enumerate(asked)]
            for name, run in runs.items()
        }
        self.seed, self.queries = seed, len(collection.queries)

    def play(self, scenario: Scenario, seen: dict[str, list[float]]) -> None:
        coins, referee = np.random.default_rng([self.seed, 2]), WeekReferee()
        referee.follow(scenario.rule)
        never = coins.random(self.queries) < scenario.unanswerable
        for n, week in enumerate(self.weeks["healthy"]):
            if n in FAULTS_BEGIN_AFTER:
                for fault in [name for name in self.weeks if name != "healthy"]:
                    gone = never | (coins.random(self.queries) < GONE.get(fault, 0))
                    caught, false_alert = coins.random(2) < (scenario.caught, scenario.false_alerts)
                    branch, weeks = copy.deepcopy(referee), self.weeks[fault]
                    first = weeks[n].review(branch, gone, caught).verdict
                    after = self.weeks["healthy"][n + 1].review(
                        copy.deepcopy(branch), never, false_alert
                    )
                    second = weeks[n + 1].review(branch, gone, caught).verdict
                    name = f"{fault} after {n} weeks, confirmed within"
                    seen[f"{name} 1"].append(first == "drop")
                    seen[f"{name} 2"].append("drop" in (first, second))
                    seen[f"drop in the healthy week after {fault}"].append(after.verdict == "drop")
                    seen["drop in the healthy week after a fault"].append(after.verdict == "drop")
                harmless = week.review(copy.deepcopy(referee), never, incident=True).verdict
                seen["drop in a healthy week that has an incident"].append(harmless == "drop")
            outcome = week.review(referee, never, coins.random() < scenario.false_alerts)
            seen["interval covers"].append(outcome.covered)
            if outcome.verdict != "learning":
                seen["drop"].append(outcome.verdict == "drop")
                seen["possible_drop"].append(outcome.verdict == "possible_drop")
                seen["labels a week"].append(outcome.labels)


def simulate(
    collection: Collection, scenarios: dict[str, Scenario], seeds: range
) -> dict[str, dict[str, float]]:
    runs = {n: Run(collection, n) for n in ("healthy", *FAULTS) if n in collection.run_names}
    runs |= dict.fromkeys(GONE, runs["healthy"])
    seen = {name: defaultdict(list) for name in scenarios}
    for seed in seeds:
        history = History(collection, runs, seed)
        for name, scenario in scenarios.items():
            history.play(scenario, seen[name])
    return {
        name: {"healthy weeks judged": len(own["drop"])} | {k: np.mean(own[k]) for k in sorted(own)}
        for name, own in seen.items()
    }


def missed_targets(scenario: Scenario, figures: dict[str, float]) -> list[str]:
    if not scenario.rule.needs_evidence:
        return []
    after_fault = figures["drop in the healthy week after a fault"]
    met = {
        "drop in at most 2% of healthy weeks": figures["drop"] <= 0.02,
        "drop in at most 2% of the weeks after a fault": after_fault <= 0.02,
        "at most 70 labels a healthy week": figures["labels a week"] <= 70,
        "the interval covers at least 94%": figures["interval covers"] >= 0.94,
    }
    weeks, least = (4, 0.9) if scenario.caught else (8, 0.88)
    name = f"lost20 after {weeks} weeks, confirmed within 2"
    if name in figures:
        met[f"{name}: at least {least:.0%}"] = figures[name] >= least
    return [target for target, is_met in met.items() if not is_met]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--histories", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    options = parser.parse_args()
    collections = list(map(Collection, options.folders)) or public_collections()
    if not collections:
        parser.error("name a collection folder, or set RAGMON_TEST_DATA")
    seeds, missed = range(options.first_seed, options.first_seed + options.histories), []
    for collection in collections:
        figures = simulate(collection, SCENARIOS, seeds)
        print(f"{collection.name:<46}" + "".join(f"{name:>12}" for name in figures))
        for row in figures["default"]:
            print(f"  {row:<44}" + "".join(f"{own[row]:>12.5g}" for own in figures.values()))
        for name, scenario in SCENARIOS.items():
            targets = missed_targets(scenario, figures[name])
            missed += [f"{collection.name}, {name}: {target}" for target in targets]
    print("\n".join(f"MISSED {target}" for target in missed) or "Every target is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
