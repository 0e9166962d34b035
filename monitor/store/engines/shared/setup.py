"""Creates the shared store, or adds to it the tables and columns of a newer schema.

Nothing is ever dropped or renamed, so replicas of the release before go on working meanwhile.
"""

from collections.abc import Collection
from functools import partial

import pyarrow as pa
from deltalake import DeltaTable, Schema

from monitor.errors import InputError, StoreUnavailable
from monitor.store.engines.shared import state_tables
from monitor.store.engines.shared.lake import Lake, files_of
from monitor.store.engines.shared.lake_upkeep import CONFIGURATION
from monitor.store.engines.shared.postgres import Postgres
from monitor.store.engines.shared.schema import LARGE, REQUESTS, ROW_ID, LocalSchema, StoredTable
from monitor.store.engines.shared.transactions import Transaction, Transactions
from monitor.store.migrate import latest_version

OWN_TABLES = (
    "request_id_filters",
    "request_lake",
    "request_parts",
    "request_tail",
    "store_versions",
)
LEASE = "schema"
LOADING = "store_loading"
"""A table that is there while the store is being filled, and the lease of whoever fills it."""

_LAKE_NAME = "ragmon_requests"
_PRESENT = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = %s"
_CREATE = """
    CREATE TABLE store_versions (
        name text PRIMARY KEY, changed bigint NOT NULL, shrunk bigint NOT NULL
    );
    CREATE TABLE request_lake (
        table_id text PRIMARY KEY, version bigint NOT NULL, moved_through bigint NOT NULL,
        nbytes bigint NOT NULL, bounds bigint[]
    );
    CREATE TABLE request_tail (
        id bigint PRIMARY KEY, upload bigint NOT NULL, removes boolean NOT NULL,
        consecutive boolean NOT NULL, nbytes bigint NOT NULL, bounds bigint[] NOT NULL
    );
    CREATE TABLE request_parts (
        upload bigint, part text, arrow bytea NOT NULL, PRIMARY KEY (upload, part)
    );
    ALTER TABLE request_parts ALTER arrow SET STORAGE EXTERNAL, ALTER arrow SET STATISTICS 0;
    CREATE TABLE request_id_filters (path text PRIMARY KEY, words bytea NOT NULL);
    ALTER TABLE request_id_filters ALTER words SET STORAGE EXTERNAL, ALTER words SET STATISTICS 0
"""
_COLUMNS = """
    SELECT relname::text, array_agg(attname::text)
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r' GROUP BY relname
"""


def stored_version(postgres: Postgres) -> int:
    """0 where there is no store yet."""
    with postgres.connection() as connection:
        if not connection.rows(_PRESENT, ["request_lake"]):
            return 0
        return int(connection.rows("SELECT max(version) FROM schema_version")[0][0])


def is_loading(postgres: Postgres) -> bool:
    with postgres.connection() as connection:
        return bool(connection.rows(_PRESENT, [LOADING]))


def present_tables(transaction: Transaction) -> dict[str, list[str]]:
    """With their columns."""
    return dict(transaction.rows(_COLUMNS))


def refuse_newer(postgres: Postgres) -> int:
    """Returns the stored version."""
    version = stored_version(postgres)
    if version > latest_version():
        raise InputError(
            f"The shared store has schema version {version}, from a newer ragmon; this one knows "
            f"up to {latest_version()}. Upgrade ragmon. The store was not changed."
        )
    return version


def is_current(postgres: Postgres) -> bool:
    version = refuse_newer(postgres)
    if is_loading(postgres):
        raise StoreUnavailable(
            "The shared store is only partly filled. Wait for `ragmon move` or `ragmon restore` "
            "to end, or run it again if it was stopped."
        )
    return version == latest_version()


def set_up(postgres: Postgres, transactions: Transactions, schema: LocalSchema, lake: Lake) -> None:
    if is_current(postgres):
        return
    with postgres.lease(LEASE):
        if is_current(postgres):
            return
        with transactions.writing(partial(create_own, lake=lake)) as transaction:
            bring_up(transaction, schema, lake)
            transaction.commit()


def bring_up(
    transaction: Transaction, schema: LocalSchema, lake: Lake, *, first_rows: bool = True
) -> None:
    present, versions = present_tables(transaction), schema.tables["schema_version"]
    for table in schema.tables.values():
        if table.name != REQUESTS:
            _add_columns(transaction, table, present.get(table.stored_name))
            if first_rows and table.stored_name not in present and table is not versions:
                state_tables.insert(transaction, table, table.first_rows)
    [(applied,)] = transaction.rows("SELECT coalesce(max(version), 0) FROM schema_version")
    state_tables.insert(transaction, versions, versions.first_rows[applied:])
    if applied:
        _widen_lake(transaction, lake)


def refuse_other_tables(present: Collection[str]) -> None:
    if present and "request_lake" not in present:
        raise InputError(
            f"The Postgres database already has other tables, such as {min(present)}. Give ragmon "
            "an empty database, or an empty schema with ?options=-csearch_path%3DNAME in the URL."
        )


def refuse_used_lake(table: DeltaTable, lake: Lake) -> None:
    """An empty one is left by a first start that was cut short."""
    if table.version() or files_of(table) or table.metadata().name != _LAKE_NAME:
        raise InputError(
            f"{lake.url} already holds a Delta table, and a new shared store needs a lake of its "
            "own. Check store.postgres_url, or give store.lake_url an empty place."
        )


def create_own(transaction: Transaction, lake: Lake) -> None:
    refuse_other_tables(present := present_tables(transaction))
    if present:
        return
    with lake.reaching():
        table = DeltaTable.create(
            lake.url,
            lake.stored_schema,
            mode="ignore",
            name=_LAKE_NAME,
            configuration=CONFIGURATION,
            storage_options=lake.options,
        )
        refuse_used_lake(table, lake)
    transaction.rows(_CREATE)
    transaction.rows("INSERT INTO request_lake VALUES (%s, 0, 0, 0)", [table.metadata().id])


def _add_columns(transaction: Transaction, table: StoredTable, present: list[str] | None) -> None:
    name, new = (
        table.stored_name,
        [c for c in table.columns.values() if c.name not in (present or ())],
    )
    if not new:
        return
    statements = []
    if present is None:
        key = f"{ROW_ID} bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
        statements.append(f"CREATE TABLE {name} ({key})")
    changes = []
    for column in new:
        changes.append(f"ADD {column.quoted} {column.postgres_type}")
        if present and column.default:
            changes[-1] += f" DEFAULT {column.default}"
    statements.append(f"ALTER TABLE {name} {', '.join(changes)}")
    # The planner's samples would keep users' words after an erasure.
    if words := [c for c in new if c.postgres_type in ("text", "bytea")]:
        unsampled = ", ".join(f"ALTER {column.quoted} SET STATISTICS 0" for column in words)
        statements.append(f"ALTER TABLE {name} {unsampled}")
    for column in new:
        if column.name in LARGE.get(name, ()):
            # A B-tree refuses long ids.
            kind = "hash" if column.postgres_type == "text" else "btree"
            statements.append(f"CREATE INDEX ON {name} USING {kind} ({column.quoted})")
    transaction.rows(";".join(statements))
    transaction.advance(table.name, shrunk=True)


def _widen_lake(transaction: Transaction, lake: Lake) -> None:
    with lake.reaching():
        table = lake.open(transaction.rows("SELECT table_id FROM request_lake")[0][0])
        known = {field.name for field in table.schema().fields}
        if new := [field for field in lake.stored_schema if field.name not in known]:
            table.alter.add_columns(Schema.from_arrow(pa.schema(new)).fields)
