"""Passage texts for a query that reads very many requests.

Each look-up in the store unpacks nearly all of its texts. So after a few, they are unpacked once,
into a temporary file that has no name.
"""

import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import repeat
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.store.traffic.text_lookup import stored_texts

LOOK_UPS_BEFORE_COPYING = 4
_TEXTS_A_BATCH = 256


class TextCopy:
    """Only for a connection whose store cannot change. Without room, it goes on reading that."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, folder: Path, most_bytes: int
    ) -> None:
        self._connection = connection
        self._read: Callable[[pa.Array], pa.Table] = partial(stored_texts, connection)
        self._folder, self._most_bytes = folder, most_bytes
        self._look_ups = 0
        self._lock = threading.Lock()

    def __call__(self, hashes: pa.Array) -> pa.Table:
        with self._lock:
            self._look_ups += 1
            if self._look_ups == LOOK_UPS_BEFORE_COPYING + 1:
                with suppress(OSError):
                    self._copy()
        return self._read(hashes)

    def _copy(self) -> None:
        hashes, lengths = [np.empty(0, np.uint64)], [np.empty(0, np.int64)]
        with tempfile.TemporaryFile(dir=self._folder) as file, self._connection.cursor() as cursor:
            texts = cursor.sql("SELECT text_hash, encode(text) FROM ragmon.passage_texts")
            for batch in texts.to_arrow_reader(_TEXTS_A_BATCH):
                hashes.append(batch[0].to_numpy().copy())
                lengths.append(pc.binary_length(batch[1]).to_numpy())
                file.writelines(batch[1].to_pylist())
                if file.tell() > self._most_bytes:
                    return
            file.flush()
            self._descriptor = os.dup(file.fileno())
        every, sizes = np.concatenate(hashes), np.concatenate(lengths)
        order = np.argsort(every)
        self._hashes, self._sizes = every[order], sizes[order]
        self._starts = (np.cumsum(sizes) - sizes)[order]
        if len(every):
            self._read = self._read_copy

    def _read_copy(self, hashes: pa.Array) -> pa.Table:
        wanted = hashes.drop_null().to_numpy()
        places = np.searchsorted(self._hashes, wanted).clip(max=len(self._hashes) - 1)
        places = places[self._hashes[places] == wanted]
        sizes, starts = self._sizes[places].tolist(), self._starts[places].tolist()
        texts = pa.array(list(map(os.pread, repeat(self._descriptor), sizes, starts)), pa.binary())
        return pa.table({"text_hash": self._hashes[places], "text": texts.view(pa.string())})
