"""Results as JSON, the same from a command and from the API."""

import dataclasses
import json
import math
from collections.abc import Mapping
from datetime import date
from typing import Any

from monitor.weeks import Week


def to_json(value: object) -> str:
    """Strict JSON: a number that is not finite becomes null."""
    return json.dumps(plain(value), allow_nan=False, default=str)


def plain(value: Any) -> Any:
    """The value as lists, dicts and scalars."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Week):
        return str(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {str(plain(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(plain, value if isinstance(value, list | tuple) else sorted(value)))
    if dataclasses.is_dataclass(value):
        return {f.name: plain(getattr(value, f.name)) for f in dataclasses.fields(value)}
    return plain(value.model_dump()) if hasattr(value, "model_dump") else value
