"""Waiting on another service in a way that never holds up the daemon's shutdown."""

import threading
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeVar

from monitor.errors import StoreUnavailable

T = TypeVar("T")

# A message that is cut off is sent again after the restart, so one under way gets time to finish.
_GRACE_SECONDS = 2
_GIVEN_UP = "The daemon is stopping, so the call was given up."

_stopping: Future[Any] = Future()


def begin() -> None:
    _stopping.set_result(None)


def end() -> None:
    """The process may go on without its daemon, or start another."""
    global _stopping
    _stopping = Future()


def unless_stopping(work: Callable[[], T], seconds: float | None = None) -> T:
    """Raises TimeoutError after `seconds`, and leaves the work to end by itself."""
    stopping = _stopping
    if stopping.done():
        raise StoreUnavailable(_GIVEN_UP)
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    # Not an executor's thread: one that is stuck in a name lookup would be joined at exit.
    threading.Thread(target=run, name="outgoing", daemon=True).start()
    wait([outcome, stopping], seconds, FIRST_COMPLETED)
    if stopping.done() and not wait([outcome], _GRACE_SECONDS).done:
        raise StoreUnavailable(_GIVEN_UP)
    return outcome.result(0)
