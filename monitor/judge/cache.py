"""Verdicts already paid for, each in a file named by all that the judge was sent."""

import hashlib
import json
import logging
import os
from pathlib import Path

from monitor.config.judge import JudgeSettings
from monitor.errors import InputError
from monitor.files import write_file

log = logging.getLogger(__name__)


def cache_folder(settings: JudgeSettings) -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return settings.cache_dir or home / "ragmon" / "judge"


def content_key(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


class Cache:
    """A cache that cannot be used costs money, but is no reason to stop grading."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._warned = False

    def get(self, key: str) -> bytes | None:
        try:
            return (self._folder / key).read_bytes()
        except OSError:
            return None

    def put(self, key: str, data: bytes) -> None:
        try:
            write_file(self._folder / key, data, private=True)
        except InputError as error:
            if not self._warned:
                log.warning("Cannot keep verdicts. %s", error)
            self._warned = True
