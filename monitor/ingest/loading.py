"""Loads a long run of records: the next batch is validated while the last one is written."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import TypeVar

import pyarrow as pa

from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.limits import MIB
from monitor.store import BATCH_ROWS
from monitor.store.traffic.append import Counts, append
from monitor.store.traffic.batch import Batch
from monitor.store.traffic.passages import used_by
from monitor.workspace import Workspace

T = TypeVar("T")

# Each write has a fixed cost, so small records go several row groups at a time.
_ENOUGH_BYTES, _MOST_BYTES = 24 * MIB, 96 * MIB
_REJECTS_SHOWN = 5


@dataclass
class Loaded:
    """What is on disk so far. It stays true if the load ends in an error."""

    counts: Counts = field(default_factory=Counts)
    first_rejects: list[str] = field(default_factory=list)

    def add(self, counts: Counts, rejects: pa.Table) -> None:
        self.counts += counts
        shown = rejects.slice(0, _REJECTS_SHOWN - len(self.first_rejects))
        self.first_rejects += [f"{row['origin']}: {row['reason']}" for row in shown.to_pylist()]


def store_batch(ws: Workspace, batch: Batch) -> Counts:
    return append(ws.db, batch).counts


def load(
    blocks: Iterable[Payloads],
    parser: RecordParser,
    store: Callable[[Batch], Counts],
    loaded: Loaded,
) -> None:
    def write(batch: Batch) -> None:
        loaded.add(store(batch), batch.rejects)

    write_behind(_gathered(build_batch(b, parser, datetime.now(UTC)) for b in blocks), write)


def write_behind(batches: Iterable[T], write: Callable[[T], None]) -> None:
    """Makes the next batch while the last one is written."""
    writing: Future[None] | None = None
    with ThreadPoolExecutor(1, "write") as writer:
        try:
            for batch in batches:
                if writing:
                    writing.result()
                writing = writer.submit(write, batch)
                del batch
        finally:
            if writing:
                writing.result()


def _gathered(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Joins batches into whole row groups. Those read before an error are still given out."""
    held: list[Batch] = []
    rows = size = 0
    failure = None
    try:
        for batch in batches:
            held.append(batch)
            rows, size = rows + len(batch.requests), size + batch.nbytes
            fills_a_group = rows % BATCH_ROWS < len(batch.requests) and rows >= BATCH_ROWS
            if (fills_a_group and size >= _ENOUGH_BYTES) or size >= _MOST_BYTES:
                # The last batch is cut, so that no sliver follows each whole one.
                cut = len(batch.requests) - rows % BATCH_ROWS * fills_a_group
                head, tail = batch.requests[:cut], batch.requests[cut:]
                held[-1] = _with_only(batch, head)
                yield Batch.join(held)
                rest = replace(batch, feedback=batch.feedback[:0], rejects=batch.rejects[:0])
                held = [_with_only(rest, tail)]
                rows, size = len(held[0]), 0
    except Exception as error:
        failure = error
    if held:
        yield Batch.join(held)
    if failure:
        raise failure


def _with_only(batch: Batch, requests: pa.Table) -> Batch:
    passages = used_by(batch.passages, requests) if len(batch.passages) else batch.passages
    return replace(batch, requests=requests, passages=passages)
