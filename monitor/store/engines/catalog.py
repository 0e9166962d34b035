"""The tables of the database that is attached as `ragmon`."""

from duckdb import DuckDBPyConnection as Cursor


def tables(cursor: Cursor) -> list[str]:
    sql = "SELECT table_name FROM duckdb_tables() WHERE database_name = 'ragmon' ORDER BY 1"
    return [name for (name,) in cursor.execute(sql).fetchall()]


def contents(table: str) -> str:
    """What it holds, in a user's words."""
    return table.removesuffix("_padded").replace("request_log", "requests").replace("_", " ")
