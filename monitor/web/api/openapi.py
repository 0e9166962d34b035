"""The read API's OpenAPI document, made from its routes' types when it is first asked for."""

from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any, get_type_hints

from fastapi import APIRouter, Response
from fastapi.openapi.utils import get_openapi
from fastapi.routing import APIRoute
from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from monitor.web.api import reading
from monitor.weeks import Week

router = APIRouter()

_FAILURES = {
    "400": "A parameter cannot be used.",
    "401": "A valid token is needed.",
    "403": "The token's role may not read this.",
    "404": "There is no such thing.",
    "503": "The store cannot be read just now.",
}


@dataclass(frozen=True)
class ErrorReply:
    error: str
    """The cause, and what to do about it."""


class _AsSent(GenerateJsonSchema):
    """As `json_values` writes it: every field, and a week as text."""

    def field_is_required(self, field: Any, total: bool) -> bool:
        return True

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> JsonSchemaValue:
        if schema["cls"] is Week:
            return {"type": "string", "pattern": r"^\d{4}-W\d{2}$", "examples": ["2026-W50"]}
        return super().dataclass_schema(schema)


# Tools look for it at the root.
@router.get("/openapi.json")
@router.get("/v1/openapi.json")
def show_document() -> Response:
    return reading.json_reply(document())


@cache
def document() -> dict[str, Any]:
    routes = [route for route in reading.router.routes if isinstance(route, APIRoute)]
    types = (ErrorReply, *(get_type_hints(route.endpoint)["return"] for route in routes))
    # Together, so that they share their parts and the setting reaches every dataclass.
    together: Any = tuple.__class_getitem__(types)
    schema = TypeAdapter(together, config=ConfigDict(use_attribute_docstrings=True)).json_schema(
        mode="serialization", ref_template="#/components/schemas/{model}", schema_generator=_AsSent
    )
    error, *replies = schema["prefixItems"]
    found = get_openapi(title="ragmon", version=version("ragmon"), routes=routes)
    for route, reply in zip(routes, replies, strict=True):
        failures = {status: _response(why, error) for status, why in _FAILURES.items()}
        found["paths"][route.path]["get"]["responses"] = {"200": _response("OK", reply)} | failures
    token = {"token": {"type": "http", "scheme": "bearer"}}
    components = {"schemas": schema["$defs"], "securitySchemes": token}
    return found | {"components": components, "security": [{"token": []}, {}]}


def _response(description: str, schema: JsonSchemaValue) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
