"""Every per-request signal."""

from collections.abc import Collection

from monitor.drift.signals import crowding, news, outcomes, ranking, scores, silent

SIGNALS = {
    signal.key: signal
    for module in (crowding, silent, ranking, scores, outcomes, news)
    for signal in module.SIGNALS
}
# Each one's column in `History.measured` and `History.blamed`.
COLUMNS = {key: n for n, key in enumerate(key for key, one in SIGNALS.items() if one.of_lists)}


def is_change(key: str, others: Collection[str]) -> bool:
    """Whether an alarm may be harmless, given the signals that are up along with it."""
    if key not in SIGNALS:
        return False
    # A new ranking leaves old companions unseen too.
    reranked = SIGNALS[key].name == "silent_passages" and "strangers" in others
    return SIGNALS[key].shows == "change" or reranked
