"""Reads a stream of JSON Lines in blocks, in bounded memory whatever the length of a line."""

from collections.abc import Callable, Iterator
from functools import cache
from io import BufferedIOBase

import xxhash

from monitor.ingest.payloads import Payloads
from monitor.limits import MAX_RECORD_BYTES, MIB

_BLOCK_BYTES = 2 * MIB
# Small enough to stay in the processor's cache while it is copied, split and hashed.
_PIECE_BYTES = 256 * 1024


def read_json_lines(stream: BufferedIOBase, name: str, line_end: bytes) -> Iterator[Payloads]:
    before, hashed = xxhash.xxh3_64(), xxhash.xxh3_64()
    first_line = 1
    for lines in _blocks(stream, hashed, line_end):
        yield Payloads(
            "file", lines, _origins(name, first_line), places(before, lines), skip_blank=True
        )
        before = hashed.copy()
        first_line += len(lines)


def places(before: xxhash.xxh3_64, lines: list[bytes]) -> Callable[[int], int]:
    """A line's place is the hash of the file up to its end.

    It stays the same when the file is renamed, compressed or grows, and differs for equal lines
    in one file or in two.
    """
    running = before.copy()

    @cache
    def all_places() -> list[int]:
        found = []
        for line in lines:
            running.update(line + b"\n")
            found.append(running.intdigest())
        return found

    return lambda position: all_places()[position]


def _origins(name: str, first_line: int) -> Callable[[int], str]:
    return lambda position: f"{name} line {first_line + position}"


def _blocks(
    stream: BufferedIOBase, hashed: xxhash.xxh3_64, line_end: bytes
) -> Iterator[list[bytes]]:
    """Lines, which `hashed` has then seen. Those read before an error are still given out."""
    lines: list[bytes] = []
    unended, size = bytearray(), 0
    try:
        while piece := stream.read1(_PIECE_BYTES):
            piece = piece if line_end == b"\n" else piece.replace(line_end, b"\n")
            *ended, rest = piece.split(b"\n")
            if ended:
                hashed.update(unended)
                hashed.update(memoryview(piece)[: len(piece) - len(rest)])
                size += len(unended) + len(piece)
                ended[0], unended = bytes(unended) + ended[0], bytearray()
                lines += ended
            # Once a line is too long to store, the rest of it need not be held.
            if len(unended) <= MAX_RECORD_BYTES:
                unended += rest
            if size >= _BLOCK_BYTES:
                yield lines
                lines, size = [], 0
    except Exception:
        yield lines
        raise
    if lines or unended:
        yield [*lines, bytes(unended)] if unended else lines
