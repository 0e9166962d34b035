"""The settings and the open store: the first argument of every operation."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from monitor.config.settings import Settings
from monitor.store.opening import open_store

if TYPE_CHECKING:
    from monitor.store.database import Database


@dataclass(frozen=True)
class Workspace:
    settings: Settings
    db: "Database"
    stopping: threading.Event = field(default_factory=threading.Event)
    """Set when the daemon is asked to stop, so that long work can give up."""


@contextmanager
def open_workspace(settings: Settings) -> Iterator[Workspace]:
    with open_store(settings) as db:
        yield Workspace(settings, db)
