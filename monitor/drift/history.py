"""The requests that the detector keeps: all of the latest, and a spread over three weeks."""

from dataclasses import replace

import numpy as np

from monitor.drift.reference import ASPECTS
from monitor.drift.sample import HOUR, Array, History, RequestColumns, in_order, run_starts
from monitor.drift.signals.catalogue import COLUMNS

_MOST, _FEWEST, _HOURS = 8_000, 2_000, 21 * 24
# A subject counts once in so many requests, so that one hot question is no trend.
_BURST = 50


def arrived(requests: RequestColumns, passages: Array, history: History | None) -> History:
    number = np.arange(len(requests)) + (history.number[-1] + 1 if history else 0)
    # With no passage to go by, the text is the subject. Probes repeat theirs all day.
    best = passages[:, 0]
    placeholder = history is not None and (history.query[-_BURST:] == history.query[-1]).all()
    text = np.where((requests.query == 0) | placeholder, number, requests.query)
    burst = np.where(best == 0, number // (5 * _BURST), number // _BURST)
    distinct = np.zeros(len(requests), bool)
    distinct[np.unique(burst << 32 | np.where(best, best, text), return_index=True)[1]] = True
    return History(
        **vars(replace(requests, ids=requests.ids[:, :1], texts=requests.texts[:, :0])),
        number=number,
        passages=passages,
        distinct=distinct,
        healthy=np.ones((len(requests), len(ASPECTS)), bool),
        measured=np.full((len(requests), len(COLUMNS)), np.nan, np.float32),
        forecast=np.zeros((len(requests), len(COLUMNS)), np.float32),
        blamed=np.zeros((len(requests), len(COLUMNS)), np.uint32),
    )


def thinned(rows: History, waiting_from: int) -> History:
    """A request is only replaced by a newer healthy one, so a long fault erases nothing."""
    hours, old = rows.time // HOUR, rows.number < waiting_from
    for healthy in rows.healthy.T:
        own = np.flatnonzero(healthy & old)
        if len(own) > _FEWEST:
            starts = hours[own].compress(run_starts(hours[own]))
            healthy[: min(hours.searchsorted(starts[-_HOURS:][0]), own[-_FEWEST])] = 0
    places = np.flatnonzero(old & rows.healthy.any(axis=1))
    # The busiest hours give way first, and within an hour the order is as good as random.
    hours = hours[places]
    shuffled = places[np.argsort(hours << 32 | rows.number[places] * 0x9E3779B1 & 0xFFFFFFFF)]
    rank = np.arange(len(places)) - hours.searchsorted(hours)
    kept = ~old
    kept[shuffled[in_order(rank)[1][:_MOST]]] = True
    return rows[kept]
