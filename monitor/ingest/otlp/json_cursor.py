"""Walks through a JSON text, decoding only the parts that are asked for."""

import json
import re
from collections.abc import Iterator
from typing import Any

from monitor.errors import InputError
from monitor.ingest import mapped_body
from monitor.ingest.mapped_body import Body

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_SPACE = re.compile(rb"[ \t\r\n]*+")
_KEY = re.compile(rb"(%b)[ \t\r\n]*+:[ \t\r\n]*+" % _STRING)
_SCALAR = re.compile(rb"%b|[\w.+-]++" % _STRING)
_SEPARATOR = re.compile(rb"[ \t\r\n]*+(?:(,)[ \t\r\n]*+)?")
_TO_PUNCTUATION = re.compile(rb'(?:[^"\[\]{},]++|%b)*+(?:([\[{])|([\]}])|,)' % _STRING)
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|%b)*+(?:([\[{])|([\]}]))' % _STRING)
_LONGEST_KEY = 256
_DECODER = json.JSONDecoder()


class JsonCursor:
    """Raises InputError for what is not JSON, and TypeError for a value of another kind."""

    def __init__(self, body: Body, small_bytes: int, start: int = 0) -> None:
        self._body = body
        self._small_bytes = small_bytes
        self.at = self._after_space(3 if body[:3] == b"\xef\xbb\xbf" and not start else start)
        """The offset of the next value."""
        self._window = ""
        self._window_start = self._window_end = 0
        # The same place, as an offset in the body and as an index in the window.
        self._offset = self._index = 0

    def members(self) -> Iterator[str]:
        """Stops before the value of each key of an object. One that is not read is skipped."""
        for _ in self._entries(b"{", b"}"):
            found = self._match(_KEY)
            self.at = start = found.end()
            is_short = found.end(1) - found.start(1) <= _LONGEST_KEY
            yield self.decode(*found.span(1)) if is_short else ""
            if self.at == start:
                self.skip()

    def items(self) -> Iterator[None]:
        """Stops before each item of an array, which must be read or skipped."""
        return self._entries(b"[", b"]")

    def small_value(self) -> Any:
        """Leaves the cursor where it is, and gives None, for a value that is large or broken."""
        self._move_window()
        try:
            value, end = _DECODER.raw_decode(self._window, self._index)
        except json.JSONDecodeError:
            return None
        size = end - self._index
        if not self._window.isascii():
            size = len(self._window[self._index : end].encode(errors="surrogateescape"))
        if size > self._small_bytes or value is None:
            return None
        self._index, self._offset = end, self.at + size
        self.at = self._offset
        return value

    def skip(self, most_counted: int = 0) -> int:
        """Returns how many values it held, counted only until they are over `most_counted`."""
        if self._next_byte not in (b"{", b"["):
            self.at = self._match(_SCALAR).end()
            return 1
        depth = count = 0
        while True:
            found = self._match(_TO_PUNCTUATION if count <= most_counted else _TO_BRACKET)
            self.at = found.end()
            if found.lastindex != 2:
                count += 1
                depth += found.lastindex == 1
            elif not (depth := depth - 1):
                return count

    def decode(self, start: int, end: int) -> Any:
        try:
            return json.loads(str(memoryview(self._body)[start:end], errors="replace"))
        except json.JSONDecodeError:
            raise _invalid(start) from None

    def discard_what_is_read(self) -> None:
        mapped_body.discard_before(self._body, self.at)

    def require_end(self) -> None:
        if self._after_space(self.at) < len(self._body):
            raise _invalid(self.at)

    @property
    def _next_byte(self) -> bytes:
        return self._body[self.at : self.at + 1]

    def _entries(self, opening: bytes, closing: bytes) -> Iterator[None]:
        if self._next_byte != opening:
            start = self.at
            self.skip()
            if self._body[start : start + 4] == b"null":
                return
            raise TypeError
        self.at = self._after_space(self.at + 1)
        more = self._next_byte != closing
        while more:
            yield
            found = self._match(_SEPARATOR)
            self.at, more = found.end(), bool(found.lastindex)
        if self._next_byte != closing:
            raise _invalid(self.at)
        self.at += 1

    def _move_window(self) -> None:
        """So that it holds any small value that starts at the cursor."""
        needed = min(self.at + self._small_bytes + 1, len(self._body))
        if self._window_start <= self.at and needed <= self._window_end:
            self._index += len(self._text(self._offset, self.at))
            self._index -= len(self._text(self.at, self._offset))
        else:
            self._window_start, self._window_end = self.at, self.at + 2 * self._small_bytes
            self._window, self._index = self._text(self.at, self._window_end), 0
        self._offset = self.at

    def _text(self, start: int, end: int) -> str:
        # Unlike a replacement character, an escape encodes to the bytes that it came from.
        return self._body[start:end].decode(errors="surrogateescape")

    def _match(self, pattern: re.Pattern[bytes]) -> re.Match[bytes]:
        if found := pattern.match(self._body, self.at):
            return found
        raise _invalid(self.at)

    def _after_space(self, at: int) -> int:
        found = _SPACE.match(self._body, at)
        return found.end() if found else at


def _invalid(offset: int) -> InputError:
    return InputError(f"Invalid JSON: it is broken or cut off after byte {offset:,}.")
