"""Stores the exports of a file, or shows the requests that they would make."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

import pyarrow as pa

from monitor.config.settings import Settings
from monitor.control import Session
from monitor.ingest.loading import Loaded, write_behind
from monitor.ingest.otlp.arrivals import Arrival
from monitor.ingest.otlp.reading import Received, read_exports
from monitor.ingest.otlp.storing import as_log_records, store_counted
from monitor.ingest.payloads import Payloads
from monitor.limits import MIB

# A preview has no store, so it waits for the rest of a trace only while this much more is read.
_PREVIEW_WEIGHT = 64 * MIB


def load_traces(
    blocks: Iterable[Payloads], settings: Settings, session: Session, loaded: Loaded
) -> None:
    def write(part: Received) -> None:
        loaded.add(*session.call(store_counted, part, datetime.now(UTC)))

    parts = (part for one in blocks for part in read_exports(one, settings, datetime.now(UTC)))
    write_behind(parts, write)


def as_records(blocks: Iterable[Payloads], settings: Settings, now: datetime) -> Iterator[Payloads]:
    older: list[Arrival] = []
    newer: list[Arrival] = []
    weight = 0
    for part in (part for block in blocks for part in read_exports(block, settings, now)):
        if part.undecodable:
            yield _refused(part.undecodable.rejects)
        newer += part.arrivals
        weight += part.weight
        if weight > _PREVIEW_WEIGHT:
            going_on = {one.trace_id for one in newer}
            yield as_log_records([one for one in older if one.trace_id not in going_on])
            older, newer, weight = [one for one in older if one.trace_id in going_on] + newer, [], 0
    yield as_log_records(older + newer)


def _refused(rejects: pa.Table) -> Payloads:
    origins, reasons = rejects["origin"].to_pylist(), rejects["reason"].to_pylist()
    return Payloads(
        "otlp", [b""] * len(rejects), origins.__getitem__, refused=dict(enumerate(reasons))
    )
