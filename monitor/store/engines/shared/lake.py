"""Reads the Delta table of requests, a row group at a time."""

import re
import threading
from collections.abc import Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError
from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import FileSelector

from monitor.errors import InputError, StoreUnavailable
from monitor.limits import MIB
from monitor.store.engines.shared.kept import LeastRecentlyUsed
from monitor.store.engines.shared.scans import ORDERED, Bounds, ZoneMap, matching, tested

# By default a request to an object store that is down is tried for three minutes.
_OPTIONS = {"max_retries": "2", "retry_timeout": "5s", "connect_timeout": "3s", "timeout": "60s"}
# Delta's log cuts times to milliseconds.
_SLACK = {"seq": 0, "timestamp": 1000, "received_at": 1000}
_ADVICE = {
    "NoSuchBucket": "Create the bucket, or check store.lake_url",
    "InvalidAccessKeyId": "Check AWS_ACCESS_KEY_ID",
    "SignatureDoesNotMatch": "Check AWS_SECRET_ACCESS_KEY",
    "AccessDenied": "The keys need the rights to list, read, write and delete there",
    "NotImplemented": "The object store must support conditional writes (If-None-Match)",
}
_UNBOUNDED = 2**62
_MOST_FOOTERS = 512
_KEPT_BYTES = 64 * MIB


@dataclass(frozen=True)
class LakeFile:
    path: str
    size: int
    bounds: Bounds


class Lake:
    def __init__(self, url: str, schema: pa.Schema) -> None:
        self.url, self.options = url, _OPTIONS if "://" in url else {}
        self.stored_schema = pa.schema((field.name, _signed(field.type)) for field in schema)
        """Delta has no unsigned integers, so hashes are stored with the same bits as signed."""
        self._schema = schema
        self._table: DeltaTable | None = None
        self._loading = threading.Lock()
        self._files = lru_cache(2)(self._load_files)
        # Resends are sought, and pages made, mostly from the same few columns of the newest files.
        self._kept = LeastRecentlyUsed(_KEPT_BYTES)
        self._footers: dict[str, tuple[pq.FileMetaData, ZoneMap[int]]] = {}

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except (DeltaError, OSError) as error:
            raise StoreUnavailable(f"Cannot use the lake at {self.url}: {_cause(error)}.") from None

    def open(self, table_id: str | None, version: int | None = None) -> DeltaTable:
        table = DeltaTable(self.url, version, self.options)
        if table_id and str(table.metadata().id) != table_id:
            raise InputError(
                f"The Delta table at {self.url} is not the one that this Postgres database "
                "belongs with. Check store.lake_url and store.postgres_url."
            )
        return table

    def read(
        self,
        table_id: str,
        version: int,
        columns: list[str],
        wanted: pc.Expression | None,
        skipped: Container[str],
    ) -> Iterator[pa.Table]:
        first = tested(wanted, columns)
        with self.reaching():
            storage, files = self._files(table_id, version)
            for file in files.possible(wanted):
                if file.path in skipped:
                    continue
                footer, groups = self._footer(storage, file)
                for group in groups.possible(wanted):
                    columns_of = partial(self._columns, storage, file, footer, group)
                    rows = columns_of(first)
                    rest = [name for name in columns if name not in rows]
                    at_hand = all(self._kept.get((file.path, group, n)) is not None for n in rest)
                    # Where nothing matches, the other columns are never fetched.
                    if at_hand or not first or len(matching(pa.table(rows), wanted)):
                        yield pa.table(rows | columns_of(rest))

    def request_ids(self, file: LakeFile) -> pa.ChunkedArray:
        storage = DeltaStorageHandler(self.url, self.options, {file.path: file.size})
        source = pq.ParquetFile(storage.open_input_file(file.path))
        return source.read(["request_id"], use_threads=False)["request_id"]

    def verify(self, table_id: str, version: int) -> None:
        with self.reaching():
            storage, files = self._files(table_id, version)
            listed = storage.get_file_info_selector(FileSelector("", recursive=False))
        present = {one.path.lstrip("/") for one in listed}
        if gone := [file.path for file in files.possible(None) if file.path not in present]:
            raise StoreUnavailable(
                f"{len(gone):,} of the files of the lake at {self.url} are gone, such as "
                f"{gone[0]}. Bring them back, or run `ragmon restore --replace` with a backup and "
                "a new store.lake_url. Let nothing but ragmon delete there."
            )

    def as_stored(self, rows: pa.Table) -> pa.Table:
        columns = [_retyped(rows[field.name], field.type) for field in self.stored_schema]
        return pa.table(columns, schema=self.stored_schema)

    def _columns(
        self,
        storage: DeltaStorageHandler,
        file: LakeFile,
        footer: pq.FileMetaData,
        group: int,
        names: list[str],
    ) -> dict[str, pa.ChunkedArray]:
        found = {name: self._kept.get((file.path, group, name)) for name in names}
        if missing := [name for name in names if found[name] is None]:
            source = pq.ParquetFile(storage.open_input_file(file.path), metadata=footer)
            rows = source.read_row_group(group, missing, use_threads=False)
            for name in missing:
                kind = self._schema.field(name).type
                if name not in rows.column_names:
                    found[name] = pa.nulls(footer.row_group(group).num_rows, kind)
                    continue
                found[name] = _retyped(rows[name], kind)
                self._kept.put((file.path, group, name), found[name])
        return found

    def _load_files(
        self, table_id: str, version: int
    ) -> tuple[DeltaStorageHandler, ZoneMap[LakeFile]]:
        with self._loading:
            if self._table is None:
                self._table = self.open(table_id, version)
            elif self._table.version() != version:
                self._table.load_as_version(version)
            files = files_of(self._table)
        storage = DeltaStorageHandler(self.url, self.options, {f.path: f.size for f in files})
        return storage, ZoneMap(files, [file.bounds for file in files], self._schema)

    def _footer(
        self, storage: DeltaStorageHandler, file: LakeFile
    ) -> tuple[pq.FileMetaData, ZoneMap[int]]:
        if known := self._footers.get(file.path):
            return known
        if len(self._footers) >= _MOST_FOOTERS:
            self._footers = {}
        footer = pq.read_metadata(storage.open_input_file(file.path))
        paths = [footer.schema.column(n).path for n in range(footer.num_columns)]
        groups = range(footer.num_row_groups)
        bounds = [
            tuple(
                (found.min_raw, found.max_raw) if found and found.has_min_max else whole
                for name, whole in zip(ORDERED, file.bounds, strict=True)
                for found in [footer.row_group(group).column(paths.index(name)).statistics]
            )
            for group in groups
        ]
        self._footers[file.path] = known = footer, ZoneMap(groups, bounds, self._schema)
        return known


def files_of(table: DeltaTable) -> list[LakeFile]:
    """In order of `seq`."""
    actions = pa.table(table.get_add_actions(flatten=True))

    def edge(side: str, name: str, sign: int) -> list[int]:
        values = actions[f"{side}.{name}"].cast(pa.int64()).fill_null(sign * _UNBOUNDED)
        return [value + sign * _SLACK[name] for value in values.to_pylist()]

    if not len(actions):
        return []
    edges = [zip(edge("min", name, -1), edge("max", name, 1), strict=True) for name in ORDERED]
    described = actions["path"].to_pylist(), actions["size_bytes"].to_pylist()
    files = map(LakeFile, *described, zip(*edges, strict=True))
    return sorted(files, key=lambda file: file.bounds)


def _cause(error: Exception) -> str:
    """S3's own answer is left out, since it may quote the keys and the signed request."""
    text = " ".join(re.sub(r"\x1b\[\d+m|↳", "", str(error)).split())
    if code := re.search(r"<Code>(\w+)</Code>", text):
        return f"{code[1]}. {_ADVICE[code[1]]}" if code[1] in _ADVICE else code[1]
    return text.partition("<")[0][:400].rstrip(". ")


def _signed(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind):
        return pa.list_(_signed(kind.value_type))
    return pa.int64() if kind == pa.uint64() else kind


def _retyped(column: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray:
    return column if column.type == kind else column.cast(kind, safe=False)
