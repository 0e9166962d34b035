"""Chooses the engine: everything that is done to a store before it is open."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.files import scratch_folder
from monitor.store import Copied, Repaired, Restored
from monitor.store.engines.embedded import folder

if TYPE_CHECKING:
    from monitor.store.database import Database
    from monitor.store.engines.embedded.restore import Amend
    from monitor.store.engines.shared.engine import SharedEngine
    from monitor.store.engines.shared.loading import Loader


def store_exists(settings: Settings) -> bool:
    """For commands that must not create one, as opening it would."""
    if not settings.store.is_shared:
        return folder.holds_store(settings.data_dir)
    with _needing_the_extra():
        from monitor.store.engines.shared.postgres import Postgres
        from monitor.store.engines.shared.setup import stored_version
    with closing(Postgres(_postgres_url(settings))) as postgres:
        return stored_version(postgres) > 0


def looked_in(settings: Settings) -> tuple[str, str]:
    """Where the store should be, and the setting that says so."""
    if settings.store.is_shared:
        return "the Postgres database", "store.postgres_url"
    return str(settings.data_dir), "--data-dir"


def require_store(settings: Settings, task: str) -> None:
    if not store_exists(settings):
        place, setting = looked_in(settings)
        raise InputError(f"There is nothing to {task} in {place}. Check {setting}.")


def check_postgres(settings: Settings) -> str:
    with _needing_the_extra():
        from monitor.store.engines.shared import checking
    return checking.check_postgres(_postgres_url(settings))


def check_lake(settings: Settings, *, with_postgres: bool) -> str:
    with _needing_the_extra():
        from monitor.store.engines.shared import checking
    assert settings.store.lake_url
    postgres_url = _postgres_url(settings) if with_postgres else None
    return checking.check_lake(settings.store.lake_url, postgres_url)


def awaits_upgrade(settings: Settings) -> bool:
    """Whether opening the store, which exists, would upgrade it under other replicas."""
    if not settings.store.is_shared:
        return False
    from monitor.store.engines.shared.postgres import Postgres
    from monitor.store.engines.shared.setup import is_current

    with closing(Postgres(_postgres_url(settings))) as postgres:
        return not is_current(postgres)


def awaits_move(settings: Settings) -> bool:
    """Ask it where the store does not exist."""
    return folder.holds_store(settings.data_dir)


def readable_by_others(settings: Settings) -> bool:
    return folder.holds_store(settings.data_dir) and folder.open_to_others(settings.data_dir)


@contextmanager
def open_store(settings: Settings) -> Iterator["Database"]:
    """Creates or upgrades it if need be. Raises `StoreInUse` where another process must do it."""
    from monitor.store.database import Database

    if settings.store.is_shared:
        with _shared_engine(settings) as shared:
            shared.set_up()
            yield Database(shared, settings.data_dir)
        return
    from monitor.store.engines.embedded.engine import EmbeddedEngine

    path, memory = settings.data_dir / folder.DATABASE_FILE, settings.store.memory_limit_mb
    with folder.owning(settings.data_dir), closing(EmbeddedEngine(path, memory)) as engine:
        yield Database(engine, settings.data_dir)


@contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"A shared store needs {error.name}. Install ragmon with the extra `cluster`."
        ) from None


@contextmanager
def _shared_engine(settings: Settings) -> Iterator["SharedEngine"]:
    with _needing_the_extra():
        from monitor.store.engines.shared.engine import SharedEngine
    store = settings.store
    assert store.lake_url
    folder.create(settings.data_dir)
    with scratch_folder(settings.data_dir) as scratch:
        where = _postgres_url(settings), store.lake_url, scratch / "spill"
        with closing(SharedEngine(*where, store.memory_limit_mb)) as engine:
            yield engine


def _postgres_url(settings: Settings) -> str:
    assert settings.store.postgres_url
    return settings.store.postgres_url.get_secret_value()


@contextmanager
def _loader(settings: Settings, replace: bool, now: datetime) -> Iterator[tuple["Loader", Path]]:
    """With a folder for a copy of what is loaded."""
    with _shared_engine(settings) as engine:
        from monitor.store.engines.shared.loading import Loader

        yield Loader(engine, replace, now), settings.data_dir / "loading"


def move(settings: Settings, origin: Path, replace: bool, now: datetime) -> Copied:
    """Copies the embedded store in `origin` to the shared one."""
    if not settings.store.is_shared:
        raise InputError("Set store.postgres_url and store.lake_url to say where the store goes.")
    with _loader(settings, replace, now) as (loader, workshop):
        return loader.move(origin, workshop, settings.store.memory_limit_mb)


def restore(
    settings: Settings,
    source: Path,
    replace: bool,
    now: datetime,
    carried: Sequence[str],
    amend: "Amend",
) -> Restored:
    """`amend` gets the new store before it takes over, and the `carried` tables of the old one."""
    from monitor.store.engines.embedded import restore

    memory = settings.store.memory_limit_mb
    if settings.store.is_shared:
        with _loader(settings, replace, now) as (loader, workshop):
            return loader.restore(source, workshop, memory, carried, amend)
    return restore.restore(settings.data_dir, memory, source, replace, now, carried, amend)


def repair(settings: Settings, now: datetime) -> Repaired:
    from monitor.store.engines.embedded import restore

    if settings.store.is_shared:
        # Postgres and the object store guard their own bytes, so there is none to salvage.
        with open_store(settings) as db:
            db.verify(threading.Event())
        return Repaired(found=None)
    return restore.repair(settings.data_dir, settings.store.memory_limit_mb, now)
