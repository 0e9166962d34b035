"""How often healthy traffic raises the alert on faithfulness, and how soon a fall does.

The grades are simulated, so this measures the rule and not a model. Questions fall in 20 subjects
that differ in faithfulness and whose popularity wanders from day to day. Once a week one subject is
ten times as popular, weekends have their own mix, and a fifth of requests repeat 50 answers.
"""

import numpy as np

from monitor.quality.faithfulness_fall import DAY, Scores, reading

HEALTHY_DAYS = 16
SUBJECTS = 20
HOUR = 3600


def simulated(rng, per_day, days, level=0.85, fall=0.0):
    """The fall begins after the healthy days."""
    own = np.clip(rng.normal(level, (1 - level) / 2, SUBJECTS), 0, 1)
    drifting, weekend = np.zeros(SUBJECTS), rng.normal(0, 0.5, SUBJECTS)
    seconds, chances = [], []
    for day in range(days):
        drifting = 0.7 * drifting + rng.normal(0, 0.3, SUBJECTS)
        weights = np.exp(drifting + weekend * (day % 7 > 4))
        weights[rng.integers(SUBJECTS)] *= 10 if rng.random() < 1 / 7 else 1
        count = rng.poisson(per_day)
        seconds.append((day + np.sort(rng.beta(2, 2, count))) * DAY)
        chances.append(rng.choice(own, count, p=weights / weights.sum()))
    seconds, chances = np.concatenate(seconds), np.concatenate(chances)
    keys, luck = np.arange(len(seconds)) + 100, rng.random(len(seconds))
    repeats = rng.random(len(seconds)) < 0.2
    keys[repeats] = np.minimum(rng.zipf(1.5, repeats.sum()), 50)
    luck[repeats], chances[repeats] = rng.random(51)[keys[repeats]], level
    chances -= fall * (seconds >= HEALTHY_DAYS * DAY)
    # One claim an answer, which is the noisiest case.
    return Scores(seconds, keys.astype(np.uint32), (luck < chances).astype(float))


def alerts(scores, first_day, last_day, every_hours=1):
    """When each alert opened, in hours after the first day's start."""
    since = None
    for now in range(first_day * DAY, last_day * DAY, every_hours * HOUR):
        found = reading(scores, now, since)
        if found and since is None and found.fell:
            since = now
            yield (now - first_day * DAY) / HOUR
        elif found and found.recovered:
            since = None


def main():
    rng = np.random.default_rng(0)
    print("Graded a day | False alerts a year | For each fall: caught in a day, in 3; median hours")
    for per_day in (50, 200, 1000):
        healthy = (simulated(rng, per_day, 73, level) for level in (0.7, 0.85, 0.95) * 10)
        false = sum(len(list(alerts(each, 0, 73, 2))) for each in healthy)
        cells = [f"{per_day:,}", f"{false / 6:.1f} ({false} in 6 years)"]
        for fall in (0.1, 0.2, 0.3):
            runs = (simulated(rng, per_day, HEALTHY_DAYS + 4, fall=fall) for _ in range(60))
            hours = np.array(
                [next(alerts(r, HEALTHY_DAYS, HEALTHY_DAYS + 3), np.inf) for r in runs]
            )
            shares = f"{np.mean(hours <= 24):.0%}, {np.mean(hours <= 72):.0%}"
            cells.append(f"{fall}: {shares}; {np.median(hours):.0f}")
        print(" | ".join(cells), flush=True)


if __name__ == "__main__":
    main()
