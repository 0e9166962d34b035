"""How often a comparison's intervals hold, and how often it calls equal variants different.

    python -m benchmarks.comparisons [RUNS]

Traffic is simulated, and goes through the comparison's own weighting and statistics, without a
store. "Plain" is a 95% normal interval for each mean, over all requests as if independent.
"""

import sys
from dataclasses import dataclass, replace

import numpy as np

from monitor.comparison.measures import Measure, Observed
from monitor.comparison.pairs import Pair

QUARTERS = 14 * 96
GAINS = {"recall": 0.1, "empty": -0.01, "down": -0.05, "median": 20, "p95": 20, "score": 0.2}


@dataclass(frozen=True)
class Scenario:
    requests: int = 4_000
    labels: int = 200
    values: int = 2
    scores: int = 1
    users: int = 0
    """Each keeps one variant, and has a taste of their own. A few ask much of the time."""
    session: int = 1
    questions: int = 0
    """Each repeats, and gets its own usual results from each variant."""
    split: str = "steady"
    """With any other, a fault that hits all variants alike lasts from day 4 to day 6."""


SCENARIOS = {
    "Independent requests": Scenario(),
    "300 requests, 30 labels": Scenario(requests=300, labels=30),
    "5 values, 12 scores": Scenario(values=5, scores=12),
    "Assigned by user, 300 users": Scenario(users=300),
    "Assigned by user, 20 users": Scenario(users=20),
    "Conversations of 10 requests": Scenario(users=2_000, session=10),
    "200 repeated questions": Scenario(questions=200),
    "B begins after a fault": Scenario(split="late"),
    "B is paused during a fault": Scenario(split="paused"),
    "B grows from 5% to 80%": Scenario(split="ramp"),
    "All at once": Scenario(users=300, questions=200, split="ramp", scores=4),
}


def simulate(scenario, gain, random, labels=None):
    """The rows of `Scope.values`, and the requests. Every value but the first has the `gain`."""
    count, sessions = scenario.requests, scenario.requests // scenario.session

    def popular(among, size):
        chances = 1 / np.arange(1, among + 1)
        return random.choice(among, size, p=chances / chances.sum()) if among else np.arange(size)

    users = np.repeat(popular(scenario.users, sessions), scenario.session)
    quarters = np.repeat(random.integers(QUARTERS, size=sessions), scenario.session)
    questions, days = popular(scenario.questions, count), quarters / 96
    fault = (scenario.split != "steady") & (days >= 4) & (days < 6)
    others = {
        "steady": 1 - 1 / scenario.values,
        "late": 0.5 * (days >= 7),
        "paused": 0.5 * ~fault,
        "ramp": 0.05 + 0.75 * days / 14,
    }[scenario.split]
    chosen = random.integers(1, scenario.values, count)[users]
    values = np.where(random.random(count)[users] < others, chosen, 0)
    gains = {name: gain * each * (values > 0) for name, each in GAINS.items()}

    def luck():
        """Between -1 and 1, and 0 on average."""
        of_user = random.choice([-1, 1], count)[users]
        of_question = random.choice([-1, 1], (count, scenario.values))[questions, values]
        repeated = [of_user] * bool(scenario.users) + [of_question] * bool(scenario.questions)
        return np.mean(repeated, axis=0) if repeated else of_user

    def happens(chance):
        return (random.random(count) < chance).astype(float)

    def measure(name, own, size=count, quantile=None):
        rows = np.sort(random.choice(count, size, replace=False))
        return Measure(name, "traffic", name, "score", "higher", rows, own[rows], None, quantile)

    latency = random.lognormal(5 + 0.3 * luck() + fault, 0.5) + gains["median"]
    recall = happens(0.7 + 0.2 * luck() - 0.4 * fault + gains["recall"])
    measures = [
        measure("recall", recall, labels or scenario.labels),
        measure("empty", happens(0.03 + 0.02 * luck() + 0.5 * fault + gains["empty"])),
        measure("down", happens(0.25 + 0.2 * luck() + 0.4 * fault + gains["down"]), count // 10),
        measure("median", latency, quantile=0.5),
        measure("p95", latency, quantile=0.95),
        *(
            measure("score", random.integers(2, 5, count) + luck() - fault + gains["score"])
            for _ in range(scenario.scores)
        ),
    ]
    rows = [
        dict(zip(("quarters", "counts"), np.unique(own, return_counts=True), strict=True))
        for own in (quarters[values == n] for n in range(scenario.values))
    ]
    return rows, Observed(np.arange(count), values, quarters, [users, questions], measures, False)


def trial(scenario, gain, random):
    """Whether all intervals held, whether all the plain ones did, and the share that are given."""
    rows, observed = simulate(scenario, gain, random)
    if not all(len(row["counts"]) for row in rows):
        return trial(scenario, gain, random)
    pairs = [Pair(rows, observed, n) for n in range(1, scenario.values)]
    found = [each for pair in pairs for each in pair.differences()]
    given = [each for each in found if each.low is not None]
    held = all(each.low <= gain * GAINS[each.measure] <= each.high for each in given)
    plainly = all(
        _holds_plainly(measure, observed.values[measure.rows], n, gain * GAINS[measure.name])
        for measure in observed.measures
        for n in range(1, scenario.values)
        if not measure.quantile
    )
    return held, plainly, len(given) / len(found)


def _holds_plainly(measure, values, candidate, truth):
    first, second = (measure.values[values == n] for n in (0, candidate))
    if min(len(first), len(second)) < 2:
        return True
    error = np.sqrt(sum(side.var(ddof=1) / len(side) for side in (first, second)))
    return abs(second.mean() - first.mean() - truth) <= 1.96 * error


def rates(scenario, gain, runs, seed=0):
    random = np.random.default_rng(seed)
    return np.mean([trial(scenario, gain, random) for _ in range(runs)], axis=0)


def settled_by_the_labels_asked_for(scenario, runs, seed=0):
    """With a real gain of 10 points: how often it is found, and the median of the labels used."""
    random, found, used = np.random.default_rng(seed), [], []
    for _ in range(runs):
        need = Pair(*simulate(scenario, 1, random), 1).need(1, 0, 0)
        if need.difference == GAINS["recall"]:
            used.append(min(scenario.labels + need.more, scenario.requests))
            later = Pair(*simulate(scenario, 1, random, used[-1]), 1)
            found.append(later.differences()[0].verdict == "better")
    return np.mean(found), np.median(used)


def false_calls_when_looking_often(runs, seed=0):
    """On recall, which is looked at after each 100 labels up to 1,000."""
    random, called = np.random.default_rng(seed), []
    for _ in range(runs):
        rows, observed = simulate(Scenario(requests=1_000, labels=1_000), 0, random)
        recall, verdicts = observed.measures[0], set()
        for count in range(100, 1_001, 100):
            so_far = replace(recall, rows=recall.rows[:count], values=recall.values[:count])
            verdicts.add(
                Pair(rows, replace(observed, measures=[so_far]), 1).differences()[0].verdict
            )
        called.append(verdicts != {"unclear"})
    return np.mean(called)


def main(runs):
    print("| Traffic | False calls | Plain | All hold, with a gain | Plain | Intervals given |")
    print("|---|---|---|---|---|---|")
    for name, scenario in SCENARIOS.items():
        equal, unequal = (rates(scenario, gain, runs, seed=gain) for gain in (0, 1))
        cells = [1 - equal[0], 1 - equal[1], unequal[0], unequal[1], equal[2]]
        print(f"| {name} | {' | '.join(f'{cell:.1%}' for cell in cells)} |", flush=True)
    for split in ("steady", "ramp"):
        found, used = settled_by_the_labels_asked_for(Scenario(labels=50, split=split), runs)
        print(f"A {split} split: {used:.0f} labels found a gain of 10 points in {found:.0%}.")
    print(f"False calls on recall in ten looks: {false_calls_when_looking_often(runs):.1%}.")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 500)
