"""A wall clock that can be moved under a running daemon, through libfaketime."""

import subprocess
from datetime import UTC, datetime, timedelta

from tests.support.commands import RAGMON


class FakeClock:
    def __init__(self, folder):
        self._file, self._offset = folder / "clock", timedelta(0)
        self.shift(timedelta(0))

    def shift(self, by):
        self._offset += by
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{self._offset.total_seconds():+.0f}")
        draft.replace(self._file)

    def now(self):
        return datetime.now(UTC) + self._offset

    def daemon_command(self):
        library = subprocess.getoutput("faketime -m now printenv LD_PRELOAD")
        return [
            *("env", f"LD_PRELOAD={library}", f"FAKETIME_TIMESTAMP_FILE={self._file}"),
            *("FAKETIME_CACHE_DURATION=1", "FAKETIME_DONT_FAKE_MONOTONIC=1", *RAGMON, "run"),
        ]
