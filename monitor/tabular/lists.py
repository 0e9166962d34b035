"""Lists and objects that arrive as text, as in a CSV cell."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from monitor.tabular import reprs
from monitor.tabular.cut_text import mended_json
from monitor.tabular.rows import cell_text

NOTHING = {"", "None", "null", "NULL", "nan", "NaN", "NaT", "<NA>", "N/A", "n/a", "#N/A", "\\N"}
_QUOTED = re.compile(reprs.QUOTED, re.DOTALL)
_ITEM = re.compile(rf"{reprs.QUOTED}|[^\s,;'\"][^,;\n]*", re.DOTALL)
# Titles such as `[EN] Guide; FAQ [old]` only look like a list in brackets.
_CLOSED_EARLY = re.compile(r""".[^'"\[({]*[\])}].""", re.DOTALL)
# A line break after a separator only wraps the list.
_WRAPPED = re.compile(r"(?<=[;|,])[ \r]*+\n")
_LIST_OF_TEXTS = re.compile(r"""\s*\[\s*(['"\]]|None|null|np\.)""")
# A flat list is left to `_bracketed`, whose caller says what a bare 1.10 is.
_NESTED = re.compile(r"""[{(]|\A\[\s*+(\[|b['"])""")


def list_items(text: str, bare: Callable[[str], Any] = str, marks: str = "\n\r;|,") -> list[Any]:
    """A list in brackets, or split at the first of `marks` that the cell holds.

    So items may hold the later marks: `Smith, J.pdf; b.pdf` is two. `bare` reads unquoted items.
    Raises InputError for printed objects that cannot be read.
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
    if stripped[:1] + stripped[-1:] in ("[]", "{}"):
        with suppress(ValueError):
            return from_json(stripped)
        if "\\u" in stripped:
            with suppress(ValueError):
                return from_json(mended_json(stripped.encode()))
    elif stripped[-1:] != ")" or not reprs.starts_with_call(stripped):
        return text
    if _NESTED.search(stripped):
        with suppress(ValueError):
            return found if isinstance(found := reprs.read_repr(stripped), list | dict) else text
    return text


def split_passages(text: str) -> list[Any] | None:
    """Prose holds every separator, so a cell that is not a list is one passage."""
    stripped = text.strip()
    if not stripped.startswith(("[", "array([", "Document(")):
        return [text] if stripped else None
    if reprs.shows_an_object(stripped) or stripped.startswith(("[{'", "[['")):
        return list_items(stripped)
    if not _LIST_OF_TEXTS.match(text):
        objects = structure(text) if stripped.startswith('[{"') else None
        return objects if isinstance(objects, list) else [text]
    items = _bracketed(text, unless_null)
    return [text] if items is None else items


def _bracketed(text: str, bare: Callable[[str], Any]) -> list[Any] | None:
    """A list as JSON, Python, numpy or PostgreSQL writes it."""
    found, stripped = structure(text), text.strip()
    if isinstance(found, list):
        return found
    if isinstance(found, dict) and reprs.starts_with_call(stripped):
        return [found]
    reprs.refuse_repr(stripped)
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
    if _QUOTED.fullmatch(item):
        return reprs.unquoted(item)
    if item == "..." or reprs.shows_an_object(item):
        raise reprs.unreadable_repr(item)
    return bare(item)


def unless_null(word: str) -> str | None:
    return None if word in NOTHING else word
