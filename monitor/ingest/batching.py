"""Validates raw records and lays them out in columns. Every source goes through here."""

import secrets
from datetime import UTC, datetime, timedelta
from typing import Any

import pyarrow as pa
from pydantic import ValidationError
from pydantic_core import to_json
from xxhash import xxh3_64_intdigest

from monitor.ingest.otlp.signals import refusal, signal_of
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.ingest.texts import split_off_texts
from monitor.limits import KEPT_OF_OVERSIZED, MAX_RECORD_BYTES, MIB
from monitor.records import DEFAULT_PIPELINE, EARLIEST, LATEST, LateFeedback, LogRecord
from monitor.store.traffic.batch import FEEDBACK, INSTANT, RECORD, REJECT, Batch

# Python objects for this many records stay in the processor's cache; 20,000 take twice as long.
_SLICE = 512
# As objects, a long list of short ids takes twenty times its bytes.
_SLICE_BYTES = 2 * MIB
_ROW = pa.struct(
    [
        *RECORD,
        ("position", pa.int64()),
        ("extra", pa.string()),
        ("place", pa.uint64()),
        ("untimed", pa.bool_()),
        ("id_hash", pa.uint64()),
    ]
)
_TOO_LARGE = f"the record is over {MAX_RECORD_BYTES // MIB} MiB; only its start is kept"


def build_batch(payloads: Payloads, parser: RecordParser, now: datetime) -> Batch:
    """Never fails on a record: what cannot be read goes to the batch's rejects."""
    reader = _Reader(payloads, parser, now)
    count, size = len(payloads.data), sum(map(len, payloads.data))
    step = min(_SLICE, _SLICE_BYTES * count // (size + 1) + 1)
    slices = [pa.array(reader.requests(at, at + step), _ROW) for at in range(0, count, step)]
    rows = pa.concat_arrays(slices) if slices else pa.array([], _ROW)
    columns = dict(zip(_ROW.names, rows.flatten(), strict=True))
    columns["timed"] = columns.pop("untimed").is_null()
    columns["pipeline"] = columns["pipeline"].fill_null(DEFAULT_PIPELINE)
    columns["received_at"] = pa.repeat(pa.scalar(now, INSTANT), len(rows))
    columns["top_score"] = _firsts(columns["retrieval_scores"])
    columns["text_hashes"], passages = split_off_texts(columns.pop("retrieved_texts"), columns)
    return Batch(
        pa.table(columns),
        _table(reader.feedback, FEEDBACK),
        _table(reader.rejects, REJECT),
        passages,
    )


class _Reader:
    def __init__(self, payloads: Payloads, parser: RecordParser, now: datetime) -> None:
        self.feedback: list[dict[str, Any]] = []
        self.rejects: list[dict[str, Any]] = []
        self._payloads = payloads
        self._parser = parser
        self._now = now

    def requests(self, start: int, stop: int) -> list[dict[str, Any]]:
        """The requests among these payloads. Feedback and rejects are set aside."""
        parse, refused = self._parser.parse, self._payloads.refused
        rows = []
        for position, payload in enumerate(self._payloads.data[start:stop], start):
            if len(payload) > MAX_RECORD_BYTES:
                self._reject(position, payload, _TOO_LARGE)
                continue
            if position in refused:
                self._reject(position, payload, refused[position])
                continue
            try:
                record: LogRecord | None = parse(payload)
            except ValidationError as error:
                record = self._set_aside(position, payload, error)
            if record is None:
                continue
            row = record.__dict__
            if row["request_id"] is None or row["timestamp"] is None:
                self._identify(position, row)
            if record.__pydantic_extra__:
                row["extra"] = to_json(record.__pydantic_extra__, inf_nan_mode="null")
            row["position"] = position
            row["id_hash"] = xxh3_64_intdigest(row["request_id"].encode())
            rows.append(row)
        return rows

    def _identify(self, position: int, row: dict[str, Any]) -> None:
        place = self._place(position)
        # With neither an id nor a place, it cannot be known again, and need not be looked for.
        knowable = row["request_id"] is not None or place is not None
        if row["request_id"] is None:
            row["request_id"] = f"r-{secrets.randbits(64) if place is None else place:016x}"
        if row["timestamp"] is None:
            row["timestamp"] = self._source_time(position) or self._now
            row.update(untimed=knowable or None, place=place)

    def _set_aside(self, position: int, payload: bytes, error: ValidationError) -> LogRecord | None:
        if self._payloads.skip_blank and not payload.strip():
            return None
        found = self._parser.second_look(payload, error)
        if isinstance(found, LogRecord):
            return found
        if isinstance(found, LateFeedback):
            self.feedback.append(found.model_dump() | self._arrival(position))
        else:
            self._reject(position, payload, found)
        return None

    def _reject(self, position: int, payload: bytes, reason: str) -> None:
        if signal := signal_of(payload):
            # It holds all that an application logs, which nobody meant ragmon to keep.
            payload, reason = b"", refusal(signal)
        elif len(payload) > MAX_RECORD_BYTES:
            payload = payload[:KEPT_OF_OVERSIZED]
        self.rejects.append(
            self._arrival(position)
            | {
                "source": self._payloads.source,
                # A file's name need not be valid Unicode.
                "origin": self._payloads.origin(position).encode(errors="replace"),
                "reason": reason,
                "payload": self._parser.keepable(payload),
                "source_time": self._source_time(position),
            }
        )

    def _arrival(self, position: int) -> dict[str, Any]:
        return {"position": position, "received_at": self._now, "place": self._place(position)}

    def _place(self, position: int) -> int | None:
        return self._payloads.place(position) if self._payloads.place else None

    def _source_time(self, position: int) -> datetime | None:
        millis = self._payloads.times_ms[position] if self._payloads.times_ms else None
        if millis is None or not EARLIEST.timestamp() <= millis / 1000 < LATEST.timestamp():
            return None
        return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=millis)


def _table(rows: list[dict[str, Any]], schema: pa.Schema) -> pa.Table:
    return pa.Table.from_pylist(rows, schema) if rows else pa.Table.from_batches([], schema)


def _firsts(lists: pa.ListArray) -> pa.Array:
    offsets = lists.offsets.to_numpy()
    return lists.values.take(pa.array(offsets[:-1], mask=offsets[:-1] == offsets[1:]))
