"""Finding, writing and sizing the files that operations handle."""

from functools import partial
from pathlib import Path

from monitor import files
from monitor.errors import InputError
from monitor.files import sync as sync
from monitor.text import readable_size as readable_size
from monitor.workspace import DATABASE_FILE


def holds_store(folder: Path) -> bool:
    """For commands that must not create one, as opening the folder would."""
    try:
        return (folder / DATABASE_FILE).exists()
    except OSError as error:
        advice = "Run ragmon as the folder's owner, or check --data-dir."
        raise InputError(f"Cannot read {folder}: {error.strerror}. {advice}") from None


writing = partial(files.writing, private=True)
