"""POST /v1/marks, for a deploy script or an indexing job."""

import asyncio
from datetime import UTC, datetime

from fastapi import APIRouter, Request
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from monitor.drift import marks
from monitor.drift.model import Mark
from monitor.errors import InputError
from monitor.limits import MIB
from monitor.web.context import services
from monitor.web.pages.frame import Now, Ws

router = APIRouter()


class _Posted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str
    pipeline: str | None = None
    at: datetime | None = Field(None, validation_alias=AliasChoices("at", "timestamp"))


@router.post("/v1/marks")
async def post_mark(request: Request, ws: Ws, now: Now) -> Mark:
    async with services(request).bodies.read(request, MIB) as body:
        try:
            posted = _Posted.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "The body"
            raise InputError(f'{where}: {first["msg"]}. Send {{"text": "what changed"}}.') from None
    at = posted.at or now
    at = at.replace(tzinfo=at.tzinfo or UTC)
    return await asyncio.to_thread(marks.add, ws, posted.text, at, posted.pipeline)
