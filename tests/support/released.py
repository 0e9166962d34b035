"""The released commit, for tests of what its users have stored."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import Outcome
from tests.support.daemon import environment

RELEASED = "dbe7241"


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(
        ["git", "archive", RELEASED, "monitor"], cwd=Path(__file__).parents[2], capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"The checkout lacks the released commit {RELEASED}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def released(released_source, data_dir):
    """Like `ragmon`, as release 0.1.0. Keywords are settings, as for `start_daemon`."""

    def run(*arguments, **settings):
        ended = subprocess.run(
            # -P keeps the working folder, which may hold today's source, off the path.
            [sys.executable, "-P", "-m", "monitor", *map(str, arguments)],
            env=environment(data_dir, **settings) | {"PYTHONPATH": str(released_source)},
            capture_output=True,
            text=True,
        )
        assert ended.returncode in (0, 1), ended.stderr
        return Outcome(ended.returncode, ended.stdout, ended.stderr)

    return run
