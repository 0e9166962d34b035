"""The tables of the shared store, as one side of a transfer."""

from collections.abc import Iterator

import pyarrow as pa

from monitor.store.engines.shared import state_tables
from monitor.store.engines.shared.lake_upkeep import MOVE_BYTES, LakeUpkeep
from monitor.store.engines.shared.requests import SharedRequests
from monitor.store.engines.shared.schema import REQUESTS, LocalSchema
from monitor.store.engines.shared.state_tables import StateTables
from monitor.store.engines.shared.transactions import Transactions


class SharedTables:
    """Requests are written straight to the lake, so only while no replica can use the store."""

    piece_bytes = MOVE_BYTES

    def __init__(
        self, transactions: Transactions, schema: LocalSchema, requests: SharedRequests
    ) -> None:
        self.upkeep = LakeUpkeep(transactions, requests)
        self._transactions, self._schema, self._requests = transactions, schema, requests

    def read(self, table: str) -> Iterator[pa.Table]:
        stored = self._schema.tables[table]
        columns = list(stored.columns)
        types = pa.schema(map(stored.schema.field, columns))
        with self._transactions.reading() as transaction:
            if table == REQUESTS:
                pieces = self._requests.read(transaction, columns, None)
            else:
                pieces = StateTables(self._schema).some(transaction, stored, columns, {})
            for rows in pieces:
                yield rows.select(columns).cast(types)

    def add(self, table: str, rows: pa.Table) -> None:
        if table == REQUESTS:
            self.upkeep.load(rows)
            return
        stored = self._schema.tables[table]
        sql = f"SELECT {stored.as_json} FROM (SELECT {stored.selection} FROM piece)"
        with self._transactions.writing() as transaction, self._schema.cursor() as cursor:
            for batch in rows.to_batches():
                cursor.register("piece", pa.table(batch))
                texts = [text for (text,) in cursor.execute(sql).fetchall()]
                state_tables.insert(transaction, stored, texts)
            transaction.commit()

    def clear(self, table: str) -> None:
        if table == REQUESTS:
            self.upkeep.clear()
            return
        with self._transactions.writing() as transaction:
            transaction.rows(f"TRUNCATE {self._schema.tables[table].stored_name}")
            transaction.advance(table, shrunk=True)
            transaction.commit()
