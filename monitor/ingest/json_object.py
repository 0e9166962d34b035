"""A raw record as Python objects, for the paths that must look inside before validation."""

import codecs
from typing import Any

from pydantic_core import from_json

from monitor.tabular.cut_text import mended_json


def as_logged(payload: bytes) -> dict[str, Any] | None:
    """None for anything but a sound JSON object."""
    try:
        record = from_json(payload, cache_strings="keys")
    except ValueError:
        return None
    return record if type(record) is dict else None


def as_object(payload: bytes) -> dict[str, Any] | None:
    """None for anything but a JSON object. Its text may have been cut inside a character."""
    payload = payload.removeprefix(codecs.BOM_UTF8)
    try:
        value = from_json(payload, cache_strings="keys")
    except ValueError:
        mended = mended_json(payload)
        return as_object(mended) if mended != payload else None
    return value if type(value) is dict else None
