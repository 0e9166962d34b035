"""Runs operations wherever the store is open: in the daemon if there is one, else right here.

Calls reach the daemon pickled, over a socket in the data folder that only its owner can open. A
command keeps its own settings, but for the shared ones, so it gives the same result either way.
A shared store can be open anywhere, so neither its commands nor its replicas use the socket.
"""

import logging
import os
import pickle
import socket
import socketserver
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Concatenate, ParamSpec, TypeVar

from monitor.config.settings import Settings
from monitor.config.shared import shared_values
from monitor.errors import InputError, RagmonError, StoreInUse, StoreUnavailable
from monitor.workspace import Workspace, open_workspace

log = logging.getLogger(__name__)

P = ParamSpec("P")
R = TypeVar("R")

_SOCKET = "control.sock"
_LONGEST_SOCKET_PATH = 100
_PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class _WorkDone:
    """Sent ahead of an answer."""

    percent: int


class Session:
    """Holds the store, or a line to the daemon that does, until it is closed."""

    def __init__(
        self, own: Settings, tell: Callable[[str], object] = log.warning, *, record: bool = True
    ) -> None:
        """Without `record`, the shared settings in `own` are only tried, and change nothing."""
        self._show_progress: Callable[[int, int], None] | None = None
        with ExitStack() as held:
            self._target = reach(own, held)
            self.with_daemon = True
            """Whether the daemon, or any replica, is running."""
            if isinstance(self._target, Workspace):
                notes = self._settle_settings(self._target, record)
                self.settings = self._target.settings
            else:
                self.settings, notes = _ask(self._target, own)
            self._held = held.pop_all()
        for note in notes:
            tell(note)

    def call(
        self, operation: Callable[Concatenate[Workspace, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        if isinstance(self._target, Workspace):
            return operation(self._target, *args, **kwargs)
        result: R = _ask(self._target, (operation, args, kwargs), self._show_progress)[0]
        return result

    def report_progress_to(self, show: Callable[[int, int], None]) -> None:
        """It is told how much of a call's work is done, and of how much, by those that can say."""
        self._show_progress = show
        if isinstance(self._target, Workspace):
            self._target.show_progress = show

    def close(self) -> None:
        self._held.close()

    def _settle_settings(self, ws: Workspace, record: bool) -> list[str]:
        from monitor import shared_settings

        given = shared_values(ws.settings, given_only=True) if record else {}
        notes = shared_settings.record(ws, given, datetime.now(UTC), unless_alive=True)
        if ws.db.is_shared:
            shared_settings.stop_at_stricter_privacy(ws)
        self.with_daemon = bool(shared_settings.replicas_alive(ws))
        if self.with_daemon:
            ws.settings, notes = shared_settings.beside_replicas(ws)
        else:
            ws.settings = shared_settings.without_daemon(ws)
        return notes


def reach(settings: Settings, held: ExitStack) -> Workspace | socket.socket:
    """The store or the daemon that has it. Waits while another command is using the folder."""
    for attempt in range(_PATIENCE_SECONDS * 10):
        if line := _dial(settings):
            return held.enter_context(line)
        try:
            return held.enter_context(open_workspace(settings))
        except StoreInUse as busy:
            if attempt == 20:
                log.warning("%s Waiting for it.", busy)
            time.sleep(0.1)
    raise StoreInUse(f"Another ragmon command is still using {settings.data_dir}.")


def daemon_is_running(settings: Settings) -> bool:
    line = _dial(settings)
    if line:
        line.close()
    return line is not None


@contextmanager
def serving_operations(ws: Workspace) -> Iterator[None]:
    """Answers other processes' calls. On exit, those under way are finished first."""
    from monitor.shared_settings import beside_daemon

    lines: set[socket.socket] = set()

    def converse(line: socket.socket, *_: object) -> Any:
        lines.add(line)
        try:
            _send(line, version("ragmon"))
            settings, notes = beside_daemon(ws.settings, _receive(line))
            _send(line, (settings, notes))
            while True:
                call = _receive(line)
                own = replace(ws, settings=settings, show_progress=_progress_sender(line))
                _send(line, _perform(own, *call))
        except (OSError, EOFError, pickle.UnpicklingError):
            pass  # The caller has gone.
        finally:
            lines.discard(line)

    path = ws.settings.data_dir / _SOCKET
    path.unlink(missing_ok=True)
    with _address(path) as address:
        server = socketserver.ThreadingUnixStreamServer(address, converse, bind_and_activate=False)
        server.server_bind()
    with server:
        path.chmod(0o600)
        server.server_activate()
        threading.Thread(target=server.serve_forever, args=(0.1,), name="control").start()
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            server.shutdown()
            for line in list(lines):
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RD)


def _progress_sender(line: socket.socket) -> Callable[[int, int], None]:
    """Sends so little that a caller who has stopped reading, or gone, cannot hold the work up."""
    sent = -1

    def send(done: int, total: int) -> None:
        nonlocal sent
        if (percent := 100 * done // total) > sent:
            sent = percent
            with suppress(OSError):
                _send(line, _WorkDone(percent))

    return send


def _perform(
    ws: Workspace, operation: Callable[..., Any], args: Any, kwargs: Any
) -> tuple[Any] | Exception:
    try:
        return (operation(ws, *args, **kwargs),)
    except RagmonError as error:
        return error
    except Exception:
        log.exception("%s failed", operation.__name__)
        return RuntimeError(f"The daemon failed:\n{traceback.format_exc()}")


def _dial(settings: Settings) -> socket.socket | None:
    if settings.store.is_shared:
        return None
    folder = settings.data_dir
    with ExitStack() as on_failure:
        line = on_failure.enter_context(socket.socket(socket.AF_UNIX))
        try:
            # Unpickling runs code, so only a daemon of this user, or of the folder's, is trusted.
            if (folder / _SOCKET).stat().st_uid not in (os.getuid(), folder.stat().st_uid):
                return None
            with _address(folder / _SOCKET) as address:
                line.connect(address)
            running = _receive(line)
        except (OSError, EOFError):
            return None
        if running != version("ragmon"):
            raise InputError(
                f"The daemon is ragmon {running} and this is {version('ragmon')}. Restart it."
            )
        on_failure.pop_all()
        return line


@contextmanager
def _address(path: Path) -> Iterator[str]:
    """A way to the path that is short enough for a socket's address."""
    if len(bytes(path)) <= _LONGEST_SOCKET_PATH:
        yield str(path)
        return
    with TemporaryDirectory(dir="/tmp") as short:  # TMPDIR may be too long itself
        link = Path(short, "data")
        link.symlink_to(path.parent)
        yield str(link / path.name)


def _ask(
    line: socket.socket, message: object, show_progress: Callable[[int, int], None] | None = None
) -> Any:
    try:
        _send(line, message)
        answer = _receive(line, show_progress)
    except (OSError, EOFError, pickle.UnpicklingError):
        raise StoreUnavailable("The daemon stopped. Run the command again.") from None
    if isinstance(answer, Exception):
        raise answer
    return answer


def _send(line: socket.socket, message: object) -> None:
    with line.makefile("wb") as stream:
        pickle.dump(message, stream, protocol=5)


def _receive(line: socket.socket, show_progress: Callable[[int, int], None] | None = None) -> Any:
    # Each side waits for the other's turn, so the buffer never reads into a later turn.
    with line.makefile("rb") as stream:
        while isinstance(message := pickle.load(stream), _WorkDone):
            if show_progress:
                show_progress(message.percent, 100)
        return message
