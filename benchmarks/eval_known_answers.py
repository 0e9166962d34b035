"""How often the known-answers watch raises a false incident, and how soon a true one.

python -m benchmarks.eval_known_answers [--trials 100]

Simulated: labelled questions of lognormal popularity are repeated for four weeks. In a healthy
run an answer is missed at random (noise) or replaced for good (churn). In a faulty one, a share of
the answers is lost after three weeks.
"""

import argparse
from itertools import product

import numpy as np

from monitor.replay.losses import DAY_MS, Sightings

HOUR_MS = DAY_MS // 24
DAYS, FAULT_DAY = 28, 21
CHURN_A_DAY = 0.003


def simulate(seed: int, questions: int, a_day: int, noise: float, lost: float) -> Sightings:
    random = np.random.default_rng(seed)
    popularity = random.lognormal(size=questions)
    repeats = random.choice(questions, a_day * DAYS, p=popularity / popularity.sum())
    # The labelled requests themselves found their answers.
    question = np.concatenate([np.arange(questions), repeats])
    seen = np.concatenate(
        [np.zeros(questions, int), random.integers(1, DAYS * DAY_MS, len(repeats))]
    )
    gone_at = random.exponential(DAY_MS / CHURN_A_DAY, questions)
    faulty = random.permutation(questions)[: round(lost * questions)]
    gone_at[faulty] = np.minimum(gone_at[faulty], FAULT_DAY * DAY_MS)
    found = (seen == 0) | ((seen < gone_at[question]) & (random.random(len(seen)) >= noise))
    order = np.lexsort((seen, question))
    return Sightings(question[order], seen[order], found[order].astype(float))


def first_alarm(seen: Sightings, from_day: int = 0) -> float | None:
    """In hours."""
    for at_ms in range(from_day * DAY_MS + HOUR_MS, DAYS * DAY_MS + 1, HOUR_MS):
        if seen.loss_at(at_ms, 0):
            return at_ms / HOUR_MS - from_day * 24
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    seeds = range(parser.parse_args().trials)
    print("questions  repeats a day  noise  healthy weeks with an incident  caught (median hours)")
    for (questions, a_day), noise in product([(40, 50), (200, 500)], [0, 0.05, 0.2]):
        healthy = [first_alarm(simulate(seed, questions, a_day, noise, 0)) for seed in seeds]
        false = sum(hours is not None for hours in healthy) / len(seeds) / (DAYS / 7)
        line = f"{questions:9}  {a_day:13}  {noise:5.0%}  {false:30.1%}"
        for lost in (0.2, 0.5):
            runs = (simulate(seed, questions, a_day, noise, lost) for seed in seeds)
            caught = [hours for run in runs if (hours := first_alarm(run, FAULT_DAY))]
            line += f"  {lost:.0%} lost: {len(caught) / len(seeds):4.0%}"
            line += f" ({np.median(caught):.0f})" if caught else ""
        print(line, flush=True)


if __name__ == "__main__":
    main()
