"""What every command shares: settings, the way to the store, and output."""

import dataclasses
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Concatenate, ParamSpec, TypeVar

import typer

from monitor.errors import InputError
from monitor.json_values import plain as plain
from monitor.json_values import to_json
from monitor.text import moment, printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from monitor.config.settings import Settings
    from monitor.control import Session
    from monitor.workspace import Workspace

P = ParamSpec("P")
R = TypeVar("R")

JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
PipelineOption = Annotated[
    str | None, typer.Option("--pipeline", help="May be left out where there is only one.")
]


@dataclasses.dataclass
class Invocation:
    config: Path | None = None
    data_dir: Path | None = None
    in_force: "Settings | None" = None
    told: set[str] = dataclasses.field(default_factory=set)


global_options = Invocation()


def begin(config: Path | None, data_dir: Path | None) -> None:
    vars(global_options).update(vars(Invocation(config, data_dir)))


def settings() -> "Settings":
    """The command's own. `Session.settings` has the shared ones that are in force."""
    from monitor.config.loading import load_settings

    return load_settings(global_options.config, global_options.data_dir)


def open_session(*, record: bool = True) -> "closing[Session]":
    from monitor.control import Session

    def tell(note: str) -> None:
        if note not in global_options.told:
            global_options.told.add(note)
            warn(note)

    session = Session(settings(), tell, record=record)
    global_options.in_force = session.settings
    return closing(session)


def call(
    operation: Callable[Concatenate["Workspace", P], R], *args: P.args, **kwargs: P.kwargs
) -> R:
    """Runs one operation. For several, `open_session` opens the store only once."""
    with open_session() as session:
        return session.call(operation, *args, **kwargs)


def now() -> datetime:
    return datetime.now(UTC)


def local_clock() -> Callable[[datetime | None], str | None]:
    """Shows times in the store's zone, once a session has been opened."""
    zone = (global_options.in_force or settings()).schedule.timezone
    return lambda at: moment(at, zone) if at else None


def read_bytes(path: Path) -> bytes:
    try:
        return sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def say(text: str = "") -> None:
    typer.echo("\n".join(map(printable, text.split("\n"))))


def warn(text: str) -> None:
    typer.echo("\n".join(map(printable, text.split("\n"))), err=True)


def print_json(value: object) -> None:
    typer.echo(to_json(value))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from monitor.tabular import terminal

    terminal.console().print(terminal.text_table(headers, rows))


def progress_bar() -> "Progress":
    """On standard error, and only where that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


@contextmanager
def counting(label: str, shown: bool = True) -> Iterator[Callable[[int, int], None]]:
    """A progress bar, as a function of how many are done out of how many."""
    if not shown:
        yield lambda done, total: None
        return
    with progress_bar() as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
