"""The requests of traces as log records, so that they are validated like any others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import to_json
from xxhash import xxh3_64_intdigest

from monitor.config.settings import Settings
from monitor.ingest.batching import FEWEST_FOR_COLUMNS, build_batch
from monitor.ingest.columns import Columns, from_values
from monitor.ingest.json_columns import extra_json
from monitor.ingest.otlp.arrivals import Arrival
from monitor.ingest.otlp.values import Fields
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.limits import MAX_RECORD_BYTES
from monitor.store import padding
from monitor.store.traffic.batch import INSTANT, RECORD, Batch

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONG = ("query", "answer")
_NAMED = frozenset(RECORD.names)
# JSON takes up to six bytes for one, and some more for names and numbers.
_SURELY_FITS = MAX_RECORD_BYTES // 8


@dataclass(slots=True, init=False)
class TraceRequest:
    arrival: Arrival
    """The retriever's span if it is new, else any new span of the trace."""
    span_id: int
    fields: Fields
    """With the `timestamp` in nanoseconds."""
    trace_key: int
    key: int
    """Stays the same when a late span changes the request's id."""

    def __init__(self, arrival: Arrival, span_id: int, fields: Fields) -> None:
        self.arrival, self.span_id, self.fields = arrival, span_id, fields
        self.trace_key = arrival.span.trace_key
        self.key = xxh3_64_intdigest(arrival.trace_id + span_id.to_bytes(8))


def batch_of(requests: list[TraceRequest], now: datetime) -> Batch:
    batch = build_batch(payloads_of(requests), _plain_parser(), now)
    rows = batch.requests
    id_hashes = pa.array([one.key for one in requests], pa.uint64()).take(rows["position"])
    column = rows.schema.get_field_index("id_hash")
    return replace(batch, requests=rows.set_column(column, "id_hash", id_hashes))


def payloads_of(requests: list[TraceRequest]) -> Payloads:
    def origin(position: int) -> str:
        one = requests[position]
        return f"{one.arrival.origin}, trace {one.arrival.trace_id.hex()} span {one.span_id:016x}"

    records = [request.fields for request in requests]
    # As JSON, a long text would be held several times over.
    are_few = len(records) < FEWEST_FOR_COLUMNS and _longest_text(records) <= _SURELY_FITS
    return Payloads(
        "otlp",
        _AsJson(records),
        origin,
        lambda position: requests[position].key,
        refused={
            position: one.arrival.problem
            for position, one in enumerate(requests)
            if one.arrival.problem and one.arrival.span.span_id == one.span_id
        },
        columns=None if are_few else partial(_columns, records),
    )


class _AsJson(Sequence[bytes]):
    """Each is written only when it is asked for, which few are."""

    def __init__(self, records: list[Fields]) -> None:
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return _AsJson(self._records[position])
        fields = self._records[position]
        instant = _EPOCH + timedelta(microseconds=fields["timestamp"] // 1000)
        return to_json(fields | {"timestamp": instant})


def _columns(records: list[Fields]) -> Columns:
    columns, present = Columns.empty(len(records)), set[str]().union(*records)
    for name in present & _NAMED:
        values = list(map(dict.get, records, repeat(name)))
        if name == "timestamp":
            columns.arrays[name] = pa.array(np.array(values, np.int64) // 1000, INSTANT)
        elif values[0] is not None or values.count(None) < len(values):
            columns.put(name, from_values(name, values))
    if not present <= _NAMED:
        others = ({k: value for k, value in one.items() if k not in _NAMED} for one in records)
        extras = [extra_json(fields) if fields else None for fields in others]
        columns.arrays["extra"] = pa.array(extras, pa.string())
    for row in np.flatnonzero(padding.widths(pa.record_batch(columns.arrays)) > _SURELY_FITS):
        columns.unread[row] |= len(_AsJson(records)[row]) > MAX_RECORD_BYTES
    return columns


def _longest_text(records: list[Fields]) -> int:
    return max((len(one.get(name) or "") for one in records for name in _LONG), default=0)


@cache
def _plain_parser() -> RecordParser:
    """The mapping is for logs, and spans were made private as they were read."""
    return RecordParser(Settings())
