"""`ragmon ingest`."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli.common import JsonOption, print_json, progress_bar, say, settings, warn
from monitor.errors import InputError, RagmonError

app = typer.Typer()


@app.command()
def ingest(
    files: Annotated[list[Path], typer.Argument(help="JSON Lines, gzip too; - is standard input.")],
    as_json: JsonOption = False,
) -> None:
    """Load log files. Loading a file twice stores nothing new."""
    from monitor.control import Session
    from monitor.ingest.files import STANDARD_INPUT, read_file
    from monitor.ingest.loading import Loaded, load, store_batch
    from monitor.ingest.parsing import RecordParser

    on_disk = [path for path in files if path != STANDARD_INPUT]
    for path in on_disk:
        if not path.exists():
            raise InputError(f"There is no file {path}.")
    loaded = Loaded()
    in_force = settings()
    try:
        with closing(Session(in_force)) as session, progress_bar() as bar:
            task = bar.add_task("Loading", total=sum(p.stat().st_size for p in on_disk) or None)
            blocks = (b for path in files for b in read_file(path, partial(bar.advance, task)))
            load(blocks, RecordParser(in_force), partial(session.call, store_batch), loaded)
    except RagmonError:
        if loaded.counts.stored:
            warn(f"Stored {loaded.counts.stored:,} records, which a second run will not repeat.")
        raise
    counts = loaded.counts
    for reject in loaded.first_rejects:
        warn(f"Rejected {reject}")
    if counts.rejected > len(loaded.first_rejects):
        warn('See them all with: ragmon sql "SELECT origin, reason FROM rejects"')
    if as_json:
        print_json(counts)
    else:
        say(", ".join(f"{count:,} {name}" for name, count in vars(counts).items()))
