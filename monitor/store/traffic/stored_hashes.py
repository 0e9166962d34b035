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
# A command that stores a batch or two is quicker to search the table itself.
_SEARCHES_FIRST = 2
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
        self._searches = 0

    def catch_up(self, db: Database, since: datetime, last_seq: int) -> None:
        if self._since is None or since < self._since:
            # The margin grows, so that a source which goes back in time causes few new starts.
            self._since, self._margin = since - self._margin, 4 * self._margin
            self._stretch_rows = max(BATCH_ROWS, last_seq >> (_STRETCH_BITS - 2))
            self.through_seq, self._runs = 0, []
        self._searches += 1
        while self._searches > _SEARCHES_FIRST and last_seq - self.through_seq > MOST_UNREAD:
            pieces, through = list[Hashes](), self.through_seq
            while through < last_seq and sum(map(len, pieces)) + _READ_AT_ONCE <= _MOST_MERGED:
                entries, through = self._read(db, through, last_seq)
                pieces.append(entries)
            self._add(pieces)
            self.through_seq = through

    def _read(self, db: Database, after_seq: int, last_seq: int) -> tuple[Hashes, int]:
        """Some more entries, and the `seq` through which they are complete."""
        wanted = f"FROM request_log WHERE {self._column} IS NOT NULL AND timestamp >= ? AND seq > ?"
        through = min(after_seq + _READ_AT_ONCE, last_seq)
        rows = db.arrow(
            f"SELECT {self._column}, (seq - 1) // {self._stretch_rows} {wanted} AND seq <= ?",
            [self._since, after_seq, through],
        )
        if not len(rows) and through < last_seq:
            following = db.value(f"SELECT min(seq) {wanted}", [self._since, through])
            through = min(following - 1, last_seq) if following else last_seq
        return rows[0].to_numpy() & ~_STRETCH | rows[1].to_numpy().view(np.uint64), through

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

    def _add(self, pieces: list[Hashes]) -> None:
        """Runs of like length are merged, so that there are few to look in."""
        kept, length = list(self._runs), sum(map(len, pieces))
        while kept and len(kept[-1]) <= min(2 * length, _MOST_MERGED - length):
            length += len(kept[-1])
            pieces.append(kept.pop())
        if length:
            run = np.concatenate(pieces)
            run.sort()
            self._runs = [*kept, self._on_disk(run)]

    def _on_disk(self, run: Hashes) -> Hashes:
        """In a file that has no name. A short run stays in memory, as does any on a full disk."""
        if len(run) > _MOST_IN_MEMORY:
            with suppress(OSError), TemporaryFile(dir=self._folder) as file:
                file.write(run.data)
                file.flush()
                return np.asarray(np.memmap(file, np.uint64, "r"))
        return run
