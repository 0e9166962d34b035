"""Values as Python prints them, which is how pandas saves an object in a cell. Nothing is run.

`Document(id='a')` is read as an object with those fields, and `np.float32(0.5)` as its number.
"""

import ast
import re
import warnings
from contextlib import suppress
from typing import Any

from monitor.errors import InputError
from monitor.tabular.cut_text import without_surrogates

QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(
    rf"""\s*+(?:[bu]?(?P<text>{QUOTED})
    |(?P<number>[-+]?(?:(?:0|[1-9]\d{{0,99}})(?:\.\d*+)?(?:e[-+]?\d++)?|inf|nan)(?![\w.]))
    |<[\w.]++:\ (?P<member>{QUOTED}|\d{{1,9}})>
    |(?P<opaque><[^<>]*+(?:<[^<>]*+>[^<>]*+)*+>|\.\.\.)
    |(?P<call>[A-Za-z_][\w.]*+)\(|(?P<keyword>\w++)=|(?P<name>[A-Za-z_][\w.]*+)
    |(?P<mark>[][(){{}},:])|(?P<end>(?:['"].*+)?\Z))""",
    re.VERBOSE | re.DOTALL,
)
_CONSTANTS = {"None": None, "True": True, "False": False, "np.True_": True, "np.False_": False}
_CLOSING = {"[": "]", "(": ")", "{": "}"}
_WRAPPERS = (
    r"(?:np|numpy)\.\w+|array|tensor|list|dict_keys|dict_values|Index|UUID|ObjectId|Decimal"
    r"|(?:Pure)?(?:Posix|Windows)Path"
)
_WRAPPER = re.compile(_WRAPPERS)
_CALL = rf"""(?:_?[A-Z]\w*+\((?:\w++=|['"\[])|(?:{_WRAPPERS})\([-\d'"\[])"""
_STARTS_WITH_CALL = re.compile(_CALL)
_AN_OBJECT = re.compile(
    rf"""[\s\[({{]*+(?:{_CALL}|<[^<>]{{1,200}}\ at\ 0x|page_content=['"]|Node\ ID:\ )""", re.VERBOSE
)
# As pandas shortens a list for display, and as it prints a Series.
_SHORTENED = re.compile(r"\[[^\]]*\.\.\.|.*\bdtype: \w+", re.DOTALL)
_DEEPEST = 50
UNREADABLE = (
    "is a printed Python object that is cut short or does not show its values. "
    "Save the ids, or the objects as JSON"
)


class _Unknown:
    """Stands for what a repr does not show: `<Thing object at 0x7f>`, or `...`."""


class _CutOff(ValueError):
    pass


def read_repr(text: str) -> Any:
    """Raises ValueError unless it shows the whole value. Only a field's value may be unknown."""
    reader = _Reader(text)
    value = reader.value(0)
    if value is _Unknown or reader.kind != "end" or reader.token:
        raise ValueError("not a whole value")
    return value


def starts_with_call(text: str) -> bool:
    return bool(_STARTS_WITH_CALL.match(text))


def shows_an_object(text: str) -> bool:
    """Whether the text starts as an object or a list of objects is printed, as no id does."""
    return bool(_AN_OBJECT.match(text))


def refuse_repr(text: str) -> None:
    """For text that could not be read as a value, and would otherwise be taken for ids."""
    may_be_cut = "..." in text or "dtype" in text or (text[:1] == "[" and text[-1] != "]")
    if shows_an_object(text) or (may_be_cut and (_SHORTENED.fullmatch(text) or _has_gaps(text))):
        raise unreadable_repr(text)


def read_id(text: str) -> str:
    """An id by itself, which may be printed as `np.int64(7)` or `UUID('...')`."""
    if not shows_an_object(text):
        return text
    with suppress(ValueError):
        if isinstance(value := read_repr(text), str | int):
            return str(value)
    raise unreadable_repr(text)


def unreadable_repr(text: str) -> InputError:
    return InputError(f"{text[:40]!r} {UNREADABLE}")


def _has_gaps(text: str) -> bool:
    """A list that breaks off, as at a spreadsheet's limit for a cell, or has items left out."""
    if not text.startswith("["):
        return False
    try:
        return _Reader(text).value(0) is _Unknown
    except ValueError as error:
        return isinstance(error, _CutOff)


def unquoted(token: str) -> str:
    if "\\" not in token:
        return token[1:-1]
    try:
        with warnings.catch_warnings(action="ignore"):
            return without_surrogates(ast.literal_eval(token))
    except (ValueError, SyntaxError):
        return token[1:-1]


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self.kind = self.token = ""
        self._advance()

    def value(self, depth: int) -> Any:
        if self.kind == "end":
            raise _CutOff
        if depth > _DEEPEST:
            raise ValueError("too deep")
        kind, token = self._advance()
        if kind in ("text", "member"):
            return int(token) if token.isdigit() else unquoted(token)
        if kind == "number":
            return int(token) if token.lstrip("+-").isdigit() else float(token)
        if kind == "opaque":
            return _Unknown
        if kind == "name" and token in _CONSTANTS:
            return _CONSTANTS[token]
        if kind == "call":
            items, fields = self._inside(")", depth)
            if items and _WRAPPER.fullmatch(token):
                return items[0]
            return _Unknown if items else fields
        if kind == "mark" and token in _CLOSING:
            items, fields = self._inside(_CLOSING[token], depth)
            # At the top, {1.10,1.20} is PostgreSQL's array of ids, which are no numbers.
            if (items and fields) or (token == "{" and items and not depth):
                raise ValueError("neither a list nor an object")
            if fields or (token == "{" and not items):
                return fields
            return _Unknown if any(item is _Unknown for item in items) else items
        raise ValueError(f"{token!r} is no value")

    def _inside(self, closing: str, depth: int) -> tuple[list[Any], dict[str, Any]]:
        """Commas are optional, since numpy prints none."""
        items, fields = [], {}
        while not self._skip(closing):
            if self.kind == "keyword":
                key = self._advance()[1]
            else:
                key = self.value(depth + 1)
                if closing != "}" or not self._skip(":"):
                    items.append(key)
                    self._skip(",")
                    continue
            # A bare name, as in dtype=object, says nothing that is needed.
            is_bare = self.kind == "name" and self.token not in _CONSTANTS and closing == ")"
            value = self._advance() and _Unknown if is_bare else self.value(depth + 1)
            fields[str(key)] = None if value is _Unknown else value
            self._skip(",")
        return items, fields

    def _skip(self, mark: str) -> bool:
        return self.kind == "mark" and self.token == mark and bool(self._advance())

    def _advance(self) -> tuple[str, str]:
        """Gives the token that was the next one."""
        passed, found = (self.kind, self.token), _TOKEN.match(self._text, self._at)
        if not (found and found.lastgroup):
            raise ValueError("not Python")
        self.kind, self.token, self._at = found.lastgroup, found[found.lastgroup], found.end()
        return passed
