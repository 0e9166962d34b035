"""Bodies posted to /v1/logs: one object, an array, or JSON Lines."""

import codecs
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate, chain, islice

from monitor.errors import InputError, TooLarge
from monitor.ingest.batching import build_batch
from monitor.ingest.json_document import BrokenDocument, is_document, split_document
from monitor.ingest.otlp.signals import NotLogRecords, signal_of
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.limits import MAX_BODY_RECORDS
from monitor.store.traffic.append import append
from monitor.workspace import Workspace

_ERRORS_SHOWN = 10


@dataclass(frozen=True)
class Post:
    sender: str
    records: list[bytes]
    nbytes: int


@dataclass
class Receipt:
    stored: int = 0
    duplicates: int = 0
    rejected: int = 0
    errors: list[dict[str, object]] = field(default_factory=list)


def split_body(body: bytes) -> list[bytes]:
    if signal := signal_of(body):
        raise NotLogRecords(signal)
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    if not body:
        raise InputError("The body is empty. Send a JSON object, an array, or JSON Lines.")
    if b"\n" not in body and not body.startswith(b"["):
        return [body]
    records = _whole_document(body)
    if records is None:
        records = body.split(b"\n", MAX_BODY_RECORDS)
    if len(records) > MAX_BODY_RECORDS:
        raise TooLarge(f"The body has over {MAX_BODY_RECORDS:,} records. Send fewer at a time.")
    return [record for record in records if not record.isspace() and record]


def _whole_document(body: bytes) -> list[bytes] | None:
    """The records of an array, or of objects on several lines each; None for any other body."""
    if not is_document(body):
        return None
    try:
        return list(islice(split_document([body]), MAX_BODY_RECORDS + 1))
    except BrokenDocument:
        return None


def store_posts(ws: Workspace, parser: RecordParser, posts: Sequence[Post]) -> list[Receipt]:
    starts = [0, *accumulate(len(post.records) for post in posts)]

    def locate(position: int) -> tuple[int, int]:
        index = bisect_right(starts, position) - 1
        return index, position - starts[index] + 1

    def origin(position: int) -> str:
        index, number = locate(position)
        return f"POST /v1/logs from {posts[index].sender}, record {number}"

    payloads = Payloads("http", list(chain.from_iterable(p.records for p in posts)), origin)
    batch = build_batch(payloads, parser, datetime.now(UTC))
    receipts = [Receipt(stored=len(post.records)) for post in posts]
    for position in append(ws.db, batch).duplicate_positions:
        receipt = receipts[locate(position)[0]]
        receipt.stored -= 1
        receipt.duplicates += 1
    for reject in batch.rejects.select(["position", "reason"]).to_pylist():
        index, number = locate(reject["position"])
        receipt = receipts[index]
        receipt.stored -= 1
        receipt.rejected += 1
        if len(receipt.errors) < _ERRORS_SHOWN:
            receipt.errors.append({"record": number, "reason": reject["reason"]})
    return receipts
