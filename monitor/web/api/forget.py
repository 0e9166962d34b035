"""POST /v1/forget, for the system that handles requests for erasure. Only admins reach it."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, ValidationError

from monitor.errors import InputError, describe_invalid
from monitor.limits import MIB
from monitor.subjects import TAG
from monitor.web.context import services
from monitor.web.pages.frame import Now, Ws

router = APIRouter()


def _listed(value: object) -> object:
    values = value if isinstance(value, list) else [value]
    return [str(one) if type(one) is int else one for one in values]


# An empty list must not drop out, and leave a wider subject than was meant.
_Values = Annotated[list[str], BeforeValidator(_listed), Field(min_length=1)]


class _Posted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    user: _Values = []
    session: _Values = []
    request: _Values = []
    source: _Values = []
    pipeline: _Values = []
    tags: Annotated[dict[str, _Values], Field(min_length=1)] = {}
    yes: StrictBool = False


@router.post("/v1/forget", response_model=None)
async def post_forget(request: Request, ws: Ws, now: Now) -> object:
    from monitor.erasure.forgetting import forget

    async with services(request).bodies.read(request, MIB) as body:
        try:
            posted = _Posted.model_validate_json(body)
        except ValidationError as error:
            example = '{"user": "ID", "yes": true}'
            raise InputError(f"{describe_invalid(error, 1)}. Send {example}.") from None
    subject = posted.model_dump(exclude={"tags", "yes"})
    subject |= {TAG + name: values for name, values in posted.tags.items()}
    by = token.name if (token := request.scope["user"]) else "HTTP"
    return await asyncio.to_thread(forget, ws, subject, by, now, confirmed=posted.yes)
