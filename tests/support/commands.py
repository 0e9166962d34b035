"""Runs `ragmon` commands."""

import json
import os
import sys
from dataclasses import dataclass

import pytest

RAGMON = [sys.executable, "-m", "monitor"]


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status in (0, 1), self.err
        return json.loads(self.out, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


@pytest.fixture
def ragmon(capsys):
    """`ragmon("sql", query, "--json")`, in this process, on the test's `data_dir`."""
    from monitor.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        umask, switch_interval = os.umask(0o022), sys.getswitchinterval()
        with pytest.raises(SystemExit) as ended:
            try:
                main([str(argument) for argument in arguments])
            finally:
                os.umask(umask)
                sys.setswitchinterval(switch_interval)
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run
