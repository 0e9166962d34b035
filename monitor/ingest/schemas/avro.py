"""Reads Avro. Unions give their value, and logical types their meaning."""

import json
from collections.abc import Callable, Iterable
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader

from monitor.ingest.schemas.registry import Schema, Undecodable


def reader(schema: Schema, referenced: Iterable[Schema]) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    try:
        for other in referenced:
            parse_schema(_loaded(other), named)
        # Only a parsed record carries the types that it refers to. This one adds no bytes.
        field = {"name": "value", "type": _loaded(schema)}
        holder = parse_schema({"type": "record", "name": "ragmon.Value", "fields": [field]}, named)
    except Exception as error:  # The library raises whatever the fault leads to.
        raise Undecodable(f"it is not valid Avro ({str(error)[:200]})") from None

    def read(data: bytes) -> Any:
        stream = BytesIO(data)
        try:
            held: Any = schemaless_reader(stream, holder, handle_unicode_errors="replace")
        except Exception as error:
            raise Undecodable(f"the record does not fit it ({type(error).__name__})") from None
        if stream.tell() < len(data):
            raise Undecodable("the record does not fit it (bytes are left over)")
        return held["value"]

    return read


def _loaded(schema: Schema) -> Any:
    """Without defaults, which play no part in reading, and which registries check less strictly."""
    return json.loads(
        schema.text, object_hook=lambda part: {k: v for k, v in part.items() if k != "default"}
    )
