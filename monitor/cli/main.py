"""The `ragmon` command."""

import atexit
import gc
import os
import sys
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import (
    alerts,
    compare,
    demo,
    documents,
    drift,
    evaluate,
    forget,
    gaps,
    golden,
    ingest,
    judge,
    operate,
    requests,
    review,
    run,
    sql,
    tokens,
)
from monitor.cli.common import begin, say, warn
from monitor.errors import RagmonError

# Plain help: loading Rich to draw boxes around it would double the time to show it.
app = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for commands in (
    demo,
    run,
    operate,
    forget,
    ingest,
    sql,
    requests,
    review,
    gaps,
    documents,
    compare,
    drift,
    alerts,
    evaluate,
    golden,
    judge,
    tokens,
):
    app.add_typer(commands.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"ragmon {version('ragmon')}")
        raise typer.Exit


@app.callback()
def ragmon(
    config: Annotated[
        Path | None, typer.Option(envvar="RAGMON_CONFIG", help="A TOML file of settings.")
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(envvar="RAGMON_DATA_DIR", help="The folder that holds the data.")
    ] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Tells you when your RAG system starts retrieving worse, and why."""
    begin(config, data_dir)


def main(arguments: list[str] | None = None) -> None:
    # Stored questions and answers are private, so every file is its owner's alone.
    os.umask(0o077)
    # Nothing here multiplies large matrices, and starting threads for it slows every command.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Ingest makes millions of short-lived objects and no cycles; collecting often only costs time.
    gc.set_threshold(50_000)
    # Python would go through every loaded object once more as it exits.
    atexit.register(gc.freeze)
    # The thread that writes needs the interpreter often and briefly, while another validates.
    sys.setswitchinterval(0.0002)
    # A terminal that cannot show a character must not stop the command.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="ragmon")
    except RagmonError as error:
        warn(f"Error: {error}")
        sys.exit(2)
