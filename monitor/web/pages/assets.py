"""Style sheets, scripts and the icon."""

from fastapi import APIRouter, HTTPException, Response

from monitor.web.rendering import assets

router = APIRouter()

_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# Pages name each file with a digest of its content, so an upgrade is seen at once.
_HEADERS = {"Cache-Control": "max-age=86400", "X-Content-Type-Options": "nosniff"}


@router.get("/static/{name}")
async def static_file(name: str) -> Response:
    if name not in assets():
        raise HTTPException(404)
    return Response(assets()[name], headers=_HEADERS, media_type=_TYPES[name.rpartition(".")[2]])
