"""Copies every table from one engine to another, in bounded memory, and compares the two.

Backups of a shared store, restores into one and moves all go through it.
"""

import logging
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

import pyarrow as pa
from duckdb import DuckDBPyConnection as Cursor

from monitor.errors import RagmonError
from monitor.limits import MIB
from monitor.store import Copied
from monitor.store.engines.catalog import contents
from monitor.store.engines.engine import refuse_if

log = logging.getLogger(__name__)

_TELL_EVERY_SECONDS = 30
_DIGEST_BYTES = 8 * MIB


class AllTables(Protocol):
    """A whole store of the latest schema. Rows come and go without padding."""

    piece_bytes: int
    """How much `add` is best given at once."""

    def read(self, table: str) -> Iterator[pa.Table]:
        """In small pieces, and in the same order each time."""

    def add(self, table: str, rows: pa.Table) -> None:
        """All of them or none, whenever the process dies."""

    def clear(self, table: str) -> None: ...


@dataclass
class Digest:
    """Of rows in any order."""

    cursor: Cursor = field(compare=False)
    rows: int = 0
    total: int = 0

    def add(self, pieces: Iterable[pa.Table]) -> "Digest":
        for piece in pieces:
            self.cursor.register("piece", piece)
            [(total,)] = self.cursor.execute("SELECT sum(hash(piece)) FROM piece").fetchall()
            self.cursor.unregister("piece")
            self.rows, self.total = self.rows + len(piece), self.total + (total or 0)
        return self


@dataclass
class Transfer:
    source: AllTables
    target: AllTables
    tables: Iterable[str]
    cursor: Cursor
    """Any that is free, to compute digests."""
    stopping: threading.Event = field(default_factory=threading.Event)

    def found_done(self) -> Copied | None:
        """None unless the two are equal already."""
        rows = {}
        for table in self._all:
            if (digest := self._digest(self.source, table)) != self._digest(self.target, table):
                return None
            rows[contents(table)] = digest.rows
        return Copied(rows)

    def run(self) -> Copied:
        """Goes on from what the target holds, wherever that is how the source's table starts."""
        rows, changed = {}, []
        for table in self._all:
            if not (copied := self._copy(table)):
                changed.append(contents(table))
                self.target.clear(table)
                copied = self._copy(table)
            if not copied or copied != self._digest(self.target, table):
                raise RagmonError(
                    f"The copy of the {contents(table)} differs from the original, which is "
                    "unchanged. See that nothing else writes to the copy, and try again."
                )
            rows[contents(table)] = copied.rows
        return Copied(rows, changed)

    @property
    def _all(self) -> list[str]:
        """By name, which puts passage texts before the requests that are padded for them."""
        return sorted({*self.tables} - {"schema_version"})

    def _copy(self, table: str) -> Digest | None:
        held, seen = self._digest(self.target, table), Digest(self.cursor)
        told_at = time.monotonic()
        for piece in self._pieces(self.source, table, self.target.piece_bytes):
            known = min(len(piece), max(held.rows - seen.rows, 0))
            if known and seen.add([piece[:known]]).rows == held.rows and seen != held:
                return None
            if piece := piece[known:]:
                self.target.add(table, piece)
                seen.add([piece])
            del piece
            if time.monotonic() - told_at > _TELL_EVERY_SECONDS:
                told_at = time.monotonic()
                log.warning("Copied %s %s so far.", f"{seen.rows:,}", contents(table))
        return seen if seen.rows >= held.rows else None

    def _digest(self, side: AllTables, table: str) -> Digest:
        return Digest(self.cursor).add(self._pieces(side, table, _DIGEST_BYTES))

    def _pieces(self, side: AllTables, table: str, nbytes: int) -> Iterator[pa.Table]:
        gathered, size = [], 0
        for rows in side.read(table):
            refuse_if(self.stopping)
            gathered.append(rows)
            size += rows.nbytes
            if size >= nbytes:
                yield pa.concat_tables(gathered)
                gathered, size = [], 0
        if gathered:
            yield pa.concat_tables(gathered)
