"""Chooses the engine: everything that is done to a store before it is open."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.store import Repaired, Restored
from monitor.store.engines import folder

if TYPE_CHECKING:
    from monitor.store.database import Database
    from monitor.store.engines.restore import Amend
    from monitor.store.engines.shared.engine import SharedEngine


def store_exists(settings: Settings) -> bool:
    """For commands that must not create one, as opening it would."""
    return settings.store.is_shared or folder.holds_store(settings.data_dir)


def readable_by_others(settings: Settings) -> bool:
    return folder.holds_store(settings.data_dir) and folder.open_to_others(settings.data_dir)


@contextmanager
def open_store(settings: Settings) -> Iterator["Database"]:
    """Creates or upgrades it if need be. Raises `StoreInUse` where another process must do it."""
    from monitor.store.database import Database

    if settings.store.is_shared:
        with closing(_shared_engine(settings)) as shared:
            yield Database(shared)
        return
    from monitor.store.engines.embedded import EmbeddedEngine

    path, memory = settings.data_dir / folder.DATABASE_FILE, settings.store.memory_limit_mb
    with folder.owning(settings.data_dir), closing(EmbeddedEngine(path, memory)) as engine:
        yield Database(engine)


def _shared_engine(settings: Settings) -> "SharedEngine":
    try:
        from monitor.store.engines.shared.engine import SharedEngine
    except ModuleNotFoundError as error:
        raise InputError(
            f"A shared store needs {error.name}. Install ragmon with the extra `cluster`."
        ) from None
    store = settings.store
    assert store.postgres_url and store.lake_url
    folder.create(settings.data_dir)
    scratch = settings.data_dir / f"spill-{secrets.token_hex(8)}"
    url = store.postgres_url.get_secret_value()
    return SharedEngine(url, store.lake_url, scratch, store.memory_limit_mb)


def restore(
    settings: Settings,
    source: Path,
    replace: bool,
    now: datetime,
    carried: Sequence[str],
    amend: "Amend",
) -> Restored:
    """`amend` gets the new store before it takes over, and the `carried` tables of the old one."""
    from monitor.store.engines import restore

    memory = settings.store.memory_limit_mb
    return restore.restore(settings.data_dir, memory, source, replace, now, carried, amend)


def repair(settings: Settings, now: datetime) -> Repaired:
    from monitor.store.engines import restore

    return restore.repair(settings.data_dir, settings.store.memory_limit_mb, now)
