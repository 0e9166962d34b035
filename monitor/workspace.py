"""The settings and the open store: the first argument of every operation."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from monitor.config.settings import Settings
from monitor.store.opening import open_store

if TYPE_CHECKING:
    from monitor.store.database import Database


@dataclass(frozen=True)
class Membership:
    """A daemon's place among the replicas that are at work. One that is alone leads for good."""

    replicas: int = 1
    """0 where it is not one of them."""
    rank: int = 0
    leads_until: float = math.inf
    """On the monotonic clock, so that one that was frozen does not wake up leading."""

    @property
    def leads(self) -> bool:
        return time.monotonic() < self.leads_until

    def share_of(self, names: Iterable[str]) -> list[str]:
        return sorted(names)[self.rank :: self.replicas] if self.replicas else []


@dataclass
class Workspace:
    settings: Settings
    """A replica's are replaced when another changes the shared ones."""
    db: "Database"
    stopping: threading.Event = field(default_factory=threading.Event)
    """Set when the daemon is asked to stop, so that long work can give up."""
    membership: Membership = field(default_factory=Membership)
    show_progress: Callable[[int, int], None] = lambda done, total: None
    """Long work says how far it is, for the command that is waiting for it."""


@contextmanager
def open_workspace(settings: Settings) -> Iterator[Workspace]:
    with open_store(settings) as db:
        yield Workspace(settings, db)
