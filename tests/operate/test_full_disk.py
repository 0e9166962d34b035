"""The runbook's remedy, on a file system with no byte free."""

import random
import shutil
import tarfile
from datetime import UTC, datetime, timedelta

import pytest

from monitor.config.settings import Settings
from monitor.limits import MIB
from monitor.workspace import open_workspace
from tests.support.daemon import Daemon, eventually
from tests.support.small_disk import small_disk  # noqa: F401
from tests.support.workspace import record, store

DAYS, A_DAY = 40, 10
COUNT = ("sql", "SELECT count(*) AS n FROM requests", "--json")


@pytest.fixture(scope="module")
def forty_days(tmp_path_factory):
    """About 25 MiB that cannot be compressed, half of it from before the last 21 days."""
    folder, chance = tmp_path_factory.mktemp("forty") / "data", random.Random(0)
    with open_workspace(Settings(data_dir=folder)) as ws:
        for age in reversed(range(DAYS)):
            at = datetime.now(UTC) - timedelta(days=age + (5 if age >= DAYS / 2 else 0))
            query = "long gone" if age >= DAYS / 2 else "recent"
            answers = (chance.randbytes(60_000).hex() for _ in range(A_DAY))
            store(ws, [record(query=query, answer=text, timestamp=at) for text in answers])
            if age % 4 == 0:
                ws.db._engine.checkpoint()
    (folder / "reserve").unlink()
    return folder


@pytest.fixture
def disk(small_disk, forty_days):  # noqa: F811
    shutil.copytree(forty_days, small_disk.from_outside / "data")
    return small_disk


def free(disk):
    return shutil.disk_usage(disk.from_outside).free


def test_with_no_daemon_it_is_backed_up_and_pruned(disk, ragmon, tmp_path):
    assert disk.ragmon(*COUNT).json == [{"n": DAYS * A_DAY}]
    disk.fill()
    assert free(disk) == 0
    assert disk.ragmon("backup", tmp_path / "backup.duckdb").status == 0

    pruned = disk.ragmon("prune", "--json", retention__days=21)
    assert pruned.json["requests"] == DAYS * A_DAY / 2
    assert "no room for a copy" in pruned.err
    assert pruned.json["freed_bytes"] > 10 * MIB
    assert free(disk) > 8 * MIB
    files = (disk.from_outside / "data").iterdir()
    assert not any(b"long gone" in path.read_bytes() for path in files)
    assert disk.ragmon(*COUNT).json == [{"n": DAYS * A_DAY / 2}]
    assert ragmon("restore", tmp_path / "backup.duckdb", "--json").json["requests"] == DAYS * A_DAY


def test_a_daemon_that_has_stopped_storing_is_backed_up_and_pruned(disk, ragmon, tmp_path):
    def post():
        return daemon.http.post("/v1/logs", json=record(answer="x" * 5000)).status_code

    command = (*disk.ragmon_command, "--data-dir", disk.data_dir, "run")
    daemon = Daemon(tmp_path / "unused", command)
    try:
        eventually((disk.from_outside / "data" / "reserve").exists)
        assert post() == 200
        disk.fill()
        assert post() == 503
        assert daemon.http.get("/readyz").status_code == 503

        with (backup := tmp_path / "backup").open("wb") as out:
            assert disk.ragmon("backup", "-", stdout=out).status == 0
        assert disk.ragmon("prune", "--json", retention__days=21).json["freed_bytes"] > 10 * MIB
        eventually(lambda: daemon.http.get("/readyz").status_code == 200)
        assert post() == 200
    finally:
        daemon.kill()
    assert disk.ragmon(*COUNT).json == [{"n": DAYS * A_DAY / 2 + 2}]

    assert tarfile.is_tarfile(backup)
    assert ragmon("restore", backup, "--json").json["requests"] == DAYS * A_DAY + 1
    for length in (600, backup.stat().st_size // 2):
        (cut := tmp_path / "cut").write_bytes(backup.read_bytes()[:length])
        assert "damaged or cut short" in ragmon("restore", cut, "--replace").err


def test_a_daemon_with_retention_frees_the_disk_by_itself(disk, tmp_path):
    disk.ragmon(*COUNT)
    disk.fill()
    command = (*disk.ragmon_command, "--data-dir", disk.data_dir, "run")
    daemon = Daemon(tmp_path / "unused", command, retention__days=21)
    try:
        eventually(lambda: "Deleted what had expired" in daemon.log)
        eventually(lambda: daemon.http.post("/v1/logs", json=record()).status_code == 200)
    finally:
        daemon.kill()
    assert free(disk) > 8 * MIB
