"""The value of an attribute, as a text or as a structure."""

import re
from typing import Any

from pydantic_core import from_json

from monitor.ingest.otlp.wire_span import MOST_VALUES, Attributes
from monitor.limits import MAX_NAME_LENGTH
from monitor.tabular.cut_text import mended_json

Fields = dict[str, Any]
"""Parts of a request, under the record's names."""

HIDDEN = "__REDACTED__"

_OBJECT = re.compile(r"<[\w.]+[ (].*>|[A-Z]\w+\(\w+=.*|(page_content|content)=['\".].*", re.DOTALL)


def shown(value: Any) -> str | None:
    """The text of an attribute, unless the application hid it."""
    return value if type(value) is str and value and value != HIDDEN else None


def first_of(attributes: Attributes, keys: tuple[str, ...]) -> Any:
    for key in keys:
        if value := attributes.get(key):
            return value
    return None


def name_in(attributes: Attributes, keys: tuple[str, ...], quoted: bool = False) -> str | None:
    for key in keys:
        if key not in attributes:
            continue
        name = unquoted(attributes[key]) if quoted else attributes[key]
        if type(name) in (str, int) and shown(text := str(name)):
            return text[:MAX_NAME_LENGTH]
    return None


def structured(value: Any) -> Any:
    """An attribute that is sent either as a structure or as JSON. None where it is cut off, or
    would take too much memory."""
    if type(value) is not str:
        return value
    if has_too_many_values(value):
        return None
    try:
        return from_json(value)
    except ValueError:
        if "\\ud" not in value and "\\uD" not in value:
            return None
    try:
        return from_json(mended_json(value.encode()))
    except ValueError:
        return None


def unquoted(value: Any) -> Any:
    """A text that is written as JSON, without its quotes. Any other value stays as it is."""
    if type(value) is str and value.startswith('"') and type(text := structured(value)) is str:
        return text
    return value


def is_printed_object(text: str) -> bool:
    """Instrumentors print what they cannot write as JSON."""
    return bool(_OBJECT.fullmatch(text))


def has_too_many_values(text: str) -> bool:
    return len(text) > MOST_VALUES and sum(map(text.count, ",[{")) > MOST_VALUES
