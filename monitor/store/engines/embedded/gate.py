"""Counts who is using the database, and keeps them out while its file is opened afresh."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class CursorGate:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._inside: dict[int, float] = {}
        self._closed_by: int | None = None

    @property
    def is_inside(self) -> bool:
        return threading.get_ident() in self._inside

    @contextmanager
    def entered(self) -> Iterator[None]:
        """A thread that is inside may always enter again."""
        if self.is_inside:
            yield
            return
        me = threading.get_ident()
        with self._changed:
            self._changed.wait_for(lambda: self._closed_by in (None, me))
            self._inside[me] = time.monotonic()
        try:
            yield
        finally:
            with self._changed:
                del self._inside[me]
                self._changed.notify_all()

    @contextmanager
    def closed(self, seconds: float) -> Iterator[bool]:
        """Yields whether all other threads have left, having waited that long for them."""
        me = threading.get_ident()
        if self._closed_by == me:
            yield True
            return
        with self._changed:
            # Whoever has closed it may be waiting for this thread to leave.
            taken = self._changed.wait_for(
                lambda: self._closed_by is None, seconds if self.is_inside else None
            )
            if taken:
                self._closed_by = me
        try:
            with self._changed:
                alone = taken and self._changed.wait_for(lambda: {*self._inside} <= {me}, seconds)
            yield alone
        finally:
            with self._changed:
                if taken:
                    self._closed_by = None
                self._changed.notify_all()

    def longest_stay(self) -> float:
        """In seconds, of the other threads that are inside."""
        me, now = threading.get_ident(), time.monotonic()
        with self._changed:
            return max((now - at for one, at in self._inside.items() if one != me), default=0)
