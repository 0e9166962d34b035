"""Reads a stream of JSON Lines in blocks, in bounded memory whatever the length of a line."""

from collections.abc import Callable, Iterator
from functools import cache
from io import BufferedIOBase

import xxhash

from monitor.ingest.payloads import Payloads
from monitor.limits import MAX_RECORD_BYTES, MIB

_BLOCK_BYTES = 2 * MIB


def read_json_lines(stream: BufferedIOBase, name: str) -> Iterator[Payloads]:
    before = xxhash.xxh3_64()
    first_line = 1
    for block in _blocks(stream):
        lines = block.split(b"\n")[:-1]
        yield Payloads(
            "file", lines, _origins(name, first_line), places(before, lines), skip_blank=True
        )
        before.update(block)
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


def _blocks(stream: BufferedIOBase) -> Iterator[bytes]:
    """Whole lines, each with its newline. Those read before an error are still given out."""
    pending = bytearray()
    try:
        while piece := stream.read1(_BLOCK_BYTES):
            pending += piece
            if len(pending) < _BLOCK_BYTES:
                continue
            if b"\n" in piece:
                end = pending.rindex(b"\n") + 1
                yield bytes(memoryview(pending)[:end])
                del pending[:end]
            elif len(pending) > _BLOCK_BYTES + MAX_RECORD_BYTES:
                # The line is already too long to store, so the rest of it need not be held.
                del pending[_BLOCK_BYTES + MAX_RECORD_BYTES + 1 :]
    except Exception:
        yield bytes(pending[: pending.rfind(b"\n") + 1])
        raise
    if pending:
        yield bytes(pending.removesuffix(b"\n")) + b"\n"
