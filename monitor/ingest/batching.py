"""Validates raw records and lays them out in columns. Every source goes through here."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import ValidationError
from xxhash import xxh3_64_intdigest

from monitor.ingest.column_checks import Mask, doubtful, firsts
from monitor.ingest.columns import STORED, Columns, joined
from monitor.ingest.json_columns import extra_json, read_columns, slice_length
from monitor.ingest.otlp.signals import refusal, signal_of
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.ingest.texts import named_by_texts, split_off_texts
from monitor.limits import KEPT_OF_OVERSIZED, MAX_RECORD_BYTES, MIB
from monitor.records import DEFAULT_PIPELINE, EARLIEST, LATEST, LateFeedback, LogRecord
from monitor.store.traffic.batch import FEEDBACK, INSTANT, REJECT, Batch

FEWEST_FOR_COLUMNS = 200
"""Checking columns has a fixed cost, which fewer records do not repay."""

# After a batch of mostly doubtful records, so many are not read twice.
_BATCHES_WITHOUT_COLUMNS = 30
_ROW = pa.struct([*STORED, ("position", pa.int64())])
_TOO_LARGE = f"the record is over {MAX_RECORD_BYTES // MIB} MiB; only its start is kept"
_NO_FEEDBACK, _NO_REJECTS = pa.Table.from_batches([], FEEDBACK), pa.Table.from_batches([], REJECT)


def build_batch(payloads: Payloads, parser: RecordParser, now: datetime) -> Batch:
    """Never fails on a record: what cannot be read goes to the batch's rejects."""
    reader = _Reader(payloads, parser, now)
    columns = reader.requests()
    reader.identify(columns)
    ids = columns["request_id"].view(pa.binary()).to_pylist()
    columns["id_hash"] = pa.array(np.fromiter(map(xxh3_64_intdigest, ids), np.uint64, len(ids)))
    if columns["pipeline"].null_count:
        columns["pipeline"] = columns["pipeline"].fill_null(DEFAULT_PIPELINE)
    columns["received_at"] = pa.repeat(pa.scalar(now, INSTANT), len(ids))
    columns["top_score"] = firsts(columns["retrieval_scores"])
    columns["text_hashes"], passages = split_off_texts(columns.pop("retrieved_texts"), columns)
    return Batch(
        pa.table(columns),
        pa.Table.from_pylist(reader.feedback, FEEDBACK) if reader.feedback else _NO_FEEDBACK,
        pa.Table.from_pylist(reader.rejects, REJECT) if reader.rejects else _NO_REJECTS,
        passages,
    )


class _Reader:
    def __init__(self, payloads: Payloads, parser: RecordParser, now: datetime) -> None:
        self.feedback: list[dict[str, Any]] = []
        self.rejects: list[dict[str, Any]] = []
        self._payloads = payloads
        self._parser = parser
        self._now = now

    def requests(self) -> dict[str, pa.Array]:
        """Plainly sound records are taken as columns, and the others one by one."""
        count = len(self._payloads.data)
        columns = self._columns()
        if columns is None:
            return self._one_by_one(range(count))
        arrays = columns.arrays
        ids, texts = arrays["retrieved_doc_ids"], arrays["retrieved_texts"]
        arrays["retrieved_doc_ids"] = named_by_texts(ids, texts)
        left = columns.unread
        if self._parser.privacy.redacts:
            left |= self._parser.privacy.redact_columns(arrays)
        left |= doubtful(arrays)
        left[list(self._payloads.refused)] = True
        if left.sum() > count / 2:
            self._parser.batches_without_columns = _BATCHES_WITHOUT_COLUMNS
        arrays["position"] = pa.array(np.arange(count))
        if not left.any():
            return arrays
        return _merged(arrays, left, self._one_by_one(np.flatnonzero(left).tolist()))

    def _columns(self) -> Columns | None:
        data, parser = self._payloads.data, self._parser
        # A source's own columns would still have the dropped fields.
        offered = None if parser.privacy.drops else self._payloads.columns
        # One that offers them knows best whether its rows are enough for that.
        if len(data) < FEWEST_FOR_COLUMNS and not offered:
            return None
        if parser.batches_without_columns > 0:
            parser.batches_without_columns -= 1
            return None
        return offered() if offered else read_columns(list(data), parser)

    def _one_by_one(self, positions: Sequence[int]) -> dict[str, pa.Array]:
        data = list(map(self._payloads.data.__getitem__, positions))
        step = slice_length(len(data), sum(map(len, data)))
        slices = [
            pa.array(self._rows(positions[at : at + step], data[at : at + step]), _ROW)
            for at in range(0, len(data) or 1, step)
        ]
        return dict(zip(_ROW.names, joined(slices).flatten(), strict=True))

    def _rows(self, positions: Sequence[int], data: list[bytes]) -> list[dict[str, Any]]:
        """The requests among these payloads. Feedback and rejects are set aside."""
        parse, refused = self._parser.parse, self._payloads.refused
        rows = []
        for position, payload in zip(positions, data, strict=True):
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
            if record.__pydantic_extra__:
                row["extra"] = extra_json(record.__pydantic_extra__)
            row["position"] = position
            rows.append(row)
        return rows

    def identify(self, columns: dict[str, pa.Array]) -> None:
        """Gives an id and a time to the requests that were logged without."""
        ids, times, positions = columns["request_id"], columns["timestamp"], columns["position"]
        columns["timed"], columns["place"] = times.is_valid(), pa.nulls(len(ids), pa.uint64())
        if not (ids.null_count or times.null_count):
            return
        place = self._payloads.place
        if ids.null_count:
            unnamed = positions.filter(ids.is_null()).to_pylist()
            numbers = map(place, unnamed) if place else (secrets.randbits(64) for _ in unnamed)
            columns["request_id"] = _filled(ids, [f"r-{number:016x}" for number in numbers])
        if times.null_count:
            untimed = positions.filter(times.is_null()).to_pylist()
            if self._payloads.times_ms:
                times = _filled(times, list(map(self._source_time, untimed)))
            if place:
                places = pa.array(map(place, untimed), pa.uint64())
                absent = pc.invert(columns["timed"])
                columns["place"] = pc.replace_with_mask(columns["place"], absent, places)
            else:
                # With neither an id nor a place, it cannot be known again, and is not looked for.
                columns["timed"] = pc.or_(columns["timed"], ids.is_null())
            columns["timestamp"] = times.fill_null(pa.scalar(self._now, INSTANT))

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


def _merged(
    columns: dict[str, pa.Array], left: Mask, others: dict[str, pa.Array]
) -> dict[str, pa.Array]:
    """In the order of the payloads. `others` are the requests among those that were left."""
    positions = others["position"].to_numpy()
    rows = np.where(left, -1, np.arange(len(left)))
    rows[positions] = len(left) + np.arange(len(positions))
    order = pa.array(rows[rows >= 0])
    if len(positions):
        columns = {name: joined([values, others[name]]) for name, values in columns.items()}
    return {name: values.take(order) for name, values in columns.items()}


def _filled(values: pa.Array, missing: list[Any]) -> pa.Array:
    return pc.replace_with_mask(values, values.is_null(), pa.array(missing, values.type))
