"""Opens the DuckDB file, shut off from other files and from the network."""

from pathlib import Path

import duckdb

from monitor.errors import StoreUnavailable
from monitor.store.migrate import migrate, refuse_newer
from monitor.store.text_lookup import define_text_lookup

_CONFIG: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "storage_compatibility_version": "v2.0.0",
    # Each checkpoint rewrites the last row group, so frequent ones double the cost of ingest.
    "checkpoint_threshold": "128MiB",
}


def staging_folder(database: Path) -> Path:
    """The one folder where SQL may read and write files, for backups and archives."""
    return database.parent / "staging"


def connect(path: Path, memory_limit_mb: int) -> duckdb.DuckDBPyConnection:
    """Opens or creates the file, and brings its schema up to date."""
    try:
        if path.exists():
            # Read-only first: even opening and closing for writing may change the file.
            with duckdb.connect(path, read_only=True, config=_CONFIG) as untouched:
                refuse_newer(untouched, path)
        connection = duckdb.connect(path, config=_CONFIG)
        try:
            connection.execute(f"SET memory_limit = '{memory_limit_mb}MiB'")
            connection.execute("SET GLOBAL TimeZone = 'UTC'")
            connection.execute("SET allowed_directories = ?", [[str(staging_folder(path))]])
            connection.execute("SET enable_external_access = false")
            migrate(connection)
            define_text_lookup(connection)
        except BaseException:
            connection.close()
            raise
    except (duckdb.OperationalError, duckdb.FatalException) as error:
        raise StoreUnavailable(f"Cannot open {path}: {str(error).splitlines()[0]}") from error
    return connection
