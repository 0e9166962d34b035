"""Asks a Schema Registry for schemas, and tells an outage from a schema that it does not have."""

from contextlib import suppress
from typing import Any
from urllib.parse import quote
from uuid import UUID

import httpx
from pydantic import BaseModel, Field, ValidationError

from monitor import outgoing
from monitor.config.settings import Settings
from monitor.errors import RagmonError
from monitor.ingest.kafka import tls
from monitor.ingest.kafka.oauth import NoToken, access_tokens
from monitor.limits import MIB

_SECTION = "schema_registry"
_TIMEOUT_SECONDS = 10
_MOST_BYTES = 16 * MIB
_MOST_REFERENCES = 500
# No such subject, version or schema. A plain 404 is a wrong address, or a proxy's answer.
_NOT_REGISTERED = (40401, 40402, 40403)


class SchemasUnavailable(RagmonError):
    """The records are not at fault, and can be read once this is put right."""


class Undecodable(Exception):
    """The record, or its schema, is at fault. The message quotes nothing of the record."""


class Reference(BaseModel):
    name: str
    subject: str
    version: int


class Schema(BaseModel):
    kind: str = Field(default="AVRO", alias="schemaType")
    text: str = Field(alias="schema")
    references: list[Reference] | None = None


class Registry:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._kafka = settings.schema_registry, settings.kafka
        assert self._settings.url
        self._url = httpx.URL(self._settings.url.get_secret_value())
        has_files = self._settings.ssl_cafile or self._settings.ssl_certfile
        self._tls = tls.context(self._settings, _SECTION) if has_files else None

    def check(self) -> str:
        kinds = self._get("schemas/types", {})
        if not isinstance(kinds, list):
            raise self._unavailable("the reply is not a registry's", f"check {_SECTION}.url")
        return f"{self._url.host} serves {', '.join(sorted(map(str, kinds)))}"

    def schema(self, schema_id: int | UUID) -> Schema:
        kind = "guids" if isinstance(schema_id, UUID) else "ids"
        schema = self._schema(f"schemas/{kind}/{schema_id}", {})
        if schema is None:
            raise Undecodable(f"the registry at {self._url.host} does not have it")
        return schema

    def referenced(self, schema: Schema) -> dict[str, Schema]:
        """All that it rests on, by name, each after those that it rests on itself."""
        found: dict[str, Schema] = {}
        asked: set[str] = set()

        def follow(referring: Schema) -> None:
            for one in referring.references or ():
                if one.name in asked:
                    continue
                asked.add(one.name)
                if len(asked) > _MOST_REFERENCES:
                    raise Undecodable(f"it refers to over {_MOST_REFERENCES} others")
                path = f"subjects/{quote(one.subject, safe='')}/versions/{one.version}"
                if not (other := self._schema(path, {"deleted": "true"})):
                    raise Undecodable(
                        f"the registry lacks {one.subject} version {one.version}, "
                        "which it refers to"
                    )
                follow(other)
                found[one.name] = other

        follow(schema)
        return found

    def _schema(self, path: str, query: dict[str, str]) -> Schema | None:
        if (reply := self._get(path, query)) is None:
            return None
        try:
            schema = Schema.model_validate(reply)
        except ValidationError:
            raise self._unavailable("the reply is not a schema", f"check {_SECTION}.url") from None
        if schema.kind == "PROTOBUF" and "format" not in query:
            # Already compiled, where the registry can do that.
            with suppress(SchemasUnavailable):
                return self._schema(path, query | {"format": "serialized"}) or schema
        return schema

    def _get(self, path: str, query: dict[str, str]) -> Any:
        """None for what is not registered."""
        try:
            with outgoing.client(
                _TIMEOUT_SECONDS, _MOST_BYTES, self._tls, base_url=self._url
            ) as http:
                reply = http.get(path, params=query, **self._credentials())
        except NoToken as error:
            raise SchemasUnavailable(str(error)) from None
        except httpx.HTTPError as error:
            cause = "not HTTP, or cut short" if isinstance(error, httpx.ProtocolError) else error
            fix = tls.advice(str(error), self._settings, _SECTION)
            raise self._unavailable(
                cause, fix or f"check that it runs, and {_SECTION}.url"
            ) from None
        try:
            value = reply.json()
        except ValueError:
            value = None
        if reply.is_success and value is not None:
            return value
        if isinstance(value, dict) and value.get("error_code") in _NOT_REGISTERED:
            return None
        fix = f"check that it runs, and {_SECTION}.url"
        if reply.status_code in (401, 403):
            fix = (
                f"check {_SECTION}.username and {_SECTION}.password, and that they may read schemas"
            )
        raise self._unavailable(f"HTTP {reply.status_code}", fix)

    def _credentials(self) -> dict[str, Any]:
        if self._settings.oauth:
            return {"headers": {"Authorization": f"Bearer {access_tokens(self._kafka).current()}"}}
        if self._settings.username and self._settings.password:
            return {"auth": (self._settings.username, self._settings.password.get_secret_value())}
        return {}

    def _unavailable(self, cause: object, fix: str) -> SchemasUnavailable:
        return SchemasUnavailable(
            f"Cannot ask the schema registry at {self._url.host} ({cause}); {fix}"
        )
