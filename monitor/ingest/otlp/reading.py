"""Reads OTLP exports as far as is possible without the store."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime

from monitor import allocators
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.ingest.batching import build_batch
from monitor.ingest.mapped_body import Body
from monitor.ingest.otlp.arrivals import Arrival, arrival_of, hidden_weight
from monitor.ingest.otlp.context import Sender
from monitor.ingest.otlp.weights import weight_of
from monitor.ingest.otlp.wire import decode
from monitor.ingest.otlp.wire_span import MOST_ATTRIBUTES, Attributes, Malformed
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.ingest.privacy import Privacy
from monitor.limits import MIB
from monitor.store.traffic.batch import Batch

_WITHOUT_IDS = "Some spans have no valid trace and span id."
_TOO_WIDE = f"Some spans have over {MOST_ATTRIBUTES:,} attributes."
_EXPANDS = "The spans expand to over 1 GiB. Send fewer at a time, or with fewer or shorter tags."

# Weights are roughly bytes of memory.
_PART_WEIGHT, _MOST_WEIGHT = 4 * MIB, 1024 * MIB


@dataclass
class Received:
    """A part of one or more exports that is small enough to store in one go."""

    arrivals: list[Arrival] = field(default_factory=list)
    weight: int = 0
    refused: Counter[str] = field(default_factory=Counter)
    """How many spans were turned down for each reason."""
    undecodable: Batch | None = None

    @property
    def is_full(self) -> bool:
        return self.weight >= _PART_WEIGHT


def read_in_parts(body: Body, origin: str, settings: Settings) -> Iterator[Received]:
    """Each part but the last is full. Raises InputError, possibly after some parts."""
    part, privacy, earlier_weight = Received(), Privacy(settings), 0
    resource: Attributes = {}
    sender, senders_weight = Sender(resource, settings.otlp), 0
    for span in decode(body):
        if isinstance(span, Malformed):
            part.refused[span.value] += 1
            continue
        if span.resource is not resource:
            resource, sender = span.resource, Sender(span.resource, settings.otlp)
            senders_weight = weight_of(sender.tags)
        if span.left_out is None:
            part.refused[_TOO_WIDE] += 1
        elif len(span.trace_id) != 16 or len(span.span_id) != 8 or not any(span.trace_id):
            part.refused[_WITHOUT_IDS] += 1
        elif earlier_weight > _MOST_WEIGHT:
            part.refused[_EXPANDS] += 1
        else:
            part.arrivals.append(arrival_of(span, origin, sender, privacy))
            part.weight += span.size + hidden_weight(part.arrivals[-1], senders_weight)
        del span
        if part.weight >= _PART_WEIGHT:
            earlier_weight += part.weight
            allocators.release_freed()
            yield part
            part = Received()
    yield part


def read_exports(payloads: Payloads, settings: Settings, now: datetime) -> Iterator[Received]:
    """For a source that cannot answer its sender: an export that is not OTLP becomes a reject."""
    joined, refused = Received(), dict(payloads.refused)
    for position, body in enumerate(payloads.data):
        if position in refused:
            continue
        try:
            for part in read_in_parts(body, payloads.origin(position), settings):
                joined.arrivals += part.arrivals
                joined.weight += part.weight
                if part.refused:
                    refused[position] = next(iter(part.refused))
                if joined.is_full:
                    yield joined
                    joined = Received()
        except InputError as error:
            refused[position] = str(error)
    if refused:
        # Without their content: it is not text, so it could be neither redacted nor replayed.
        blanks = [b""] * len(payloads.data)
        rejected = replace(payloads, source="otlp", data=blanks, refused=refused, skip_blank=True)
        joined.undecodable = build_batch(rejected, RecordParser(settings), now)
    yield joined
