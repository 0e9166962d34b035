"""Arrow data that never changes, kept in a bounded amount of memory."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

# Roughly what Python and Arrow spend on a table, apart from its values.
_OVERHEAD_BYTES = 4096


class LeastRecentlyUsed:
    def __init__(self, most_bytes: int) -> None:
        self._room = most_bytes
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Any:
        with self._lock:
            if key not in self._kept:
                return None
            self._kept.move_to_end(key)
            return self._kept[key][0]

    def put(self, key: Hashable, data: Any) -> None:
        size = data.get_total_buffer_size() + _OVERHEAD_BYTES
        with self._lock:
            if key not in self._kept:
                self._kept[key] = data, size
                self._room -= size
            while self._room < 0:
                self._room += self._kept.popitem(last=False)[1][1]
