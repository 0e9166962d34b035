"""Turns framed records into JSON. A frame is a 0 and a schema's id, or a 1 and its GUID."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from uuid import UUID

from pydantic_core import to_json

from monitor.config.settings import Settings
from monitor.ingest.json_object import as_object
from monitor.ingest.payloads import Payloads
from monitor.ingest.privacy import Privacy
from monitor.ingest.schemas.registry import Registry, Undecodable

Decode = Callable[[bytes], bytes]

# No id is 0, or gets as far as "{", with which JSON in UTF-16 would go on.
_FRAME = re.compile(rb"\x00(?!\x00{4})[\x00-z].{3}|\x01.{16}", re.DOTALL)
_MOST_SCHEMAS = 1_000
_NO_REGISTRY = "set schema_registry.url, and run `ragmon rejects replay`"


class Unframer:
    """Keeps the schemas that it has fetched, which never change."""

    def __init__(self, settings: Settings) -> None:
        self._registry = Registry(settings) if settings.schema_registry.url else None
        self._is_private = Privacy(settings).is_on
        self._decoders: dict[bytes, Decode] = {}

    def unframed(self, payloads: Payloads) -> Payloads:
        """Raises SchemasUnavailable. A record that is at fault itself is marked as refused."""
        framed = [n for n, payload in enumerate(payloads.data) if payload < b"\x02"]
        if not framed:
            return payloads
        data, refused = list(payloads.data), dict(payloads.refused)
        # Not kept for longer, since a missing schema may yet be registered.
        unusable: dict[bytes, str] = {}
        for position in framed:
            if not (frame := _FRAME.match(data[position])):
                continue
            try:
                data[position] = self._decode(frame[0], data[position][frame.end() :], unusable)
                refused.pop(position, None)
            except Undecodable as error:
                refused[position] = f"written with registry schema {_id_in(frame[0])}: {error}"
                # What cannot be decoded cannot be redacted. A replay reads it from Kafka again.
                if self._is_private:
                    data[position] = b""
        return replace(payloads, data=data, refused=refused)

    def _decode(self, frame: bytes, body: bytes, unusable: dict[bytes, str]) -> bytes:
        if frame not in self._decoders and frame not in unusable:
            if len(self._decoders) >= _MOST_SCHEMAS:
                self._decoders.clear()
            try:
                self._decoders[frame] = self._decoder(_id_in(frame))
            except Undecodable as error:
                unusable[frame] = str(error)
        if frame not in unusable:
            return self._decoders[frame](body)
        if as_object(body) is None:
            raise Undecodable(unusable[frame])
        return body  # JSON can be read without its schema.

    def _decoder(self, schema_id: int | UUID) -> Decode:
        if not self._registry:
            raise Undecodable(_NO_REGISTRY)
        schema = self._registry.schema(schema_id)
        if schema.kind == "JSON":
            return bytes
        if schema.kind == "AVRO":
            from monitor.ingest.schemas import avro

            read = avro.reader(schema, self._registry.referenced(schema).values())
        elif schema.kind == "PROTOBUF":
            from monitor.ingest.schemas import protobuf

            read = protobuf.reader(schema, self._registry.referenced(schema))
        else:
            raise Undecodable(f"its type {schema.kind[:40]} is not Avro, Protobuf or JSON")
        return lambda body: _as_json(read(body))


def _id_in(frame: bytes) -> int | UUID:
    return UUID(bytes=frame[1:]) if frame[0] else int.from_bytes(frame)


def _as_json(value: Any) -> bytes:
    if type(value) is str:
        return value.encode()
    if type(value) is dict:
        # A schema gives every record every field, and a late thumb must not look like a request.
        is_thumb = value.get("query") is None and value.get("feedback") is not None
        unset: tuple[object, ...] = (None, [], ()) if is_thumb else (None,)
        value = {name: field for name, field in value.items() if field not in unset}
    return to_json(value, bytes_mode="base64")
