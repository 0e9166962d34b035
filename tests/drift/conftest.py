import copy
import shutil
from datetime import UTC, datetime
from functools import cache

import pytest

from monitor.config.settings import Settings
from monitor.store import opening
from monitor.workspace import open_workspace
from tests.drift.scenes import changed, corpus, live, timed_and_rated, traffic

LEAD_INS = {
    "tenants": ({"tenants": 5, "latency": 900}, lambda stream: stream.records(7.2)),
    "rated": ({}, lambda stream: changed(stream.records(9), timed_and_rated)),
    "reworded": ({"verbatim": 0}, lambda stream: stream.records(5)),
}


@pytest.fixture(scope="session")
def lead_in(tmp_path_factory):
    """Healthy days that are stored and analysed once: their folder, and the traffic after them."""

    @cache
    def stored(name):
        options, records = LEAD_INS[name]
        folder, stream = tmp_path_factory.mktemp(name), traffic(**options)
        with open_workspace(Settings(data_dir=folder)) as ws:
            live(ws, records(stream))
        return folder, stream

    return stored


@pytest.fixture
def ws(request, tmp_path, lead_in, empty_store):
    """It starts with the healthy days of the traffic that the test asks for, if it does."""
    is_shared = request.config.getoption("engine") == "shared"
    store = request.getfixturevalue("shared_store") if is_shared else {}
    settings = Settings(data_dir=tmp_path / "workspace", store=store)
    names = LEAD_INS.keys() & request.fixturenames
    if not (names or is_shared):
        shutil.copytree(empty_store, settings.data_dir)
    for name in names:
        shutil.copytree(lead_in(name)[0], settings.data_dir)
        if is_shared:
            opening.move(settings, settings.data_dir, replace=False, now=datetime.now(UTC))
    with open_workspace(settings) as opened:
        yield opened


def _traffic_after(name):
    @pytest.fixture(name=name)
    def stream(lead_in):
        return copy.deepcopy(lead_in(name)[1], {id(corpus()): corpus()})

    return stream


tenants, rated, reworded = map(_traffic_after, LEAD_INS)
