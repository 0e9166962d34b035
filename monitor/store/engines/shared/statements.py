"""Runs the store's SQL on shared rows. DuckDB works out each change, and Postgres is sent it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.store import Narrowing
from monitor.store.engines.engine import Params, short_of_memory
from monitor.store.engines.shared import scans, state_tables
from monitor.store.engines.shared.requests import SharedRequests
from monitor.store.engines.shared.schema import (
    BLANK,
    LARGE,
    REQUESTS,
    ROW_ID,
    LocalSchema,
    StoredTable,
)
from monitor.store.engines.shared.state_tables import StateTables
from monitor.store.engines.shared.transactions import Transaction

_CHANGE = re.compile(
    r"\s*(?P<verb>INSERT(?: OR \w+)? INTO|UPDATE|MERGE INTO|DELETE\s+FROM)"
    r"\s+(?P<table>\w+)(?P<rest>.*)",
    re.DOTALL,
)
_DELETE = re.compile(
    r"\s*(?P<alias>(?!USING|WHERE|RETURNING)\w+)?\s*(?P<using>USING)?(?P<rest>.*?)"
    r"(?:\bRETURNING(?P<returning>.*))?",
    re.DOTALL,
)


class SharedCursor:
    """As much of DuckDB's cursor as `Database` uses."""

    def __init__(
        self,
        transaction: Transaction,
        schema: LocalSchema,
        state: StateTables,
        requests: SharedRequests,
        narrowings: Mapping[str, Narrowing],
    ) -> None:
        self.duckdb = schema.cursor()
        self.failures: list[Exception] = []
        self.transaction = transaction
        self._schema, self._state, self._requests = schema, state, requests
        self._narrowings = narrowings
        self._has_failed = False

    def register(self, view_name: str, python_object: pa.Table) -> None:
        self.duckdb.register(view_name, python_object)

    def execute(self, query: str, parameters: Params = None) -> duckdb.DuckDBPyConnection:
        if not (change := _CHANGE.fullmatch(query)):
            self.hand_over(query)
            return self.duckdb.execute(query, parameters)
        table, verb = self._schema.tables[change["table"]], change["verb"]
        only_adds = verb == "INSERT INTO"
        self.hand_over(change["rest"] if only_adds else query)
        was_sound, self._has_failed = not self._has_failed, True
        if verb.startswith("DELETE"):
            returned = self._delete(table, change["rest"], parameters)
        else:
            statement = f"{verb} {BLANK}.{table.name}{change['rest']}"
            returned = self._change(table, statement, parameters, only_adds=only_adds)
        self._has_failed = not was_sound
        if isinstance(returned, int):
            return self.duckdb.execute(f"SELECT {returned}")
        self.register("returned", returned)
        return self.duckdb.execute("FROM returned")

    def sql(self, query: str, *, params: Params = None) -> duckdb.DuckDBPyRelation:
        self.hand_over(query)
        return self.duckdb.sql(query, params=params)

    def begin(self) -> None:
        """It has begun with the write lock."""

    def commit(self) -> None:
        if self._has_failed:
            raise duckdb.TransactionException("A statement of the transaction has failed.")
        self.transaction.commit()

    def hand_over(self, sql: str) -> None:
        """Gives DuckDB each table that the statement may read."""
        for table in self._schema.mentioned(sql):
            if table.name == REQUESTS or table.stored_name in LARGE:
                rows: object = scans.Scan(table.schema, partial(self._read, table), self.failures)
            else:
                rows = scans.in_memory(self._state.whole(self.transaction, table), self.failures)
            self.duckdb.register(table.source, rows)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except duckdb.OutOfMemoryException as error:
            raise short_of_memory() from error
        except (duckdb.Error, OSError):
            if self.failures:
                raise self.failures[0] from self.failures[0].__cause__
            raise

    def _read(
        self, table: StoredTable, columns: list[str], wanted: pc.Expression | None
    ) -> Iterator[pa.Table]:
        only = self._narrowings.get(table.stored_name, {})
        if table.name != REQUESTS:
            return self._state.some(self.transaction, table, columns, only)
        needed = list({*columns, *only})
        return self._requests.read(self.transaction, needed, scans.narrowed(wanted, only))

    def _delete(self, table: StoredTable, text: str, params: Params) -> pa.Table | int:
        parts: Any = _DELETE.fullmatch(text)
        alias, key = parts["alias"] or table.name, "seq" if table.name == REQUESTS else ROW_ID
        going = self.duckdb.sql(
            f"""
            SELECT {alias}.{ROW_ID}, {parts["returning"] or ""}
            FROM (SELECT {table.selection}, {key} AS {ROW_ID} FROM {table.source}) {alias}
            {"," if parts["using"] else ""} {parts["rest"]}
            """,
            params=params,
        ).to_arrow_table()
        ids = going[ROW_ID].unique().to_numpy()
        if table.name != REQUESTS:
            state_tables.delete(self.transaction, table, ids)
        elif len(ids):
            self._requests.tail.remove(self.transaction, ids)
        return going.drop_columns(ROW_ID) if parts["returning"] else len(ids)

    def _change(self, table: StoredTable, sql: str, params: Params, *, only_adds: bool) -> int:
        """Runs it on a copy of the rows, and stores the difference."""
        if table.name == REQUESTS:
            raise NotImplementedError("Requests are added with `insert`, and never updated")
        cursor, copy = self.duckdb, f"{BLANK}.{table.name}"
        unchanged = defaultdict(list)
        cursor.execute(f"BEGIN; CREATE TABLE {copy} {table.definition}")
        try:
            if not only_adds:
                stored = f"SELECT {table.selection}, {ROW_ID} FROM {table.source}"
                self.register("before", cursor.sql(stored).to_arrow_table())
                cursor.execute(f"INSERT INTO {copy} SELECT * EXCLUDE ({ROW_ID}) FROM before")
                before = cursor.execute(f"SELECT {table.as_json}, {ROW_ID} FROM before")
                for row, row_id in before.fetchall():
                    unchanged[row].append(row_id)
            [(count,)] = cursor.execute(sql, params).fetchall()
            after = cursor.execute(f"SELECT {table.as_json} FROM {copy}").fetchall()
        finally:
            cursor.rollback()
        # Equal rows are paired off, one for one.
        added = [row for (row,) in after if not (unchanged.get(row) and unchanged[row].pop())]
        gone = np.fromiter(chain.from_iterable(unchanged.values()), np.int64)
        state_tables.delete(self.transaction, table, gone)
        state_tables.insert(self.transaction, table, added)
        return int(count)
