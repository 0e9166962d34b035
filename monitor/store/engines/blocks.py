"""The blocks of a DuckDB file, as far as is needed to give the free ones back to the disk."""

import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile

from duckdb import DuckDBPyConnection as Cursor

from monitor.store.engines.copying import tables

_HEADER_BYTES = 4096
_FIRST_BLOCK = 3 * _HEADER_BYTES
_PARTS_OF_A_BLOCK = 64
_NONE = 2**64 - 1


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
    both = (os.pread(file, 48, n * _HEADER_BYTES) for n in (1, 2))
    return max(Header(*struct.unpack("<8x5Q", one)) for one in both)


def takes_holes(folder: Path) -> bool:
    """Whether its file system can take room back from the middle of a file."""
    try:
        with TemporaryFile(dir=folder) as probe:
            probe.truncate(mmap.PAGESIZE)
            _punch(probe.fileno(), 0, mmap.PAGESIZE)
    except (OSError, AttributeError):
        return False
    return True


def release_free(cursor: Cursor, file: int) -> bool:
    """Punches holes where the blocks are free. False where that cannot be done safely.

    Call it straight after a checkpoint, with nothing written in between.
    """
    layout = header(file)
    with suppress(struct.error, OverflowError, OSError):
        free = _free_blocks(file, layout)
        if _are_free(cursor, free):
            for block in free:
                _punch(file, layout.offset(block), layout.block_bytes)
            return True
    return False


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


def _are_free(cursor: Cursor, blocks: set[int]) -> bool:
    """Asks DuckDB too, in case a later release lays the file out differently."""
    in_use = [
        "SELECT block_id FROM pragma_metadata_info('ragmon')",
        *(
            f"SELECT unnest([block_id] || additional_block_ids) "
            f"FROM pragma_storage_info('ragmon.{table}')"
            for table in tables(cursor)
        ),
    ]
    used = {block for (block,) in cursor.execute(" UNION ".join(in_use)).fetchall()}
    sql = "SELECT free_blocks FROM pragma_database_size() WHERE database_name = 'ragmon'"
    return len(blocks) == cursor.execute(sql).fetchall()[0][0] and blocks.isdisjoint(used)
