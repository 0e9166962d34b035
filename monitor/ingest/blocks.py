"""Gathers a file's records into blocks, each record with its origin and place."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import xxhash

from monitor.ingest.json_lines import places
from monitor.ingest.payloads import Payloads
from monitor.limits import MIB

_BLOCK_BYTES = 4 * MIB
_BLOCK_RECORDS = 20_000


class Record(NamedTuple):
    where: str
    """Such as "row 7"."""
    data: bytes
    problem: str = ""
    as_written: bytes = b""
    """What gives the record its place, where `data` depends on the settings."""


def in_blocks(records: Iterable[Record], name: str) -> Iterator[Payloads]:
    """Those read before an error are still given out."""
    before = xxhash.xxh3_64()
    block: list[Record] = []
    size = 0
    try:
        for record in records:
            block.append(record)
            size += len(record.data)
            if size >= _BLOCK_BYTES or len(block) == _BLOCK_RECORDS:
                yield _payloads(block, name, before)
                block, size = [], 0
    except Exception:
        if block:
            yield _payloads(block, name, before)
        raise
    if block:
        yield _payloads(block, name, before)


def _payloads(block: list[Record], name: str, before: xxhash.xxh3_64) -> Payloads:
    data = [record.data for record in block]
    written = [record.as_written or record.data for record in block]
    place = places(before, written)
    before.update(b"\n".join([*written, b""]))
    refused = {position: record.problem for position, record in enumerate(block) if record.problem}
    return Payloads("file", data, lambda n: f"{name} {block[n].where}", place, refused=refused)
