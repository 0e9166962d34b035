"""Turn fetched Kafka records into something that the store can append."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain, islice

from xxhash import xxh3_64_intdigest

from monitor.ingest.batching import build_batch
from monitor.ingest.kafka.fetch import Fetched
from monitor.ingest.kafka.unpacking import Record
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.ingest.schemas.framing import Unframer
from monitor.store.database import Database
from monitor.store.traffic.append import appending
from monitor.store.traffic.batch import Batch
from monitor.workspace import Workspace

Write = Callable[[], object]

# Any more are read as they are stored, so that a huge export is never in memory whole.
_TRACE_PARTS_READ_AHEAD = 4


@dataclass
class Parsed:
    logs: Batch | None = None
    traces: Write | None = None

    @contextmanager
    def storing(self, db: Database) -> Iterator[None]:
        """What is written inside commits with the records."""
        with appending(db, self.logs) if self.logs else db.transaction():
            yield
            if self.traces:
                self.traces()


def parse(
    ws: Workspace,
    parser: RecordParser,
    unframer: Unframer,
    fetched: Fetched,
    topic_ids: dict[str, str | None],
) -> Parsed:
    """Does the slow part now, ahead of the transaction that also moves the offsets."""
    now = datetime.now(UTC)
    parsed = Parsed()
    for topic, topic_id in topic_ids.items():
        records = list(chain.from_iterable(fetched[p] for p in fetched if p.topic == topic))
        if not records:
            continue
        if topic == ws.settings.kafka.otlp_topic:
            parsed.traces = _parse_traces(ws, payloads_of(records, topic_id or topic), now)
        else:
            payloads = unframer.unframed(payloads_of(records, topic_id or topic))
            parsed.logs = build_batch(payloads, parser, now)
    return parsed


def _parse_traces(ws: Workspace, payloads: Payloads, now: datetime) -> Write:
    from monitor.ingest.otlp.reading import read_exports
    from monitor.ingest.otlp.storing import store_spans

    parts = read_exports(payloads, ws.settings, now)
    ahead = list(islice(parts, _TRACE_PARTS_READ_AHEAD))

    def write() -> None:
        for part in chain(ahead, parts):
            store_spans(ws, [part], now)

    return write


def payloads_of(records: list[Record], topic_id: str) -> Payloads:
    def origin(index: int) -> str:
        record = records[index]
        return f"{record.topic} partition {record.partition} offset {record.offset}"

    def place(index: int) -> int:
        # The time is part of it because a log that lost its end gives its offsets out again.
        record = records[index]
        where = f"{topic_id} {record.partition} {record.offset} {record.timestamp}"
        return xxh3_64_intdigest(where.encode())

    values = [record.value for record in records]
    tombstones = [n for n, value in enumerate(values) if value is None]
    return Payloads(
        "kafka",
        [value or b"" for value in values],
        origin,
        place,
        times_ms=[record.timestamp if record.timestamp > 0 else None for record in records],
        refused=dict.fromkeys(tombstones, "a tombstone: the Kafka record has no value"),
    )
