"""Reads Avro. Unions give their value, and logical types their meaning."""

import json
from collections.abc import Callable, Iterable
from io import BytesIO
from typing import Any

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from monitor.ingest.schemas.registry import Schema, Undecodable

# The library allows each record ten million, which five bytes can claim.
_SPARE_FREE_VALUES = 1_000
_DEEPEST = 100
_TOO_DEEP = "a type that no schema can name"
_TAKES_NO_BYTES = "ragmon-takes-no-bytes"


class _Bounds:
    """Bounds what is read by the size of the record, whatever lengths it claims."""

    def __init__(self, named: dict[str, Any]) -> None:
        self.free_values = 0
        """How many more values that take no bytes the record may have."""
        self._named = named
        self._resolved: dict[tuple[str, int], Any] = {}

    def bounded(self, schema: Any, depth: int = 0) -> Any:
        """With each named type in its place, which is also quicker to read."""
        if depth > _DEEPEST:
            return _TOO_DEEP
        if type(schema) is list:
            # Its index takes a byte.
            return [one if one == "null" else self.bounded(one, depth) for one in schema]
        if schema == "null":
            schema = {"type": "null"}
        if type(schema) is str:
            if schema in self._named and (schema, depth) not in self._resolved:
                self._resolved[schema, depth] = self.bounded(self._named[schema], depth)
            return self._resolved.get((schema, depth), schema)
        kind = schema["type"]
        if kind in ("record", "error") and schema["fields"]:
            inner = (f | {"type": self.bounded(f["type"], depth + 1)} for f in schema["fields"])
            return schema | {"fields": list(inner)}
        if part := {"array": "items", "map": "values"}.get(kind):
            return schema | {part: self.bounded(schema[part], depth + 1)}
        if kind in ("null", "record", "error"):
            return schema | {"logicalType": _TAKES_NO_BYTES, "bounds": self}
        return schema


def _counted(value: Any, schema: Any, _: object) -> Any:
    schema["bounds"].free_values -= 1
    if schema["bounds"].free_values < 0:
        raise Undecodable("the record does not fit it (it claims too many empty values)")
    return value


LOGICAL_READERS.update(
    {f"{kind}-{_TAKES_NO_BYTES}": _counted for kind in ("null", "record", "error")}
)


def reader(schema: Schema, referenced: Iterable[Schema]) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    try:
        for other in referenced:
            parse_schema(_loaded(other), named)
        # The library takes only a record as already parsed. This one adds no bytes.
        field = {"name": "value", "type": _loaded(schema)}
        holder = parse_schema({"type": "record", "name": "ragmon.Value", "fields": [field]}, named)
        bounds = _Bounds(named)
        holder = bounds.bounded(holder) | {"__named_schemas": {}}
    except Exception as error:  # The library raises whatever the fault leads to.
        raise Undecodable(f"it is not valid Avro ({str(error)[:200]})") from None

    def read(data: bytes) -> Any:
        stream, bounds.free_values = BytesIO(data), _SPARE_FREE_VALUES + len(data)
        try:
            held: Any = schemaless_reader(stream, holder, handle_unicode_errors="replace")
        except Undecodable:
            raise
        except Exception as error:
            if error.args == (_TOO_DEEP,):
                raise Undecodable(f"the record is nested over {_DEEPEST} deep") from None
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
