"""Puts each question to a live retriever, several at a time, each with a deadline."""

import asyncio
import importlib
import inspect
import signal
import sys
import time
from collections.abc import Callable, Generator, Sequence
from functools import cache
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread, current_thread, main_thread

from monitor.errors import InputError, RagmonError
from monitor.evaluate.golden.cases import Case
from monitor.evaluate.runs.replies import Record, as_record

Retriever = Callable[..., object]
Progress = Callable[[int, int], None]
# A retriever that hangs would otherwise hold a CI job for the timeout times the number of cases.
MOST_TIMEOUTS_IN_A_ROW = 25
LONGEST_TIMEOUT = 86_400
# LangChain's, LlamaIndex's for a retriever and for a query engine, and Haystack's.
_ASKING_METHODS = ("invoke", "retrieve", "query", "run")


def ask_all(
    retriever: Retriever,
    cases: Sequence[Case],
    depth: int,
    concurrency: int,
    timeout: float | None,
    progress: Progress,
) -> list[Record]:
    """One reply for each case. A call that fails gives one that holds the error."""
    if unasked := [case.id for case in cases if not case.question]:
        raise InputError(
            f"A live retriever needs questions, and case {unasked[0]!r} has none. "
            "Score a run file instead, or use a golden set with questions."
        )
    if concurrency < 1 or not (timeout is None or 0 < timeout <= LONGEST_TIMEOUT):
        raise InputError(
            "The concurrency must be 1 or more, and the timeout above 0 and under a day."
        )
    ask = _asker(retriever, {"k": depth, "top_k": depth, "timeout": timeout})
    # Clients such as SQLite's are bound to the caller's thread, but only the main one has alarms.
    if concurrency == 1 and (timeout is None or current_thread() is main_thread()):
        replies = ((index, _ask_here(ask, case, timeout)) for index, case in enumerate(cases))
    else:
        replies = _ask_on_threads(ask, cases, concurrency, timeout or LONGEST_TIMEOUT)
    done: dict[int, Record] = {}
    timeouts = 0
    for index, reply in replies:
        done[index] = reply or {"error": f"no reply within {timeout or LONGEST_TIMEOUT:g} s"}
        progress(len(done), len(cases))
        timeouts = 0 if reply else timeouts + 1
        if timeouts == MOST_TIMEOUTS_IN_A_ROW:
            break
    given_up: Record = {"error": f"given up after {MOST_TIMEOUTS_IN_A_ROW} timeouts in a row"}
    return [done.get(index, given_up) for index in range(len(cases))]


class _OutOfTime(BaseException):
    """Not an Exception, so that a retriever's own error handling lets it through."""


def _ask_here(ask: Callable[[Case], Record], case: Case, timeout: float | None) -> Record | None:
    if timeout is None:
        return ask(case)

    def interrupt(*_: object) -> None:
        raise _OutOfTime

    handler = signal.signal(signal.SIGALRM, interrupt)
    callers_alarm = signal.getitimer(signal.ITIMER_REAL)
    try:
        signal.setitimer(signal.ITIMER_REAL, timeout)
        reply = ask(case)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except _OutOfTime:
        return None
    finally:
        signal.setitimer(signal.ITIMER_REAL, *callers_alarm)
        signal.signal(signal.SIGALRM, handler)
    return reply


def _ask_on_threads(
    ask: Callable[[Case], Record], cases: Sequence[Case], concurrency: int, timeout: float
) -> Generator[tuple[int, Record | None], None, None]:
    """A thread for each call: a pool would lose a worker to each call that never returns."""
    replies: SimpleQueue[tuple[int, Record | None]] = SimpleQueue()
    deadlines: dict[int, float] = {}
    started = 0

    def work(index: int) -> None:
        replies.put((index, ask(cases[index])))

    while deadlines or started < len(cases):
        while started < len(cases) and len(deadlines) < concurrency:
            deadlines[started] = time.monotonic() + timeout
            Thread(target=work, args=[started], daemon=True).start()
            started += 1
        oldest, deadline = next(iter(deadlines.items()))
        try:
            index, reply = replies.get(timeout=max(deadline - time.monotonic(), 0))
        except Empty:
            index, reply = oldest, None
        if deadlines.pop(index, None) is not None:
            yield index, reply


def _asker(retriever: Retriever, options: dict[str, object]) -> Callable[[Case], Record]:
    """Passes the question, and whichever of the options, tenant, tags and case it names."""
    try:
        named = list(inspect.signature(retriever).parameters)[1:]
    except ValueError:
        named = []
    loop = _event_loop()

    def ask(case: Case) -> Record:
        offered = {**options, "tenant": case.tenant, "tags": case.tags, "case": case}
        extras = {name: value for name, value in offered.items() if name in named}
        try:
            reply = retriever(case.question, **extras)
            if inspect.iscoroutine(reply):
                reply = asyncio.run_coroutine_threadsafe(reply, loop).result()
            return as_record(reply)
        except RagmonError as error:
            return {"error": str(error)}
        except (Exception, SystemExit) as error:
            return {"error": f"{type(error).__name__}: {error}"}

    return ask


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One loop for every call, since async clients are bound to the loop that first ran them."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, daemon=True).start()
    return loop


def import_retriever(target: str) -> Retriever:
    """The callable named as package.module:name or path/to/file.py:name."""
    source, _, name = target.rpartition(":")
    if not source or not name:
        raise InputError(f"Name the retriever as module:function, not {target!r}.")
    is_file = source.endswith(".py")
    sys.path[:0] = [str(Path(source).absolute().parent)] * is_file + [str(Path.cwd())]
    try:
        found: object = importlib.import_module(Path(source).stem if is_file else source)
        for part in name.split("."):
            found = getattr(found, part)
    except Exception as error:
        raise InputError(f"Cannot load {target}: {type(error).__name__}: {error}") from None
    if not (function := function_of(found)):
        raise InputError(f"{target} is not callable, and has none of {', '.join(_ASKING_METHODS)}.")
    return function


def function_of(retriever: object) -> Retriever | None:
    """A function itself, or the method by which a framework's retriever is asked."""
    if callable(retriever):
        return retriever
    ways = (getattr(retriever, name, None) for name in _ASKING_METHODS)
    return next((way for way in ways if callable(way)), None)
