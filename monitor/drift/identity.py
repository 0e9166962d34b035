"""Gives each passage one key, which outlasts a new id for its text or a light edit under its id."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from monitor.drift.sample import Array
from monitor.passages.matching import same_passage
from monitor.passages.passage import Passage

ReadTexts = Callable[[Array], dict[int, str]]

# About as many as the detector's history can hold.
_MOST = 50_000


@dataclass(frozen=True)
class Identities:
    """The latest id, text and key of the passages seen most recently, the newest first."""

    rows: Array = field(default_factory=lambda: np.zeros((0, 3), np.uint64))

    def keys(self, ids: Array, texts: Array, read_texts: ReadTexts) -> Array:
        texts = _like(ids, texts)
        own = np.where(texts != 0, texts >> np.uint64(32) | np.uint64(1), ids).astype(np.uint32)
        if not len(self.rows):
            return own
        (by_id, id_known), (by_text, text_known) = self._find(0, ids), self._find(1, texts)
        old_text = self.rows[by_id, 1]
        edited = id_known & ~text_known & (texts != 0) & (old_text != 0)
        if edited.any():
            pairs = list(zip(old_text[edited].tolist(), texts[edited].tolist(), strict=True))
            stored = read_texts(np.union1d(old_text[edited], texts[edited]))
            same = {
                pair: bool(same_passage(*(Passage("id", text=stored.get(one)) for one in pair)))
                for pair in set(pairs)
            }
            id_known[edited] = [same[pair] for pair in pairs]
        known = self.rows[np.where(text_known, by_text, by_id), 2].astype(np.uint32)
        return np.where(text_known | id_known, known, own)

    def updated(self, ids: Array, texts: Array, keys: Array) -> "Identities":
        if not (texts.any() or self.rows[:, 1].any()):
            # Where no text was ever logged, the key is the id.
            return self
        new = np.stack([ids, _like(ids, texts), keys], axis=-1)[keys != 0]
        rows = np.vstack([new[::-1], self.rows])
        _, latest = np.unique(rows[:, 1] + rows[:, 0] * (rows[:, 1] == 0), return_index=True)
        return Identities(rows[np.sort(latest)[:_MOST]])

    def _find(self, column: int, wanted: Array) -> tuple[Array, Array]:
        known, newest = np.unique(self.rows[:, column], return_index=True)
        found = np.minimum(known.searchsorted(wanted), len(known) - 1)
        return newest[found], (known[found] == wanted) & (wanted != 0)


def _like(ids: Array, texts: Array) -> Array:
    return texts if texts.shape == ids.shape else np.zeros(ids.shape, np.uint64)
