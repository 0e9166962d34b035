"""A user's query as DuckDB parses it."""

import json
from collections.abc import Collection, Iterator
from typing import Any

import duckdb

from monitor.errors import InputError

_ALONE_IN_ITS_ROW = {"COLUMN_REF", "CONSTANT", "FUNCTION", "CAST", "TYPE", "CASE"}
_ALONE_IN_ITS_ROW |= {"COMPARISON", "CONJUNCTION", "OPERATOR", "BETWEEN"}


def parsed(cursor: duckdb.DuckDBPyConnection, sql: str) -> Any:
    try:
        if len(cursor.extract_statements(sql.encode().decode())) != 1:
            raise InputError("Give exactly one SELECT statement.")
        return json.loads(cursor.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
    except UnicodeEncodeError:
        raise InputError("The query is not valid UTF-8.") from None
    except RecursionError:
        raise InputError("The query is nested too deeply.") from None


def nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        if isinstance(node, dict):
            yield node
            waiting.extend(node.values())
        elif isinstance(node, list):
            waiting.extend(node)


def columns_read(tree: Any) -> set[str]:
    return {part.lower() for node in nodes(tree) for part in node.get("column_names", ())}


def only_filter(
    cursor: duckdb.DuckDBPyConnection, tree: Any, table: str, columns: Collection[str]
) -> str | None:
    """A WHERE clause on these columns, which all the table's rows that the query uses must pass.

    Applying it once more, beforehand, changes nothing.
    """
    uses = [node for node in nodes(tree) if str(node.get("table_name")).lower() == table]
    if len(uses) != 1 or uses[0].get("sample") or uses[0].get("column_name_alias"):
        return None
    select = next((node for node in nodes(tree) if node.get("from_table") is uses[0]), {})
    if not select.get("where_clause") or select["sample"]:
        return None
    condition, alias = json.loads(json.dumps(select["where_clause"])), uses[0]["alias"] or table
    functions = set()
    for node in nodes(condition):
        names = node.get("column_names", ())
        if len(names) > 1 and names[0].lower() == alias.lower():
            del names[0]
        is_foreign = names and names[0].lower() not in columns
        if is_foreign or node.get("class", "CONSTANT") not in _ALONE_IN_ITS_ROW:
            return None
        if node.get("class") == "FUNCTION" and not node["is_operator"]:
            functions.add(node["function_name"].lower())
    if functions and not functions <= _repeatable_functions(cursor):
        return None
    bare = parsed(cursor, "SELECT 1")
    bare["statements"][0]["node"]["where_clause"] = condition
    [(sql,)] = cursor.execute("SELECT json_deserialize_sql(?)", [json.dumps(bare)]).fetchall()
    return str(sql.removeprefix("SELECT 1 "))


def _repeatable_functions(cursor: duckdb.DuckDBPyConnection) -> set[str]:
    sql = """
        SELECT function_name FROM duckdb_functions()
        GROUP BY ALL HAVING bool_and(coalesce(stability <> 'VOLATILE', false))
    """
    return {name for (name,) in cursor.execute(sql).fetchall()}
