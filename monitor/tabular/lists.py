"""Lists and objects that arrive as text, as in a CSV cell."""

import ast
import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from monitor.limits import MIB
from monitor.tabular.rows import cell_text

# Python's parser needs several hundred times the size of its input.
_LONGEST_LITERAL = MIB
NOTHING = {"", "None", "null", "NULL", "nan", "NaN", "NaT", "<NA>", "N/A", "n/a", "#N/A", "\\N"}
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ITEM = re.compile(rf"{_QUOTED}|[^\s,;'\"][^,;\n]*", re.DOTALL)
_NUMPY_SCALAR = re.compile(rf"({_QUOTED})|\bnp\.\w{{1,12}}\(({_QUOTED}|[^()]{{1,40}})\)", re.DOTALL)
# Titles such as `[EN] Guide; FAQ [old]` only look like a list in brackets.
_CLOSED_EARLY = re.compile(r""".[^'"\[({]*[\])}].""", re.DOTALL)
# A line break after a separator only wraps the list.
_WRAPPED = re.compile(r"(?<=[;|,])[ \r]*+\n")
_LIST_OF_TEXTS = re.compile(r"""\s*\[\s*(['"\]]|None|null|np\.)""")


def list_items(text: str, bare: Callable[[str], Any] = str, marks: str = "\n\r;|,") -> list[Any]:
    """A list in brackets, or split at the first of `marks` that the cell holds.

    So items may hold the later marks: `Smith, J.pdf; b.pdf` is two. `bare` reads unquoted items.
    """
    items = _bracketed(text, bare)
    if items is not None:
        return items
    text = text.strip()
    if "\n" in text:
        text = _WRAPPED.sub("", text)
    mark = next((mark for mark in marks if mark in text), ",")
    return [bare(item.strip()) for item in text.removesuffix(mark).split(mark)] if text else []


def split_list(text: str) -> list[str]:
    """The ids that a person listed. They are asked for commas, so ids may hold a bar."""
    items = list_items(text, marks="\n\r;,|")
    return [word for item in items if (word := cell_text(item).strip())]


def structure(text: str) -> Any:
    """The list or object that the text holds, as JSON or as Python prints one; else the text."""
    stripped = text.strip()
    if stripped[:1] + stripped[-1:] not in ("[]", "{}"):
        return text
    with suppress(ValueError):
        return from_json(stripped)
    # numpy prints ['a' 'b'], which Python would read as the one string 'ab'.
    if len(stripped) <= _LONGEST_LITERAL and ("{" in stripped or "(" in stripped):
        plain = _NUMPY_SCALAR.sub(lambda found: found[1] or found[2], stripped)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return from_json(json.dumps(_literal(plain)))
    return text


def _literal(text: str) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text)


def split_passages(text: str) -> list[Any] | None:
    """Prose holds every separator, so a cell that is not a list is one passage."""
    items = _bracketed(text, unless_null) if _LIST_OF_TEXTS.match(text) else None
    return items if items is not None else [text] if text.strip() else None


def _bracketed(text: str, bare: Callable[[str], Any]) -> list[Any] | None:
    """A list as JSON, Python, numpy or PostgreSQL writes it."""
    found, stripped = structure(text), text.strip()
    if isinstance(found, list):
        return found
    ends = stripped[:1] + stripped[-1:]
    if ends not in ("[]", "{}", "()") or (ends == "()" and "," not in stripped):
        return None
    if _CLOSED_EARLY.match(stripped):
        return None
    items = _ITEM.findall(stripped[1:-1])
    if len(items) == 1 and re.fullmatch(r"[\d\s-]+", items[0]):
        items = items[0].split()
    return [_unquoted(item.strip(), bare) for item in items]


def _unquoted(item: str, bare: Callable[[str], Any]) -> Any:
    if not re.fullmatch(_QUOTED, item, re.DOTALL):
        return bare(item)
    if "\\" in item:
        with suppress(ValueError, SyntaxError):
            return _literal(item).encode(errors="replace").decode()
    return item[1:-1]


def unless_null(word: str) -> str | None:
    return None if word in NOTHING else word
