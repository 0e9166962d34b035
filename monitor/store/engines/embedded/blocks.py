"""The blocks of a DuckDB file, to test those in use and give back the room of the others.

The layout is that of the storage version which `attach_statement` fixes.
"""

import mmap
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from duckdb import DuckDBPyConnection as Cursor

from monitor.store.engines.catalog import contents, tables

_HEADER_BYTES = 4096
_FIRST_BLOCK = 3 * _HEADER_BYTES
_PARTS_OF_A_BLOCK = 64
_NONE = 2**64 - 1
_CHECKSUM_START, _CHECKSUM_FACTOR = 5381, np.uint64(0xBF58476D1CE4E5B9)


@dataclass(frozen=True, order=True)
class Header:
    checkpoint: int
    """Counts the checkpoints."""
    catalog: int
    free_list: int
    blocks: int
    block_bytes: int

    def offset(self, block: int) -> int:
        return _FIRST_BLOCK + block * self.block_bytes


def header(file: int) -> Header:
    """Checkpoints write two headers in turn, and the later one counts."""
    both = os.pread(file, 2 * _HEADER_BYTES, _HEADER_BYTES).ljust(2 * _HEADER_BYTES, b"\0")
    return max(Header(*struct.unpack_from("<8x5Q", both, at)) for at in (0, _HEADER_BYTES))


def checkpoint(file: int) -> int:
    return header(file).checkpoint


def in_use(cursor: Cursor) -> dict[int, set[str]]:
    """With what each holds. Those of indexes are left out."""
    owners: dict[int, set[str]] = defaultdict(set)
    listings = {"the list of tables": "SELECT block_id FROM pragma_metadata_info('ragmon')"}
    for table in tables(cursor):
        listings[contents(table)] = (
            "SELECT DISTINCT unnest([block_id] || additional_block_ids) "
            f"FROM pragma_storage_info('ragmon.{table}') WHERE persistent"
        )
    for owner, sql in listings.items():
        for (block,) in cursor.execute(sql).fetchall():
            if block is not None and block >= 0:
                owners[block].add(owner)
    return owners


def is_intact(file: int, layout: Header, block: int) -> bool:
    try:
        data = os.pread(file, layout.block_bytes, layout.offset(block))
    except OSError:
        return False
    if len(data) < layout.block_bytes:
        return False
    words = np.frombuffer(data, "<u8")
    return bool(words[0] == np.bitwise_xor.reduce(words[1:] * _CHECKSUM_FACTOR) ^ _CHECKSUM_START)


def without_free(file: int, size: int) -> Iterator[bytes]:
    """The bytes of a file that has no log, with zeros for whatever the free blocks hold."""
    layout = header(file)
    free = _free_blocks(file, layout)
    yield os.pread(file, _FIRST_BLOCK, 0)
    for block in range(min(layout.blocks, (size - _FIRST_BLOCK) // layout.block_bytes)):
        at, length = layout.offset(block), layout.block_bytes
        yield bytes(length) if block in free else os.pread(file, length, at)


def _takes_holes(folder: Path) -> bool:
    """Whether its file system can take room back from the middle of a file."""
    try:
        with TemporaryFile(dir=folder) as probe:
            probe.truncate(mmap.PAGESIZE)
            _punch(probe.fileno(), 0, mmap.PAGESIZE)
    except (OSError, AttributeError):
        return False
    return True


def release_free(cursor: Cursor, file: int, folder: Path) -> bool:
    """Punches holes where the blocks are free. False where that cannot be done safely.

    Call it straight after a checkpoint, with nothing written in between.
    """
    layout = header(file)
    free = _free_blocks(file, layout)
    sql = "SELECT free_blocks FROM pragma_database_size() WHERE database_name = 'ragmon'"
    agreed = cursor.execute(sql).fetchall() == [(len(free),)] and free.isdisjoint(in_use(cursor))
    if not (agreed and _takes_holes(folder)):
        return False
    for block in free:
        _punch(file, layout.offset(block), layout.block_bytes)
    return True


def _punch(file: int, offset: int, length: int) -> None:
    start = offset + -offset % mmap.PAGESIZE
    whole_pages = (offset + length - start) // mmap.PAGESIZE * mmap.PAGESIZE
    if start + whole_pages <= os.fstat(file).st_size:
        with mmap.mmap(file, whole_pages, offset=start) as pages:
            pages.madvise(mmap.MADV_REMOVE)


def _free_blocks(file: int, layout: Header) -> set[int]:
    words = _words(file, layout, layout.free_list)
    return set(islice(words, min(next(words, 0), layout.blocks)))


def _words(file: int, layout: Header, pointer: int) -> Iterator[int]:
    """Metadata is a chain of parts of blocks, each of which begins by pointing to the next."""
    size = (layout.block_bytes - 8) // _PARTS_OF_A_BLOCK // 8
    while pointer != _NONE:
        part, block = divmod(pointer, 2**56)
        data = os.pread(file, 8 * size, layout.offset(block) + 8 + 8 * size * part)
        pointer, *words = struct.unpack(f"<{size}Q", data)
        yield from words
