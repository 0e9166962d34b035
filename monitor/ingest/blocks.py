"""Gathers a file's records into blocks, each record with its origin and place."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

import xxhash

from monitor.ingest.json_lines import places
from monitor.ingest.payloads import Payloads
from monitor.limits import MIB

T = TypeVar("T")

BLOCK_BYTES = 4 * MIB
_BLOCK_RECORDS = 20_000


class Record(NamedTuple):
    where: str
    """Such as "row 7"."""
    data: bytes
    problem: str = ""


def in_blocks(records: Iterable[Record], name: str) -> Iterator[Payloads]:
    before = xxhash.xxh3_64()
    for block in gathered(records, lambda record: len(record.data), lambda _: 1):
        yield _payloads(block, name, before)


def gathered(
    items: Iterable[T], size_of: Callable[[T], int], records_in: Callable[[T], int]
) -> Iterator[list[T]]:
    """A block's worth at a time. Those read before an error are still given out."""
    block: list[T] = []
    size = count = 0
    try:
        for item in items:
            block.append(item)
            size, count = size + size_of(item), count + records_in(item)
            if size >= BLOCK_BYTES or count >= _BLOCK_RECORDS:
                yield block
                block, size, count = [], 0, 0
    except Exception:
        if block:
            yield block
        raise
    if block:
        yield block


def _payloads(block: list[Record], name: str, before: xxhash.xxh3_64) -> Payloads:
    data = [record.data for record in block]
    place = places(before, data)
    before.update(b"\n".join([*data, b""]))
    refused = {position: record.problem for position, record in enumerate(block) if record.problem}
    return Payloads("file", data, lambda n: f"{name} {block[n].where}", place, refused=refused)
