"""How often the weekly verdict is right, over simulated weeks of a labelled collection.

    python -m benchmarks.verdict [--histories N] [COLLECTION_FOLDER ...]

Each history starts with no baseline. Its weeks come from the traffic model, are sampled and judged
by the product's code, and are labelled by a simulated reviewer who follows the collection's qrels
and takes every top-up.
"""

import argparse
import copy
import sys
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.collection import Collection, public_collections
from benchmarks.traffic import REWORDING_SIGMA, Traffic
from monitor.quality.intervals import estimate_sums
from monitor.quality.ranking import rank_lists
from monitor.quality.sampling import POOL_FACTOR, spread_sample
from monitor.quality.tally import Recalls
from monitor.quality.verdict import Referee, Rule, Verdict
from monitor.weeks import Week

SAMPLE_SIZE = 50
HEALTHY_WEEKS = 20
FAULTS_BEGIN_AFTER = (4, 8, 12)
FAULTS = ("lost10", "lost20", "dims64")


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


def review_week(referee, week, run, asked, random) -> Outcome:
    recalls = run.recall[asked.query]
    numbers = np.random.default_rng(random.getrandbits(32))
    noise = asked.reworded * numbers.normal(0, REWORDING_SIGMA, len(recalls))
    tops, fifths = run.score[asked.query] + noise, run.fifth[asked.query] + noise
    left, labelled, labels = np.arange(len(recalls)), Recalls(), 0
    for _batch in ("sample", "top-up"):
        pool = numbers.choice(left, POOL_FACTOR * SAMPLE_SIZE, replace=False)
        drawn = pool[spread_sample(tops[pool], fifths[pool], SAMPLE_SIZE, random)]
        labelled += Recalls.of(recalls[drawn][~np.isnan(recalls[drawn])].tolist())
        labels += len(drawn)
        verdict = referee.judge(week, labelled).verdict
        if verdict != "possible_drop":
            break
        left = left[np.isin(left, drawn, invert=True)]
    referee.record(week, labelled, verdict)
    estimate = estimate_sums(labelled.count, labelled.total, labelled.squares)
    return Outcome(verdict, labels, estimate.low <= np.nanmean(recalls) <= estimate.high)


def simulate(collection: Collection, rule: Rule, histories: int) -> dict[str, float]:
    runs = {n: Run(collection, n) for n in ("healthy", *FAULTS) if n in collection.run_names}
    healthy: list[Outcome] = []
    caught: dict[str, list[bool]] = {}
    for seed in range(histories):
        traffic, random, referee = Traffic(collection, seed=seed), Random(seed), Referee(rule)
        weeks = [Week(traffic.start.date()).shift(n) for n in range(HEALTHY_WEEKS)]
        asked = [traffic.arrivals(7) for _ in weeks]
        for n, week in enumerate(weeks):
            for fault in [name for name in FAULTS if name in runs and n in FAULTS_BEGIN_AFTER]:
                branch, confirmed = copy.deepcopy(referee), False
                for age in (0, 1):
                    outcome = review_week(
                        branch, weeks[n + age], runs[fault], asked[n + age], random
                    )
                    confirmed |= outcome.verdict == "drop"
                    name = f"{fault} after {n} weeks, confirmed within {age + 1}"
                    caught.setdefault(name, []).append(confirmed)
            healthy.append(review_week(referee, week, runs["healthy"], asked[n], random))
    judged = [outcome for outcome in healthy if outcome.verdict != "learning"]
    return {
        "healthy weeks judged": len(judged),
        "drop": np.mean([outcome.verdict == "drop" for outcome in judged]),
        "possible_drop": np.mean([outcome.verdict == "possible_drop" for outcome in judged]),
        "labels a week": np.mean([outcome.labels for outcome in judged]),
        "interval covers": np.mean([outcome.covered for outcome in healthy]),
    } | {name: np.mean(caught[name]) for name in sorted(caught)}


def missed_targets(collection: Collection, figures: dict[str, float]) -> list[str]:
    met = {
        "drop in at most 2% of healthy weeks": figures["drop"] <= 0.02,
        "at most 70 labels a healthy week": figures["labels a week"] <= 70,
        "the interval covers at least 94%": figures["interval covers"] >= 0.94,
    }
    if collection.name == "scifact":
        confirmed = figures["lost20 after 8 weeks, confirmed within 2"]
        met["lost20 confirmed within two weeks at least 88%"] = confirmed >= 0.88
    return [target for target, is_met in met.items() if not is_met]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--histories", type=int, default=1000)
    options = parser.parse_args()
    collections = list(map(Collection, options.folders)) or public_collections()
    if not collections:
        parser.error("name a collection folder, or set RAGMON_TEST_DATA")
    missed = []
    for collection in collections:
        figures = simulate(collection, Rule(), options.histories)
        plain = simulate(collection, Rule(needs_evidence=False), options.histories // 4 + 1)
        print(f"{collection.name:<46}{'evidence':>10}{'threshold':>11}")
        for name, value in figures.items():
            print(f"  {name:<44}{value:>10.5g}{plain[name]:>11.5g}")
        missed += [f"{collection.name}: {t}" for t in missed_targets(collection, figures)]
    print("\n".join(f"MISSED {target}" for target in missed) or "Every target is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
