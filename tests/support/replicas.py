"""Real daemons as the replicas of one shared store."""

import pytest

from tests.support.daemon import Daemon, eventually
from tests.support.forking import Fork


def leader_of(replicas):
    """Waits until exactly one of them leads."""

    def only():
        leading = [one for one in replicas if one.metric("ragmon_leader")]
        return len(leading) == 1 and leading[0]

    return eventually(only, what="one leader")


@pytest.fixture
def cluster_settings(shared_store, monkeypatch):
    """Commands, and daemons that are started from now on, use the shared store."""
    for name, value in shared_store.items():
        monkeypatch.setenv(f"RAGMON_STORE__{name.upper()}", value)
    return shared_store


@pytest.fixture
def start_replica(cluster_settings, tmp_path):
    """As `start_daemon`, each in a folder of its own unless one is given."""
    started = []

    def start(folder=None, **settings):
        started.append(Daemon(folder or tmp_path / f"replica-{len(started)}", Fork(), **settings))
        return started[-1]

    yield start
    for replica in started:
        replica.kill()
