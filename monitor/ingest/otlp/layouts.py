"""What a span's keys alone say. They repeat from span to span, so they are searched only once."""

import re
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from monitor.ingest.otlp.conventions import CONVENTIONS, IDENTITIES, PLAIN, TAG, Keys
from monitor.ingest.otlp.wire_span import Attributes
from monitor.limits import MAX_RESULTS

PARTS = ("id", "score", "content", "metadata")

_BY_MARK = {mark: one for one in CONVENTIONS for mark in one.marks}
_RANKED = re.compile(rf"\.([0-9]{{1,9}})\.document\.({'|'.join(PARTS)})")
_MOST_REMEMBERED, _MOST_CHARACTERS = 256, 16 * 1024
_ABSENT = -1
_Picker = Callable[[list[Any]], list[Any]]


class Layout:
    def __init__(self, keys: Keys, of_context: frozenset[str]) -> None:
        self.mark = next(filter(keys.__contains__, _BY_MARK), "")
        self.convention = _BY_MARK.get(self.mark, PLAIN)
        self.identities = [(key, field) for key, field in IDENTITIES.items() if key in keys]
        prefixes = (TAG, *self.convention.metadata)
        self.context = tuple(key for key in keys if key in of_context or key.startswith(prefixes))
        """The keys that may give tags, a request's id or its pipeline."""
        self._keys = keys
        self._pickers: dict[str, list[_Picker]] = {}

    def ranked(self, attributes: Attributes, prefix: str) -> list[list[Any]]:
        """Each of `PARTS` by rank, from `PREFIX.{rank}.document.{part}`. A part that was never
        sent is empty, and where none was there are no parts."""
        if (pickers := self._pickers.get(prefix)) is None:
            columns = _places(self._keys, prefix)
            pickers = list(map(_picker, columns))
            if all(len(places) <= len(self._keys) for places in columns):
                self._pickers[prefix] = pickers
        values = [*attributes.values(), None]
        return [pick(values) for pick in pickers]


_remembered: dict[tuple[Keys, frozenset[str]], Layout] = {}


def layout_of(attributes: Attributes, of_context: frozenset[str]) -> Layout:
    keys = tuple(attributes)
    if (layout := _remembered.get((keys, of_context))) is None:
        layout = Layout(keys, of_context)
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        if sum(len(key) + 16 for key in keys) <= _MOST_CHARACTERS:
            _remembered[keys, of_context] = layout
    return layout


def _picker(places: list[int]) -> _Picker:
    """Instrumentors write one result after another, so a part's places are evenly spaced."""
    if not places:
        return itemgetter(slice(0))
    evenly = slice(places[0], places[-1] + 1, places[1] - places[0] if places[1:] else 1)
    if _ABSENT not in places and places == [*range(evenly.start, evenly.stop, evenly.step)]:
        return itemgetter(evenly)
    return lambda values: list(map(values.__getitem__, places))


def _places(keys: Keys, prefix: str) -> list[list[int]]:
    """For each part, where the key of each rank stands."""
    found: dict[str, dict[int, int]] = {part: {} for part in PARTS}
    for place, key in enumerate(keys):
        if key.startswith(prefix) and (named := _RANKED.fullmatch(key, len(prefix))):
            # One rank past the limit is enough for the record to be rejected as too long.
            found[named[2]][min(int(named[1]), MAX_RESULTS)] = place
    if not any(found.values()):
        return []
    every = range(max(rank for by_rank in found.values() for rank in by_rank) + 1)
    return [[one.get(rank, _ABSENT) for rank in every] if one else [] for one in found.values()]
