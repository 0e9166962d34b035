"""Creates the shared store, or adds to it the tables and columns of a newer schema.

Nothing is ever dropped or renamed, so replicas of the release before go on working meanwhile.
"""

import pyarrow as pa
from deltalake import DeltaTable, Schema

from monitor.errors import InputError
from monitor.store.engines.shared import state_tables
from monitor.store.engines.shared.lake import Lake, files_of
from monitor.store.engines.shared.lake_upkeep import CONFIGURATION
from monitor.store.engines.shared.postgres import Postgres
from monitor.store.engines.shared.schema import LARGE, REQUESTS, ROW_ID, LocalSchema, StoredTable
from monitor.store.engines.shared.transactions import Transaction, Transactions
from monitor.store.migrate import latest_version

OWN_TABLES = ("request_lake", "request_parts", "request_tail", "store_versions")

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
    ALTER TABLE request_parts ALTER arrow SET STORAGE EXTERNAL, ALTER arrow SET STATISTICS 0
"""
_COLUMNS = """
    SELECT relname::text, array_agg(attname::text)
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relnamespace = current_schema()::regnamespace AND relkind = 'r' GROUP BY relname
"""


def stored_version(postgres: Postgres) -> int:
    """0 where there is no store yet."""
    with postgres.connection() as connection:
        sql = "SELECT to_regclass('request_lake') IS NOT NULL AND to_regclass(%s) IS NOT NULL"
        if not connection.rows(sql, ["schema_version"])[0][0]:
            return 0
        return int(connection.rows("SELECT max(version) FROM schema_version")[0][0])


def set_up(postgres: Postgres, transactions: Transactions, schema: LocalSchema, lake: Lake) -> None:
    if _is_current(postgres):
        return
    with postgres.lease("schema"):
        if _is_current(postgres):
            return
        with transactions.writing(
            lambda transaction: _create_own(transaction, lake)
        ) as transaction:
            present = dict(transaction.rows(_COLUMNS))
            for table in schema.tables.values():
                if table.name != REQUESTS:
                    _bring_up(transaction, table, present.get(table.stored_name))
            if "schema_version" in present:
                _widen_lake(transaction, lake)
                versions = schema.tables["schema_version"]
                state_tables.insert(transaction, versions, versions.first_rows[-1:])
            transaction.commit()


def _is_current(postgres: Postgres) -> bool:
    version = stored_version(postgres)
    if version > latest_version():
        raise InputError(
            f"The shared store has schema version {version}, from a newer ragmon; this one knows "
            f"up to {latest_version()}. Upgrade ragmon. The store was not changed."
        )
    return version == latest_version()


def _create_own(transaction: Transaction, lake: Lake) -> None:
    present = dict(transaction.rows(_COLUMNS))
    if "request_lake" in present:
        return
    if present:
        raise InputError(
            f"The Postgres database already has other tables, such as {min(present)}. Give ragmon "
            "an empty database, or an empty schema with ?options=-csearch_path%3DNAME in the URL."
        )
    with lake.reaching():
        table = DeltaTable.create(
            lake.url,
            lake.stored_schema,
            mode="ignore",
            name="ragmon_requests",
            configuration=CONFIGURATION,
            storage_options=lake.options,
        )
        # An empty one is left by a first start that was cut short.
        if table.version() or files_of(table) or table.metadata().name != "ragmon_requests":
            raise InputError(
                f"{lake.url} already holds a Delta table, and the Postgres database is empty. "
                "Check store.postgres_url, or give store.lake_url a place of its own."
            )
    transaction.rows(_CREATE)
    transaction.rows("INSERT INTO request_lake VALUES (%s, 0, 0, 0)", [table.metadata().id])


def _bring_up(transaction: Transaction, table: StoredTable, present: list[str] | None) -> None:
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
    if present is None:
        state_tables.insert(transaction, table, table.first_rows)


def _widen_lake(transaction: Transaction, lake: Lake) -> None:
    with lake.reaching():
        table = lake.open(transaction.rows("SELECT table_id FROM request_lake")[0][0])
        known = {field.name for field in table.schema().fields}
        if new := [field for field in lake.stored_schema if field.name not in known]:
            table.alter.add_columns(Schema.from_arrow(pa.schema(new)).fields)
