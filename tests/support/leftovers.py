"""Searches all that ragmon keeps for a text."""

import zipfile

import pyarrow.parquet as pq


def tables_holding(ws, text):
    """The rows as a query sees them, however the file has compressed them."""
    tables = ws.db.column("SELECT table_name FROM duckdb_tables() WHERE database_name = 'ragmon'")
    tables = list(ws.db._engine.schema.tables) if ws.db.is_shared else tables
    return {name for name in tables if text in repr(ws.db.arrow(f"FROM {name}").to_pylist())}


def files_holding(text, *folders):
    """A byte search, which also looks inside workbooks and Parquet."""
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return {path.name for path in paths if text.encode() in _unpacked(path)}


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
