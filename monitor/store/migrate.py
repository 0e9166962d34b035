"""Schema versions. Each folder in migrations/ is one version, applied in one transaction."""

from pathlib import Path

import duckdb

from monitor.errors import InputError
from monitor.store.repadding import move_unpadded_rows

MIGRATIONS = Path(__file__).with_name("migrations")


def latest_version(migrations: Path = MIGRATIONS) -> int:
    return max(int(folder.name) for folder in migrations.glob("[0-9]*"))


def stored_version(connection: duckdb.DuckDBPyConnection) -> int:
    versioned = "FROM duckdb_tables() WHERE table_name = 'schema_version'"
    if not connection.execute(versioned).fetchall():
        return 0
    return int(connection.execute("SELECT max(version) FROM schema_version").fetchall()[0][0])


def refuse_newer(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    version = stored_version(connection)
    if version > latest_version():
        raise InputError(
            f"{path} has schema version {version}, from a newer ragmon; this one knows up to "
            f"{latest_version()}. Upgrade ragmon. The file was not changed."
        )


def migrate(connection: duckdb.DuckDBPyConnection, migrations: Path = MIGRATIONS) -> None:
    """After an error, closing the connection leaves the file at the last whole version."""
    move_unpadded_rows(connection)
    for version in range(stored_version(connection) + 1, latest_version(migrations) + 1):
        connection.begin()
        for script in sorted((migrations / f"{version:04d}").glob("*.sql")):
            connection.execute(script.read_text(encoding="utf-8"))
        connection.execute("INSERT INTO schema_version VALUES (?, now())", [version])
        connection.commit()
        # Schema changes left in the write-ahead log have made files unopenable.
        connection.execute("CHECKPOINT")
        move_unpadded_rows(connection)
