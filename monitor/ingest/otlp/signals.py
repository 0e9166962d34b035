"""Tells an OTLP export from a log record, and which signal it carries. It decodes nothing."""

import re
from contextlib import suppress
from itertools import islice

from monitor.errors import InputError
from monitor.ingest.mapped_body import Body
from monitor.ingest.protobuf_fields import FIRST, SECOND, BrokenMessage, fields, messages

_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"resource_?(spans|logs|metrics)"\s*:', re.IGNORECASE)
_IN_JSON = {b"spans": "traces", b"logs": "logs", b"metrics": "metrics"}
# The tags of the times, and of a log's severity. No other signal has them with these wire types.
_OF_A_SPAN = {7 << 3 | 1, 8 << 3 | 1}
_OF_A_LOG = {1 << 3 | 1, 11 << 3 | 1, 2 << 3}
_LOG_BODY = 5 << 3 | 2
_MOST_LOOKED_AT = 64


class NotLogRecords(InputError):
    """An OTLP export has come where ragmon's own records are expected."""

    def __init__(self, signal: str) -> None:
        super().__init__(refusal(signal))


def refusal(signal: str) -> str:
    if signal == "traces":
        return (
            "These are OTLP traces, not log records, and they were not stored. "
            "Send them to /v1/traces, or to the topic in kafka.otlp_topic."
        )
    return (
        f"These are OTLP {signal}, which ragmon does not read, and they were not stored. "
        f"Export only traces to ragmon: take it out of the Collector's {signal} pipeline, "
        f"or set OTEL_{signal.upper()}_EXPORTER=none."
    )


def signal_of(body: Body) -> str | None:
    """`traces`, `logs` or `metrics`, by how the body starts. None for what is not OTLP."""
    if named := _JSON.match(body):
        return _IN_JSON[named[1].lower()]
    if body[:1] != bytes([FIRST]):
        return None
    signals = set()
    with suppress(BrokenMessage):
        for group in islice(messages(body, FIRST, 0, len(body)), _MOST_LOOKED_AT):
            for scope in islice(messages(body, SECOND, *group), _MOST_LOOKED_AT):
                for item in islice(messages(body, SECOND, *scope), _MOST_LOOKED_AT):
                    signals.add(_signal_of_item(body, *item))
                    if "traces" in signals:
                        return "traces"
    return min(signals, default=None)


def _signal_of_item(body: Body, start: int, end: int) -> str:
    found = {tag: at for tag, at, _ in islice(fields(body, start, end), _MOST_LOOKED_AT)}
    if found.keys() & _OF_A_SPAN:
        return "traces"
    if found.keys() & _OF_A_LOG:
        return "logs"
    # A log with no time is known by its body, which is a message where a span has its name.
    at = found.get(_LOG_BODY)
    return "logs" if at and FIRST not in found and body[at : at + 1] == b"\n" else "metrics"
