"""Decodes an OTLP trace export, protobuf or JSON, into plain spans, in bounded memory."""

import re
from collections.abc import Iterator

from monitor.errors import InputError
from monitor.ingest.mapped_body import Body
from monitor.ingest.otlp import wire_json, wire_protobuf
from monitor.ingest.otlp.signals import refusal, signal_of
from monitor.ingest.otlp.wire_span import Malformed, WireSpan
from monitor.ingest.protobuf_fields import BrokenMessage

_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*["}]')


def is_json(body: Body) -> bool:
    """Protobuf that starts with a newline and a brace has a length or a tag next, not a key."""
    return bool(_JSON_START.match(body)) and (
        body[:2] != b"\n{" or body[-4096:].rstrip()[-1:] == b"}"
    )


def decode(body: Body) -> Iterator[WireSpan | Malformed]:
    """Raises InputError, possibly after some spans."""
    # In protobuf, a metric cannot be told from a span that has no times.
    if signal_of(body) == "logs":
        raise InputError(refusal("logs"))
    try:
        yield from (wire_json if is_json(body) else wire_protobuf).spans(body)
    except BrokenMessage:
        raise InputError("Not an OTLP trace export in protobuf or JSON.") from None
    except wire_json.FAULTS:
        raise InputError("The JSON does not have the shape of an OTLP trace export.") from None
