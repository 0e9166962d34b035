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
            erasures.note_folder(ws.db, kind, folder)


def _configured(ws: Workspace) -> dict[FolderKind, set[Path]]:
    archive = ws.settings.retention.archive_dir
    return {
        "archive": {archive} if archive else set(),
        "sheets": {sheet_folder(ws.settings), ws.settings.data_dir / "exports"},
    }
