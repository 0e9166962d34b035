import copy
import shutil

import pytest

from monitor.config.settings import Settings
from monitor.workspace import open_workspace
from tests.drift.scenes import corpus, live, traffic


@pytest.fixture(scope="session")
def healthy_days(tmp_path_factory):
    """Five tenants' first days, stored and analysed once."""
    folder, stream = tmp_path_factory.mktemp("healthy"), traffic(tenants=5, latency=900)
    with open_workspace(Settings(data_dir=folder)) as ws:
        live(ws, stream.records(7.2))
    return folder, stream


@pytest.fixture
def ws(request, tmp_path):
    if "tenants" in request.fixturenames:
        shutil.copytree(request.getfixturevalue("healthy_days")[0], tmp_path / "workspace")
    with open_workspace(Settings(data_dir=tmp_path / "workspace")) as opened:
        yield opened


@pytest.fixture
def tenants(healthy_days):
    """The traffic that follows the healthy days which `ws` then holds."""
    return copy.deepcopy(healthy_days[1], {id(corpus()): corpus()})
