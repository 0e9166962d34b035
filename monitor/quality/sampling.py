"""A sample spread over the score range, in which every request has the same chance."""

from random import Random

import numpy as np

from monitor.quality.ranking import Floats

# The sample is spread over a random pool this many times its size, so a week is never sorted.
POOL_FACTOR = 20
DRAWS_A_BAND = 5


def spread_sample(tops: Floats, fifths: Floats, size: int, random: Random) -> list[int]:
    """Positions at even steps from a random start, shuffled. A missing score is NaN.

    The steps run through bands of the top score, and within each through its lead over the fifth,
    which says more about recall than the top score does.
    """
    count = len(tops)
    picked = list(range(count))
    if count > size:
        ranks = np.argsort(np.argsort(tops, kind="stable"))
        bands = ranks * max(1, size // DRAWS_A_BAND) // count
        # Every other band runs backwards, so that neighbours are alike across its edges too.
        order = np.lexsort((ranks, np.where(bands % 2, tops - fifths, fifths - tops), bands))
        start = random.randrange(count)
        picked = [int(order[(start + step * count) // size]) for step in range(size)]
    random.shuffle(picked)
    return picked
