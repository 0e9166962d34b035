"""Lets many small senders share one commit, which costs about the same for one record or 200."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# While one waits for the disk, the other validates the next group.
_WORKERS = 2
# Below this, most of a group's cost is its commit, so it pays to let the group grow.
_LARGE_BYTES = 256 * 1024
_LONGEST_WAIT_SECONDS = 0.02


@dataclass
class _Group(Generic[Item, Result]):
    items: list[Item] = field(default_factory=list)
    results: list[asyncio.Future[Result]] = field(default_factory=list)
    nbytes: int = 0


class GroupCommit(Generic[Item, Result]):
    """`commit` stores all waiting items in one transaction, and gives a result for each.

    Senders who were just answered often send again at once. So a small group waits for as many
    as the last one had, but for no longer than that one took, and a lone sender never waits.

    Used only from the event loop, which is then woken once for a whole group.
    """

    def __init__(
        self,
        name: str,
        commit: Callable[[Sequence[Item]], Sequence[Result]],
        nbytes: Callable[[Item], int],
    ) -> None:
        self._commit, self._nbytes = commit, nbytes
        self._workers = ThreadPoolExecutor(_WORKERS, name)
        self._waiting = _Group[Item, Result]()
        self._running = self._expected = 0
        self._small_is_running = False
        self._patience: asyncio.TimerHandle | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Finishes the commits that are under way."""
        self._workers.shutdown()

    def submit(self, item: Item) -> asyncio.Future[Result]:
        """The result is set only once the item is on disk."""
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.items.append(item)
        self._waiting.results.append(result)
        self._waiting.nbytes += self._nbytes(item)
        self._commit_if_due()
        return result

    def _commit_if_due(self) -> None:
        group = self._waiting
        if not group.items or self._running == _WORKERS:
            return
        if group.nbytes < _LARGE_BYTES:
            if self._small_is_running or len(group.items) < self._expected:
                return
            self._small_is_running = True
        self._waiting = _Group()
        self._running += 1
        settle = partial(self._settle, group, time.monotonic())
        loop = asyncio.get_running_loop()
        loop.run_in_executor(self._workers, self._commit, group.items).add_done_callback(settle)

    def _settle(
        self, group: _Group[Item, Result], began: float, commit: asyncio.Future[Sequence[Result]]
    ) -> None:
        error = commit.exception()
        for index, result in enumerate(group.results):
            if result.cancelled():
                continue
            if error:
                result.set_exception(error)
            else:
                result.set_result(commit.result()[index])
        self._running -= 1
        if group.nbytes < _LARGE_BYTES:
            self._small_is_running = False
            self._expect(len(group.items) + len(self._waiting.items), time.monotonic() - began)
        else:
            self._commit_if_due()

    def _expect(self, senders: int, seconds: float = 0) -> None:
        if self._patience:
            self._patience.cancel()
        self._expected = senders
        if senders > 1:
            wait = min(seconds, _LONGEST_WAIT_SECONDS)
            self._patience = asyncio.get_running_loop().call_later(wait, self._expect, 0)
        self._commit_if_due()
