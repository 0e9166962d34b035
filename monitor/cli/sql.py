"""`ragmon sql`."""

import json
import signal
from importlib import import_module
from itertools import islice
from pathlib import Path
from threading import Thread
from typing import Annotated

import typer

from monitor.child_process import QUERY_WORKER, starting_early
from monitor.cli.common import (
    JsonOption,
    open_session,
    print_json,
    print_table,
    progress_bar,
    say,
    warn,
)
from monitor.json_values import plain
from monitor.text import numbered_apart

app = typer.Typer()

_ROWS_IN_A_TABLE = 1_000


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT statement, in DuckDB's SQL.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Write every row to a .csv, .parquet or .jsonl file."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Query what is stored, such as the views `requests` and `rejects`. Read-only."""
    if output:
        _export(query, output, as_json)
        return
    with starting_early(QUERY_WORKER):
        from monitor.operate.query import result_rows, run_query

        with open_session() as session:
            if not as_json:
                # The table's code loads while the query runs.
                Thread(target=import_module, args=["monitor.tabular.terminal"]).start()
            result = run_query(session, query)
    names, rows = numbered_apart(result.table.column_names), result_rows(result)
    if as_json:
        print_json([dict(zip(names, row, strict=True)) for row in rows])
        return
    print_table(names, (list(map(_cell, plain(row))) for row in islice(rows, _ROWS_IN_A_TABLE)))
    if len(result.table) > _ROWS_IN_A_TABLE:
        warn(f"Showing {_ROWS_IN_A_TABLE:,} of {len(result.table):,} rows. --json or -o gives all.")


def _export(query: str, path: Path, as_json: bool) -> None:
    from monitor.operate.export import export_query

    # As on Ctrl-C, so that no unfinished copy of users' questions is left behind.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with open_session() as session, progress_bar() as bar:
            task = bar.add_task("Exporting", total=None)
            rows = export_query(
                session, query, path, lambda done: bar.update(task, description=f"{done:,} rows")
            )
    finally:
        signal.signal(signal.SIGTERM, earlier)
    if as_json:
        print_json({"rows": rows, "file": path})
    else:
        say(f"Wrote {rows:,} {'row' if rows == 1 else 'rows'} to {path}.")


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "NULL" if value is None else value
