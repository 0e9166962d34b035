"""`ragmon ingest` and `ragmon rejects replay`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import (
    JsonOption,
    now,
    open_session,
    plain,
    print_json,
    print_table,
    progress_bar,
    say,
    settings,
    warn,
)
from monitor.errors import InputError, RagmonError
from monitor.text import shorten

if TYPE_CHECKING:
    from monitor.config.settings import Settings
    from monitor.control import Session
    from monitor.ingest.loading import Loaded
    from monitor.ingest.parsing import RecordParser
    from monitor.ingest.payloads import Payloads
    from monitor.ingest.preview import Preview

app = typer.Typer()
rejects = typer.Typer(help="Records that could not be read.", no_args_is_help=True)
app.add_typer(rejects, name="rejects")


@app.command()
def ingest(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="JSON Lines, JSON, CSV, Parquet or OTLP; gzip or zstd too; - is standard input."
        ),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how the files would be read; store nothing.")
    ] = False,
    preset: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="The tool that wrote them, as `mapping.preset` names it."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Load files of logs or traces. Loading a file twice stores nothing new."""
    from monitor.ingest.files import STANDARD_INPUT
    from monitor.ingest.loading import Loaded
    from monitor.ingest.preview import preview
    from monitor.shared_settings import for_storing
    from monitor.store.opening import store_exists

    size = sum(_size_of(path) for path in files if path != STANDARD_INPUT)
    if dry_run:
        if store_exists(in_force := settings()):
            with open_session(record=False) as session:
                in_force = session.settings
        with _reading(files, size, in_force, preset) as (blocks, parser):
            seen = preview(_as_records(blocks, parser), parser, now())
        _show_preview(seen, as_json)
        return
    loaded = Loaded()
    try:
        with open_session() as session:
            in_force = session.call(for_storing)
            with _reading(files, size, in_force, preset) as (blocks, parser):
                _load(blocks, parser, session, loaded)
    except RagmonError:
        if loaded.counts.stored:
            warn(f"Stored {loaded.counts.stored:,} records, which a second run will not repeat.")
        raise
    _show_loaded(loaded, as_json)


@rejects.command("replay")
def replay_rejects(as_json: JsonOption = False) -> None:
    """Read rejected records again, after a change to the mapping. Those that fail again stay."""
    from monitor.ingest.replay import replay, replay_step

    with open_session() as session:
        loaded = replay(lambda after: session.call(replay_step, after, now()))
    _show_loaded(loaded, as_json)


def _size_of(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        raise InputError(f"There is no file {path}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


@contextmanager
def _reading(
    files: list[Path], size: int, in_force: "Settings", presets: list[str] | None
) -> Iterator[tuple[Iterator["Payloads"], "RecordParser"]]:
    from monitor.ingest.files import name_of, read_file
    from monitor.ingest.first_look import vetted
    from monitor.ingest.parsing import RecordParser

    # One parser, so that what the first look learns of a file holds from its first record.
    parser = RecordParser(in_force)
    if presets:
        parser = parser.with_mapping({"preset": presets})

    def blocks() -> Iterator["Payloads"]:
        for path in files:
            read = read_file(path, parser.settings.mapping, partial(bar.advance, task))
            yield from vetted(read, name_of(path), parser, warn)

    with progress_bar() as bar:
        task = bar.add_task("Reading", total=size or None)
        yield blocks(), parser


def _load(
    blocks: Iterator["Payloads"], parser: "RecordParser", session: "Session", loaded: "Loaded"
) -> None:
    from monitor.ingest.loading import load, store_batch

    for source, run in groupby(blocks, lambda block: block.source):
        if source == "otlp":
            from monitor.ingest.otlp.loading import load_traces

            load_traces(run, parser.settings, session, loaded)
        else:
            load(run, parser, lambda batch: session.call(store_batch, batch), loaded)


def _as_records(blocks: Iterator["Payloads"], parser: "RecordParser") -> Iterator["Payloads"]:
    for source, run in groupby(blocks, lambda block: block.source):
        if source == "otlp":
            from monitor.ingest.otlp.loading import as_records

            yield from as_records(run, parser.settings, now())
        else:
            yield from run


def _show_loaded(loaded: "Loaded", as_json: bool) -> None:
    counts = loaded.counts
    for reject in loaded.first_rejects:
        warn(f"Rejected {reject}")
    if counts.rejected > len(loaded.first_rejects):
        warn('See them all with: ragmon sql "SELECT origin, reason FROM rejects"')
    if as_json:
        print_json(counts)
    else:
        say(", ".join(f"{count:,} {name}" for name, count in vars(counts).items()))


def _show_preview(seen: "Preview", as_json: bool) -> None:
    if as_json:
        print_json({"stored": 0, "duplicates": 0} | plain(seen))
        return
    if seen.requests:
        print_table(
            ["Field", "Requests with it", "Example"],
            [(name, f"{count:,}", _shortened(seen, name)) for name, count in seen.fields.items()],
        )
        say()
    for reason in seen.reasons:
        say(f"{reason.records:,} rejected, first at {reason.first_at}: {reason.reason}")
    say(
        f"Read {seen.requests:,} requests and {seen.feedback:,} late thumbs or scores; "
        f"{seen.rejected:,} records would be rejected. Nothing was stored."
    )


def _shortened(seen: "Preview", name: str) -> str:
    value = next((one[name] for one in seen.examples if one[name] is not None), None)
    return "" if value is None else shorten(json.dumps(plain(value), ensure_ascii=False), 60)
