"""Changes that the logs themselves give away, and that become marks: new ids and new tag values."""

import numpy as np

from monitor.drift.detect import averages, cusum
from monitor.drift.model import LoggedChange
from monitor.drift.sample import ALL, History, holds, in_order

# So many requests make a change, and so few exceptions are let pass.
_REQUESTS, _SHARE = 20, 0.85


def renewals(rows: History, start: int, since: int) -> list[LoggedChange]:
    """Where passages that were seen after the time `since` come back under other ids."""
    keys, order = in_order(rows.passages[:, 0])
    again = (keys[1:] == keys[:-1]) & (keys[1:] != 0)
    by_time = np.argsort(order[1:][again])
    now, before = order[1:][again][by_time], order[:-1][again][by_time]
    found: list[LoggedChange] = []
    while True:
        now, before = (one[rows.time[before] > since] for one in (now, before))
        renamed = rows.ids[now, 0] != rows.ids[before, 0]
        certain = (averages.trailing_mean(renamed, _REQUESTS) >= _SHARE) & (now >= start)
        if (last := cusum.first(certain)) is None:
            return found
        first = cusum.run_start(cusum.heights(renamed[: last + 1] - 0.5)) or 0
        since = int(rows.time[now[last]])
        found.append(LoggedChange(int(rows.time[now[first]]), since, int(rows.seq[now[last]])))


def new_segments(rows: History, window: int, start: int) -> list[LoggedChange]:
    """Tag values that no request had before the row `window`, once enough have had them."""
    names, counts = np.unique(rows.segments[window:], return_counts=True)
    new = (counts >= _REQUESTS) & (names != ALL) & ~holds(rows.segments[:window], names)
    found = []
    for name in names[new].tolist() if window else ():
        first, last = np.flatnonzero(rows.within(name))[[0, _REQUESTS - 1]]
        if last >= start:
            began, noticed = rows.time[[first, last]].tolist()
            found.append(LoggedChange(began, noticed, int(rows.seq[last]), name))
    return found
