"""`ragmon sql`."""

import json
from itertools import islice
from typing import Annotated

import typer

from monitor.cli.common import JsonOption, open_session, plain, print_json, print_table, warn

app = typer.Typer()

_ROWS_IN_A_TABLE = 1_000


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT statement, in DuckDB's SQL.")],
    as_json: JsonOption = False,
) -> None:
    """Query what is stored, such as the views `requests` and `rejects`. Read-only."""
    from monitor.operate.query import column_names, result_rows, run_query

    with open_session() as session:
        result = run_query(session, query)
    names, rows = column_names(result), result_rows(result)
    if as_json:
        print_json([dict(zip(names, row, strict=True)) for row in rows])
        return
    print_table(names, (list(map(_cell, plain(row))) for row in islice(rows, _ROWS_IN_A_TABLE)))
    if len(result.table) > _ROWS_IN_A_TABLE:
        warn(f"Showing {_ROWS_IN_A_TABLE:,} of {len(result.table):,} rows. --json prints all.")


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "NULL" if value is None else value
