"""Shares a long scan out among processes, a pipeline to each. Threads would wait for one another.

A worker asks, and this process answers: with the next batch, or with the texts that it names.
"""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import IO, Any

from monitor.child_process import PEER_GONE, start_worker, yield_to_the_daemon
from monitor.drift.identity import ReadTexts
from monitor.drift.scan import Batches, Scanned, ScanStart, scan
from monitor.errors import RagmonError
from monitor.limits import MIB
from monitor.resources import cores, memory_bytes

# Fewer requests do not repay a process's start.
_LEAST_A_WORKER = 200_000
# One process reads for them all, and could not keep more busy.
_MOST_WORKERS = 6
_MEMORY_A_WORKER = 1024 * MIB
_BATCHES_AHEAD = 100
_NICENESS = 10


def scan_shared_out(
    starts: Mapping[str, ScanStart],
    sizes: Mapping[str, float],
    batches: Batches,
    read_texts: ReadTexts,
) -> dict[str, Scanned]:
    """As `scan`. `sizes` are about how many requests each pipeline has in the batches."""
    if len(shares := _shares({name: sizes.get(name, 0) for name in starts})) < 2:
        return scan(starts, batches, read_texts)
    with ExitStack() as running:
        workers = [running.enter_context(_worker(read_texts)) for _ in shares]
        owners = {name: send for send, own in zip(workers, shares, strict=True) for name in own}
        sent = deque(owners[own[0]]({name: starts[name] for name in own}) for own in shares)
        for batch in batches:
            sent.append(owners[batch[0]](batch))
            while sent and (len(sent) > _BATCHES_AHEAD or sent[0].done()):
                sent.popleft().result()
        sent += (send(None) for send in workers)
        return {name: one for reply in sent for name, one in (reply.result() or {}).items()}


def _shares(sizes: Mapping[str, float]) -> list[list[str]]:
    """The largest first, each to the worker that has least so far."""
    wanted = min(int(sum(sizes.values()) // _LEAST_A_WORKER), _MOST_WORKERS)
    room = min(cores(), memory_bytes() // _MEMORY_A_WORKER)
    shares: list[list[str]] = [[] for _ in range(max(min(wanted, room), 1))]
    loads = [0.0] * len(shares)
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        least = loads.index(min(loads))
        shares[least].append(name)
        loads[least] += sizes[name]
    return [own for own in shares if own]


@contextmanager
def _worker(read_texts: ReadTexts) -> Iterator[Callable[[object], Future[Any]]]:
    """Gives a function that sends it a message. The reply is what it has found, once it ends."""

    def exchange(message: object) -> Any:
        assert process.stdin and process.stdout
        try:
            while isinstance(reply := _ask(process.stdin, process.stdout, message), list):
                message = read_texts(*reply)
        except PEER_GONE:
            raise RagmonError(
                f"A process of drift detection ended with status {process.wait()}, perhaps for "
                "lack of memory. Nothing is lost: the next run does its work again."
            ) from None
        return reply

    process, thread = start_worker(__name__), ThreadPoolExecutor(1, "drift")
    try:
        yield lambda message: thread.submit(exchange, message)
    finally:
        process.kill()
        thread.shutdown(cancel_futures=True)
        process.communicate()


def _ask(out: IO[bytes], answers: IO[bytes], message: object) -> Any:
    pickle.dump(message, out, pickle.HIGHEST_PROTOCOL)
    out.flush()
    return pickle.load(answers)


def main() -> None:
    yield_to_the_daemon(_NICENESS)
    ask = partial(_ask, sys.stdout.buffer, sys.stdin.buffer)
    # It ends with the process that started it.
    with suppress(*PEER_GONE):
        starts = pickle.load(sys.stdin.buffer)
        ask(scan(starts, iter(partial(ask, None), None), lambda hashes: ask([hashes])))


if __name__ == "__main__":
    main()
