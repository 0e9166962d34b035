"""How often simulated weeks of 50 graded answers raise an alert, with and without a fault.

python -m benchmarks.answer_alerts
"""

import numpy as np

from monitor.judge.verdicts import AnswerReferee
from monitor.quality.verdict import Rule
from monitor.weeks import Week

TEAMS = 500
ANSWERS = 50
HEALTHY_WEEKS = 26
FAULTY_WEEKS = 4
FIRST_WEEK = Week.parse("2026-W02")
HEALTHY = {"faithfulness": 0.9, "relevance": 0.93, "abstention": 0.8, "false_refusal": 0.04}
FAULTS = [
    ("faithfulness", 0.8),
    ("faithfulness", 0.7),
    ("relevance", 0.75),
    ("abstention", 0.2),
    ("false_refusal", 0.2),
]


def week_of_scores(random: np.random.Generator, means: dict[str, float]) -> dict[str, list[float]]:
    """A tenth of the questions are unanswerable, and an answer's claims tend to fail together."""
    unanswerable = random.binomial(ANSWERS, 0.1)
    claims = random.integers(1, 7, ANSWERS)
    chance = random.beta(means["faithfulness"], 1 - means["faithfulness"], ANSWERS)
    values = {
        "faithfulness": random.binomial(claims, chance) / claims,
        "relevance": random.binomial(2, means["relevance"], ANSWERS) / 2,
        "abstention": random.binomial(1, means["abstention"], unanswerable),
        "false_refusal": random.binomial(1, means["false_refusal"], ANSWERS - unanswerable),
    }
    return {metric: own.tolist() for metric, own in values.items() if len(own)}


def drops(random: np.random.Generator, weeks: list[dict[str, float]]) -> list[set[str]]:
    """The metrics that are called a drop in each week."""
    referee = AnswerReferee()
    verdicts = [
        referee.judge("series", FIRST_WEEK.shift(number), week_of_scores(random, means), Rule())
        for number, means in enumerate(weeks)
    ]
    return [{metric for metric, own in week.items() if own.verdict == "drop"} for week in verdicts]


def main() -> None:
    random = np.random.default_rng(0)
    healthy = [HEALTHY] * HEALTHY_WEEKS
    false = np.mean([[bool(week) for week in drops(random, healthy)[1:]] for _ in range(TEAMS)])
    print(f"Healthy weeks with a drop in any of the four scores: {false:.1%}")
    for metric, mean in FAULTS:
        weeks = healthy[:8] + [HEALTHY | {metric: mean}] * FAULTY_WEEKS
        seen = np.array(
            [[metric in week for week in drops(random, weeks)[8:]] for _ in range(TEAMS)]
        )
        print(
            f"{metric} from {HEALTHY[metric]} to {mean}: caught in the first week "
            f"{seen[:, 0].mean():.0%}, within {FAULTY_WEEKS} weeks {seen.any(axis=1).mean():.0%}"
        )


if __name__ == "__main__":
    main()
