"""Streams the open file as of one instant, which needs no room and next to no memory."""

import os
import tarfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain
from typing import BinaryIO

from monitor.limits import MIB
from monitor.store.engines.embedded import blocks, copying
from monitor.store.engines.embedded.log_mark import log_path, mark_path
from monitor.store.engines.embedded.store_file import StoreFile
from monitor.store.engines.engine import refuse_if

_ROOM_BEYOND_THE_LOG = 16 * MIB


def write(store: StoreFile, out: BinaryIO, stopping: threading.Event) -> int:
    """Returns how many requests it holds.

    It is a DuckDB file. On a disk too full for a checkpoint, it is a tar of that and its log.
    """
    with store.checkpoint_lock, ExitStack() as held:
        with store.alone(partial(refuse_if, stopping)):
            room = store.free_bytes() - 2 * store.log_bytes() - _ROOM_BEYOND_THE_LOG
            if room > 0 and not store.problem:
                store.checkpoint()
            cursor, check = held.enter_context(store.checkpoints_held(stopping))
            requests = copying.count(cursor, "request_log")
            size, log_bytes = os.fstat(store.descriptor).st_size, store.log_bytes()
            mark = b""
            with suppress(FileNotFoundError):
                mark = mark_path(store.path).read_bytes()
        # Otherwise rotation would replace good backups with damaged ones.
        store.verify(stopping)
        if log_bytes:
            log = held.enter_context(log_path(store.path).open("rb"))
            # The database goes last, so that a tar which is cut short never passes for whole.
            parts: Iterable[bytes] = chain(
                _member(mark_path(store.path).name, len(mark), [mark]),
                _member(log_path(store.path).name, log_bytes, _read(log.fileno(), log_bytes)),
                _member(store.path.name, size, _read(store.descriptor, size)),
                [bytes(2 * tarfile.BLOCKSIZE)],
            )
        else:
            parts = blocks.without_free(store.descriptor, size)
        for part in parts:
            check()
            out.write(part)
    return requests


def _read(file: int, size: int) -> Iterator[bytes]:
    return (os.pread(file, min(MIB, size - at), at) for at in range(0, size, MIB))


def _member(name: str, size: int, data: Iterable[bytes]) -> Iterable[bytes]:
    entry = tarfile.TarInfo(name)
    entry.size, entry.mode = size, 0o600
    return chain([entry.tobuf()], data, [bytes(-size % tarfile.BLOCKSIZE)])
