"""Shows how files would be read, and stores nothing."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pyarrow.compute as pc

from monitor.config.settings import Settings
from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.records import DEFAULT_PIPELINE, LogRecord
from monitor.store.traffic.batch import Batch

_EXAMPLES = 3
_MOST_REASONS = 10


@dataclass
class Reason:
    reason: str
    first_at: str
    records: int = 0


@dataclass
class Preview:
    requests: int = 0
    feedback: int = 0
    rejected: int = 0
    fields: dict[str, int] = field(default_factory=dict)
    """For each field, the requests that have it. An id or time made up at ingest does not count."""
    examples: list[dict[str, Any]] = field(default_factory=list)
    reasons: list[Reason] = field(default_factory=list)
    """The first few different ones."""


def preview(blocks: Iterable[Payloads], parser: RecordParser, now: datetime) -> Preview:
    seen, filled, reasons = Preview(), Counter[str](), dict[str, Reason]()
    for block in blocks:
        # Requests made of spans are already in the record's own form.
        reader = RecordParser(Settings()) if block.source == "otlp" else parser
        batch = build_batch(block, reader, now)
        seen.requests += len(batch.requests)
        seen.feedback += len(batch.feedback)
        seen.rejected += len(batch.rejects)
        filled.update(_filled(batch))
        for position in batch.requests["position"][: _EXAMPLES - len(seen.examples)].to_pylist():
            seen.examples.append(_example(reader, block.data[position]))
        for reject in batch.rejects.select(["origin", "reason"]).to_pylist():
            if reject["reason"] not in reasons and len(reasons) < _MOST_REASONS:
                reasons[reject["reason"]] = Reason(reject["reason"], reject["origin"])
            if known := reasons.get(reject["reason"]):
                known.records += 1
    seen.fields = {name: filled[name] for name in (*LogRecord.model_fields, "extra")}
    seen.reasons = sorted(reasons.values(), key=lambda reason: -reason.records)
    return seen


def _filled(batch: Batch) -> dict[str, int]:
    rows = batch.requests
    present = {name: len(rows) - rows[name].null_count for name in rows.column_names}
    made_up = pc.match_substring_regex(rows["request_id"], "^r-[0-9a-f]{16}$")
    return present | {
        "request_id": len(rows.filter(pc.invert(made_up))),
        "timestamp": len(rows.filter(rows["timed"])),
        "retrieved_texts": present["text_hashes"],
        "pipeline": len(rows.filter(pc.not_equal(rows["pipeline"], DEFAULT_PIPELINE))),
    }


def _example(parser: RecordParser, payload: bytes) -> dict[str, Any]:
    record = parser.record_in(payload)
    assert record is not None
    return vars(record) | {"extra": record.model_extra or None}
