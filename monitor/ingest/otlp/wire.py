"""Decodes an OTLP trace export, protobuf or JSON, into plain spans, in bounded memory."""

import re
from collections.abc import Iterator

from google.protobuf.message import DecodeError

from monitor.errors import InputError
from monitor.ingest.mapped_body import Body
from monitor.ingest.otlp import wire_json, wire_protobuf
from monitor.ingest.otlp.wire_span import WireSpan

_JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*["}]')


def is_json(body: Body) -> bool:
    """Protobuf that starts with a newline and a brace has a length or a tag next, not a key."""
    return bool(_JSON_START.match(body)) and (
        body[:2] != b"\n{" or body[-4096:].rstrip()[-1:] == b"}"
    )


def decode(body: Body) -> Iterator[WireSpan]:
    """Raises InputError, possibly after some spans."""
    try:
        yield from (wire_json if is_json(body) else wire_protobuf).spans(body)
    except DecodeError:
        raise InputError("Not an OTLP trace export in protobuf or JSON.") from None
    except RecursionError:
        raise InputError("The export is nested too deeply.") from None
    except (ValueError, TypeError, AttributeError, KeyError, OverflowError):
        raise InputError("The JSON does not have the shape of an OTLP trace export.") from None
