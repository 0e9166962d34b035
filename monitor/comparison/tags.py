"""The tags of a period, from a sample that is kept and added to as requests arrive."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from monitor.store.database import USERS_TEXT, Database
from monitor.store.traffic import comparing, rollups

MOST_VALUES = 1_000
"""A tag with more is an id."""

_SAMPLED = 50_000
_KEPT_PERIODS = 8


@dataclass(frozen=True)
class _Sample:
    share: float
    through_seq: int = 0
    uses: Counter[str] = field(default_factory=Counter)
    values: dict[str, list[int]] = field(default_factory=dict)


def count_values(db: Database, pipeline: str, start: datetime, end: datetime) -> dict[str, int]:
    """For each tag, the most used first. Counting stops once past `MOST_VALUES`."""
    kept = db.cached(USERS_TEXT, dict[str, dict[object, _Sample]]).setdefault("tags", {})
    last, key = rollups.progress(db)[1], (pipeline, start, end)
    share = min(_SAMPLED / max(1, rollups.request_count(db, pipeline, start, end)), 1)
    old = kept.get(key)
    if not old or old.share > 2 * share:
        old = _Sample(share)
    uses, values, most = old.uses.copy(), dict(old.values), MOST_VALUES + 1
    unread = range(old.through_seq + 1, last + 1)
    for tag in comparing.tags_in_use(db, pipeline, (start, end), unread, old.share, most):
        uses[tag["name"]] += tag["uses"]
        values[tag["name"]] = [*{*values.get(tag["name"], ()), *tag["values"]}][:most]
    names = sorted(uses, key=lambda name: (-uses[name], name))[: comparing.MOST_TAGS]
    if key not in kept and len(kept) >= _KEPT_PERIODS:
        kept.clear()
    uses, values = Counter({name: uses[name] for name in names}), {n: values[n] for n in names}
    kept[key] = _Sample(old.share, last, uses, values)
    return {name: len(values[name]) for name in names}
