"""The released commit, for tests of what its users have stored."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import Outcome
from tests.support.daemon import environment

RELEASED = "dbe7241"


def extract_released(folder):
    """Raises CalledProcessError where the checkout lacks the commit."""
    command, root = ["git", "archive", RELEASED, "monitor"], Path(__file__).parents[2]
    archive = subprocess.run(command, cwd=root, capture_output=True, check=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def released_command(source):
    # -P keeps the working folder, which may hold today's source, off the path.
    return ["env", f"PYTHONPATH={source}", sys.executable, "-P", "-m", "monitor"]


@pytest.fixture(scope="session")
def released_source(tmp_path_factory):
    try:
        return extract_released(tmp_path_factory.mktemp("released"))
    except subprocess.CalledProcessError:
        pytest.skip(f"The checkout lacks the released commit {RELEASED}")


@pytest.fixture
def released(released_source, data_dir):
    """Like `ragmon`, as release 0.1.0. Keywords are settings, as for `start_daemon`."""

    def run(*arguments, **settings):
        ended = subprocess.run(
            [*released_command(released_source), *map(str, arguments)],
            env=environment(data_dir, **settings),
            capture_output=True,
            text=True,
        )
        assert ended.returncode in (0, 1), ended.stderr
        return Outcome(ended.returncode, ended.stdout, ended.stderr)

    return run
