"""A raw record as Python objects, for the paths that must look inside before validation."""

import codecs
from typing import Any

from pydantic_core import from_json


def as_object(payload: bytes) -> dict[str, Any] | None:
    """None for anything but a valid JSON object."""
    try:
        value = from_json(payload.removeprefix(codecs.BOM_UTF8), cache_strings="keys")
    except ValueError:
        return None
    return value if type(value) is dict else None
