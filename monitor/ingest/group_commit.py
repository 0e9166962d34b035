"""Lets many small senders share one commit, which costs about the same for one record or 1,000."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# While one waits for the disk, the other validates the next group.
_WORKERS = 2


class GroupCommit(Generic[Item, Result]):
    """`commit` stores all waiting items in one transaction, and gives a result for each."""

    def __init__(self, name: str, commit: Callable[[Sequence[Item]], Sequence[Result]]) -> None:
        self._commit = commit
        self._waiting: queue.SimpleQueue[tuple[Item, Future[Result]] | None] = queue.SimpleQueue()
        self._workers = [threading.Thread(target=self._work, name=name) for _ in range(_WORKERS)]

    def __enter__(self) -> Self:
        for worker in self._workers:
            worker.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Finishes what was submitted."""
        self._waiting.put(None)
        for worker in self._workers:
            worker.join()

    def submit(self, item: Item) -> Future[Result]:
        """The result is set only once the item is on disk."""
        done: Future[Result] = Future()
        done.set_running_or_notify_cancel()
        self._waiting.put((item, done))
        return done

    def _work(self) -> None:
        while True:
            taken = [self._waiting.get()]
            with suppress(queue.Empty):
                while True:
                    taken.append(self._waiting.get_nowait())
            if group := [entry for entry in taken if entry]:
                self._settle(group)
            if len(group) < len(taken):
                self._waiting.put(None)
                return
            del taken, group

    def _settle(self, group: list[tuple[Item, Future[Result]]]) -> None:
        try:
            results = self._commit([item for item, _ in group])
        except Exception as error:
            for _, done in group:
                done.set_exception(error)
        else:
            for (_, done), result in zip(group, results, strict=True):
                done.set_result(result)
