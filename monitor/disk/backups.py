"""The backups that have been made."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from monitor.config.settings import Settings

SCHEDULED = f"ragmon-{'[0-9]' * 8}T{'[0-9]' * 6}Z.duckdb"
# An empty file, which can be dated on a full disk too.
_LAST_BY_COMMAND = "last-backup"


def scheduled_name(at: datetime) -> str:
    return f"ragmon-{at.astimezone(UTC):%Y%m%dT%H%M%S}Z.duckdb"


def scheduled_backups(folder: Path) -> list[Path]:
    """Oldest first."""
    return sorted(folder.glob(SCHEDULED))


def note_backup(settings: Settings) -> None:
    with suppress(OSError):
        (settings.data_dir / _LAST_BY_COMMAND).touch(0o600)


def newest_backup_at(settings: Settings) -> datetime | None:
    """Of those in `backup.dir`, and the last that `ragmon backup` wrote anywhere."""
    files, times = [settings.data_dir / _LAST_BY_COMMAND], []
    with suppress(OSError):
        files += scheduled_backups(settings.backup.dir) if settings.backup.dir else []
    for file in files:
        with suppress(OSError):
            times.append(datetime.fromtimestamp(file.stat().st_mtime, UTC))
    return max(times, default=None)
