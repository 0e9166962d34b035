"""Searches all that ragmon keeps for a text."""

import zipfile
from pathlib import Path

import pyarrow.parquet as pq

from tests.support.postgres import move_to_lake


def tables_holding(ws, text):
    """The rows as a query sees them, however the file has compressed them."""
    tables = ws.db.column("SELECT table_name FROM duckdb_tables() WHERE database_name = 'ragmon'")
    tables = list(ws.db._engine.schema.tables) if ws.db.is_shared else tables
    return {name for name in tables if text in repr(ws.db.arrow(f"FROM {name}").to_pylist())}


def files_holding(text, *places):
    """A byte search of folders and workspaces, which also looks inside workbooks and Parquet."""
    paths = [path for place in places for path in _files(place) if path.is_file()]
    return {path.name for path in paths if text.encode() in _unpacked(path)}


def _files(place):
    if isinstance(place, Path):
        return list(place.rglob("*"))
    if not place.db.is_shared:
        return _files(place.settings.data_dir)
    # In Postgres, the newest requests are compressed.
    move_to_lake(place)
    with place.db._engine.postgres.connection() as connection:
        connection.rows("CHECKPOINT")
        relations = connection.rows(
            """
            SELECT current_setting('data_directory') || '/' || pg_relation_filepath(relation)
            FROM pg_class, unnest(ARRAY[oid, nullif(reltoastrelid, 0)]) relation
            WHERE relnamespace = current_schema()::regnamespace AND relation IS NOT NULL
            """
        )
    folders = place.settings.data_dir, Path(place.settings.store.lake_url)
    return [*_files(folders[0]), *_files(folders[1]), *(Path(path) for (path,) in relations)]


def _unpacked(path):
    data = path.read_bytes()
    if path.suffix == ".xlsx":
        with zipfile.ZipFile(path) as book:
            return data + b"".join(map(book.read, book.namelist()))
    if path.suffix == ".parquet":
        # Read as dictionaries, which can hold values that no row has.
        columns = [column.path for column in pq.ParquetFile(path).schema]
        table = pq.ParquetFile(path, read_dictionary=columns).read()
        return data + b"".join(
            bytes(buffer)
            for column in table.columns
            for chunk in column.chunks
            for buffer in _buffers(chunk)
        )
    return data


def _buffers(array):
    inner = getattr(array, "dictionary", getattr(array, "values", None))
    return [*filter(None, array.buffers()), *(_buffers(inner) if inner is not None else ())]
