"""The folders outside the store where ragmon has written requests."""

from pathlib import Path

from monitor.review.export import sheet_folder
from monitor.store.state import erasures
from monitor.store.state.erasures import FolderKind
from monitor.workspace import Workspace


def known_folders(ws: Workspace, kind: FolderKind) -> list[Path]:
    return sorted(_configured(ws)[kind] | erasures.folders(ws.db, kind))


def note_folders(ws: Workspace) -> None:
    """So that an erasure finds them under any other settings too."""
    for kind, named in _configured(ws).items():
        for folder in named:
            # Other machines would look in vain. Whoever makes the folder notes it then.
            if folder.is_dir() or not ws.db.is_shared:
                erasures.note_folder(ws.db, kind, folder)


def out_of_reach(ws: Workspace) -> list[Path]:
    """Those that have been written in, and that this machine does not have."""
    kinds: list[FolderKind] = ["archive", "sheets"]
    return sorted(
        one for kind in kinds for one in erasures.folders(ws.db, kind) if not one.is_dir()
    )


def _configured(ws: Workspace) -> dict[FolderKind, set[Path]]:
    archive = ws.settings.retention.archive_dir
    sheets = {sheet_folder(ws.settings), ws.settings.data_dir / "exports"}
    return {
        "archive": {archive} if archive else set(),
        "sheets": set(filter(None, sheets)),
    }
