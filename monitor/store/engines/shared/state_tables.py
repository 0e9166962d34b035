"""The rows of every table but the requests, to and from Postgres."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.limits import MIB
from monitor.store import Between, Narrowing
from monitor.store.engines.shared.columns import escaped
from monitor.store.engines.shared.schema import ROW_ID, LocalSchema, StoredTable
from monitor.store.engines.shared.transactions import TableVersion, Transaction

_STEP_BYTES = 8 * MIB
_FIRST_STEP_ROWS, _MOST_STEP_ROWS = 256, 65_536
_MOST_CHUNKS = 32


class _Kept(NamedTuple):
    version: TableVersion
    rows: pa.Table


class StateTables:
    def __init__(self, schema: LocalSchema) -> None:
        self._schema = schema
        self._kept: dict[str, _Kept] = {}

    def whole(self, transaction: Transaction, table: StoredTable) -> pa.Table:
        """From memory, with only the rows that have changed read from Postgres."""
        version, name = transaction.version(table.name), table.name
        transaction.read_whole.add(name)
        home = transaction.own if name in transaction.changed else self._kept
        kept = home.get(name) or self._kept.get(name)
        if not kept or (kept.version.server != version.server and kept.version.changed):
            kept = _Kept(TableVersion(-1, -1), table.schema.empty_table())
        if kept.version == version:
            return kept.rows
        rows, known = kept.rows, kept.rows[ROW_ID].to_numpy()
        if kept.version.shrunk == version.shrunk and kept.version.changed < version.changed:
            missing = _ids(transaction, table, f"{ROW_ID} > %s", [int(known.max(initial=0))])
        else:
            present = _ids(transaction, table, "true", [])
            rows, missing = rows.filter(np.isin(known, present)), np.setdiff1d(present, known)
        rows = pa.concat_tables(
            [rows, *self._fetch(transaction, table, table.schema.names, missing)]
        )
        if len(missing) and missing[0] < known.max(initial=0):
            rows = rows.sort_by(ROW_ID)
        if rows[ROW_ID].num_chunks > _MOST_CHUNKS:
            rows = rows.combine_chunks()
        if home is transaction.own or version.changed > kept.version.changed:
            home[name] = _Kept(version, rows)
        return rows

    def refresh(self, transaction: Transaction, names: Iterable[str]) -> None:
        for name in names:
            self.whole(transaction, self._schema.tables[name])

    def some(
        self, transaction: Transaction, table: StoredTable, columns: Sequence[str], only: Narrowing
    ) -> Iterator[pa.Table]:
        conditions, params = ["true"], list[Any]()
        for name, wanted in only.items():
            column = table.columns[name]
            if isinstance(wanted, Between):
                for sign, bound in zip((">=", "<="), wanted, strict=True):
                    if bound is not None:
                        conditions.append(
                            f"{column.quoted} {sign} %s::text::{column.postgres_type}"
                        )
                        params.append(escaped(str(bound)))
            else:
                listed = f"SELECT json_array_elements_text(%s::json)::{column.postgres_type}"
                conditions.append(f"{column.quoted} = ANY(ARRAY({listed}))")
                params.append(_as_json(wanted))
        ids = _ids(transaction, table, " AND ".join(conditions), params)
        return self._fetch(transaction, table, columns, ids)

    def _fetch(
        self,
        transaction: Transaction,
        table: StoredTable,
        columns: Sequence[str],
        ids: NDArray[np.int64],
    ) -> Iterator[pa.Table]:
        stored = [table.columns[name] for name in columns if name != ROW_ID]
        texts = ", ".join([ROW_ID, *(f"{column.quoted}::text" for column in stored)])
        typed = ", ".join([ROW_ID, *(f"{c.from_text()} AS {c.quoted}" for c in stored)])
        wire = pa.schema({ROW_ID: pa.int64()} | {c.name: pa.string() for c in stored})
        sql = (
            f"SELECT {texts} FROM {table.stored_name} WHERE {ROW_ID} = ANY(%s::bigint[]) ORDER BY 1"
        )
        step = _FIRST_STEP_ROWS
        while len(ids):
            found = transaction.rows(sql, [_array(ids[:step])])
            fetched = pa.table(list(zip(*found, strict=True)), schema=wire)
            with self._schema.cursor() as cursor:
                cursor.register("fetched", fetched)
                yield cursor.sql(f"SELECT {typed} FROM fetched").to_arrow_table().select(columns)
            ids = ids[step:]
            step = min(step * _STEP_BYTES // fetched.nbytes + 1, 8 * step, _MOST_STEP_ROWS)


def insert(transaction: Transaction, table: StoredTable, rows: Sequence[str]) -> None:
    """Each row is as `StoredTable.as_json` gives it."""
    if not rows:
        return
    transaction.advance(table.name)
    names = ", ".join(column.quoted for column in table.columns.values())
    sql = f"""
        INSERT INTO {table.stored_name} ({names})
        SELECT {names} FROM json_populate_recordset(NULL::{table.stored_name}, %s::json)
    """
    steps = np.cumsum(list(map(len, rows))) // _STEP_BYTES
    edges = [0, *(np.flatnonzero(np.diff(steps)) + 1), len(rows)]
    for start, stop in pairwise(edges):
        transaction.rows(sql, [f"[{','.join(rows[start:stop])}]"])


def delete(transaction: Transaction, table: StoredTable, ids: NDArray[np.int64]) -> None:
    if len(ids):
        transaction.advance(table.name, shrunk=True)
        sql = f"DELETE FROM {table.stored_name} WHERE {ROW_ID} = ANY(%s::bigint[])"
        transaction.rows(sql, [_array(ids)])


def _ids(
    transaction: Transaction, table: StoredTable, where: str, params: list[Any]
) -> NDArray[np.int64]:
    sql = f"SELECT string_agg(int8send({ROW_ID}), '') FROM {table.stored_name} WHERE {where}"
    packed = transaction.rows(sql, params)[0][0]
    return np.sort(np.frombuffer(packed or b"", ">i8").astype(np.int64))


def _array(ids: NDArray[np.int64]) -> str:
    return f"{{{','.join(map(str, ids.tolist()))}}}"


def _as_json(values: pa.Array | pa.ChunkedArray) -> str:
    texts = values.unique().drop_null().cast(pa.string()).to_pylist()
    return json.dumps(list(map(escaped, texts)))
