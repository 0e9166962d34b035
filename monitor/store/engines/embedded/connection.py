"""Opens the DuckDB file, shut off from other files and from the network."""

from contextlib import ExitStack
from pathlib import Path

import duckdb

from monitor.errors import StoreUnavailable
from monitor.limits import MIB
from monitor.resources import store_threads
from monitor.store import BATCH_ROWS
from monitor.store.engines.embedded import damage
from monitor.store.migrate import migrate, refuse_newer, stored_version
from monitor.store.repadding import require_room
from monitor.store.traffic.text_lookup import define_text_lookup

USUAL_LOG_BYTES = 48 * MIB

_Config = dict[str, str | bool | int | float | list[str]]
_CONFIG: _Config = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "checkpoint_threshold": f"{USUAL_LOG_BYTES}B",
    # Merging row groups during a bulk load would write everything twice. Upkeep merges them.
    "max_vacuum_tasks": 0,
    # A join or filter would gather wide rows into thousands again, which undoes their padding.
    "enable_caching_operators": False,
}


def staging_folder(database: Path) -> Path:
    """The one folder where SQL may read and write files, for compaction."""
    return database.parent / "staging"


def attach_statement(path: Path, name: str) -> str:
    """Opens or creates a file in the store's own format.

    Row groups are a quarter of DuckDB's default. A checkpoint rewrites the last while writers wait,
    and only a batch of at least that size is written once, rather than to the log as well.
    """
    options = f"ROW_GROUP_SIZE {BATCH_ROWS}, STORAGE_VERSION 'v2.0.0'"
    return f"ATTACH {quoted(path)} AS {name} ({options})"


def connect(path: Path, memory_limit_mb: int) -> duckdb.DuckDBPyConnection:
    """An instance with nothing attached, which spills beside `path`."""
    threads = store_threads(memory_limit_mb)
    limits: _Config = {
        "memory_limit": f"{memory_limit_mb}MiB",
        "threads": threads,
        "async_threads": threads,
        "temp_directory": f"{path}.tmp",
    }
    return duckdb.connect(config=_CONFIG | limits)


def open_file(path: Path, memory_limit_mb: int) -> duckdb.DuckDBPyConnection:
    """Opens or creates the file, and brings its schema up to date."""
    with ExitStack() as on_failure:
        connection = on_failure.enter_context(connect(path, memory_limit_mb))
        try:
            if path.exists():
                # Read-only first: even opening and closing for writing may change the file.
                connection.execute(f"ATTACH {quoted(path)} AS ragmon (READ_ONLY); USE ragmon")
                refuse_newer(connection, path)
                if stored_version(connection) == 1:
                    require_room(path)
                connection.execute("USE memory; DETACH ragmon")
            # As the only one left it is every cursor's default, which spares each a statement.
            connection.execute(f"{attach_statement(path, 'ragmon')}; USE ragmon; DETACH memory")
            connection.execute("SET GLOBAL TimeZone = 'UTC'")
            connection.execute("SET allowed_directories = ?", [[str(staging_folder(path))]])
            connection.execute("SET enable_external_access = false")
            migrate(connection)
        except (duckdb.Error, UnicodeDecodeError) as error:
            if damage.is_damage(error):
                raise damage.unopenable(path, error) from error
            if not isinstance(error, duckdb.OperationalError | duckdb.FatalException):
                raise
            raise StoreUnavailable(f"Cannot open {path}: {damage.first_line(error)}") from error
        define_text_lookup(connection)
        on_failure.pop_all()
    return connection


def open_to_read(
    path: Path, memory_limit_mb: int, scratch: Path, scratch_bytes: int
) -> duckdb.DuckDBPyConnection:
    from monitor.store.traffic.text_copy import TextCopy

    connection = connect(path, memory_limit_mb)
    connection.execute("SET temp_directory = ?", [str(scratch)])
    connection.execute(f"SET max_temp_directory_size = '{scratch_bytes}B'")
    connection.execute(f"ATTACH {quoted(path)} AS ragmon (READ_ONLY); USE ragmon")
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_external_access = false")
    define_text_lookup(connection, TextCopy(connection, scratch.parent, scratch_bytes))
    return connection


def quoted(path: Path) -> str:
    return str(duckdb.ConstantExpression(str(path)))
