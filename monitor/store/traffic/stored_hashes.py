"""Tells which stretch of the stored requests may hold a hash, however many there are.

A request without a timestamp could repeat any other. So the stored hashes are read once and kept
sorted, and only a stretch that has one of a batch's hashes is searched.
"""

import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.store import BATCH_ROWS
from monitor.store.database import Database

Hashes = NDArray[np.uint64]
Hashed = Literal["id_hash", "place"]

MOST_UNREAD = 2_000
"""Up to this many of the newest requests are quicker to search than to read and sort."""
EVER = datetime(1970, 1, 1, tzinfo=UTC)

# An entry is a hash whose last bits have given way to the number of its request's stretch.
_STRETCH_BITS = 20
_STRETCH = np.uint64(2**_STRETCH_BITS - 1)
_READ_AT_ONCE = 2**20
_MOST_IN_MEMORY, _MOST_MERGED = 2**17, 2**23
# Reading afresh drops the hashes that are too old to matter, and an idle daemon holds none.
_KEPT_SECONDS = 600
_FIRST_MARGIN = timedelta(minutes=5)


class Stretch(NamedTuple):
    after_seq: int
    through_seq: int


def stretches_with(
    db: Database, column: Hashed, hashes: Hashes, since: datetime, last_seq: int
) -> list[Stretch]:
    """They hold every request up to `last_seq` that has one of these, and is not before `since`."""
    stored = db.cached(f"stored {column}", lambda: _StoredHashes(column, db.folder), _KEPT_SECONDS)
    with stored.lock:
        stored.catch_up(db, since, last_seq)
        found = [stored.find(hashes), Stretch(stored.through_seq, last_seq)]
    return [stretch for stretch in found if stretch.after_seq < stretch.through_seq]


class _StoredHashes:
    def __init__(self, column: Hashed, folder: Path | None) -> None:
        self.lock = threading.Lock()
        self.through_seq = 0
        self._column, self._folder = column, folder
        self._since: datetime | None = None
        self._margin = _FIRST_MARGIN
        self._stretch_rows = BATCH_ROWS
        self._runs: list[Hashes] = []

    def catch_up(self, db: Database, since: datetime, last_seq: int) -> None:
        if self._since is None or since < self._since:
            # The margin grows, so that a source which goes back in time causes few new starts.
            self._since, self._margin = since - self._margin, 4 * self._margin
            self._stretch_rows = max(BATCH_ROWS, last_seq >> (_STRETCH_BITS - 2))
            self.through_seq, self._runs = 0, []
        wanted = f"FROM request_log WHERE {self._column} IS NOT NULL AND timestamp >= ? AND seq > ?"
        while last_seq - self.through_seq > MOST_UNREAD:
            through = min(self.through_seq + _READ_AT_ONCE, last_seq)
            rows = db.arrow(
                f"SELECT {self._column}, seq {wanted} AND seq <= ?",
                [self._since, self.through_seq, through],
            )
            if len(rows):
                stretches = (rows["seq"].to_numpy() - 1) // self._stretch_rows
                self._add(rows[self._column].to_numpy() & ~_STRETCH | stretches.astype(np.uint64))
            elif through < last_seq:
                following = db.value(f"SELECT min(seq) {wanted}", [self._since, through])
                through = min(following - 1, last_seq) if following else last_seq
            self.through_seq = through

    def find(self, hashes: Hashes) -> Stretch:
        least = np.sort(hashes & ~_STRETCH)
        numbers = []
        for run in self._runs:
            firsts = run[np.searchsorted(run, least).clip(max=len(run) - 1)]
            if len(firsts := firsts[firsts & ~_STRETCH == least]):
                lasts = run[np.searchsorted(run, firsts | _STRETCH, "right") - 1]
                numbers += [int((firsts & _STRETCH).min()), int((lasts & _STRETCH).max())]
        if not numbers:
            return Stretch(0, 0)
        return Stretch(min(numbers) * self._stretch_rows, (max(numbers) + 1) * self._stretch_rows)

    def _add(self, entries: Hashes) -> None:
        """Runs of like length are merged, so that there are few to look in."""
        merged, length = [entries], len(entries)
        for run in reversed(self._runs):
            if len(run) > 2 * length or len(run) + length > _MOST_MERGED:
                break
            merged.append(run)
            length += len(run)
        run = np.concatenate(merged)
        run.sort()
        self._runs[len(self._runs) - len(merged) + 1 :] = [self._on_disk(run)]

    def _on_disk(self, run: Hashes) -> Hashes:
        """In a file that has no name. A short run stays in memory, as does any on a full disk."""
        if len(run) > _MOST_IN_MEMORY:
            with suppress(OSError), TemporaryFile(dir=self._folder) as file:
                file.write(run.data)
                file.flush()
                return np.asarray(np.memmap(file, np.uint64, "r"))
        return run
