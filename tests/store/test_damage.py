import os
import random
import shutil

import pytest

from monitor.config.settings import Settings
from monitor.store.engines.embedded import blocks
from monitor.store.engines.embedded.folder import DATABASE_FILE
from monitor.workspace import open_workspace
from tests.support.daemon import eventually
from tests.support.workspace import record, store

OLD, IN_THE_LOG = 600, 10


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    """A data folder as a kill leaves it, and a block of answers in its file."""
    root, chance = tmp_path_factory.mktemp("killed"), random.Random(0)
    with open_workspace(Settings(data_dir=root / "open")) as ws:
        for _ in range(2):
            store(ws, [record(answer=chance.randbytes(2000).hex()) for _ in range(OLD // 2)])
            ws.db._engine.checkpoint()
        for number in range(IN_THE_LOG):
            store(ws, [record(query=f"logged {number}")])
        with ws.db.session() as cursor:
            used = blocks.in_use(cursor)
        block = min(block for block, owners in used.items() if owners == {"requests"})
        offset = blocks.header(ws.db._engine.descriptor).offset(block)
        return shutil.copytree(root / "open", root / "killed"), offset + 1000


@pytest.fixture
def file(killed, data_dir):
    return shutil.copytree(killed[0], data_dir) / DATABASE_FILE


@pytest.fixture
def log(file):
    return file.with_name(f"{file.name}.wal")


def flip(path, at):
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, at)[0] ^ 0x55]), at)


def count(ragmon):
    sql = "SELECT count(*) AS n, max(answer) FROM requests"
    return ragmon("sql", sql, "--json").json[0]["n"]


def assert_named(text, what):
    for part in ("The store is damaged", what, "may be lost", "ragmon repair", "ragmon restore"):
        assert part in text


def test_a_write_that_a_crash_cut_off_is_no_damage(ragmon, log, data_dir, tmp_path):
    with log.open("ab") as end:
        end.write(b"\x40\0\0\0\0\0\0\0half")
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        with ws.db.transaction():
            pass
        store(ws, [record()])
        shutil.copytree(data_dir, tmp_path / "killed again")
    shutil.rmtree(data_dir)
    (tmp_path / "killed again").rename(data_dir)
    assert count(ragmon) == OLD + IN_THE_LOG + 1
    assert ragmon("repair").out.startswith("The store is intact")


@pytest.mark.parametrize(
    ("spoil", "fault", "kept"),
    [
        (lambda log: os.truncate(log, log.stat().st_size - 1), "is cut short", IN_THE_LOG - 1),
        (lambda log: log.unlink(), "is missing", 0),
        (lambda log: flip(log, log.read_bytes().index(b"logged 4")), "has changed", 4),
        (lambda log: flip(log, 3), "has changed", 0),
    ],
)
def test_a_log_that_lacks_acknowledged_writes_is_named_until_repaired(
    ragmon, log, spoil, fault, kept
):
    spoil(log)
    for _ in range(2):
        refused = ragmon("sql", "SELECT 1")
        assert refused.status == 2
        assert_named(refused.err, f"{log.name} {fault}")
    assert_named(ragmon("status").out, fault)
    assert ragmon("repair", "--json").json["lost_last_writes"]
    assert count(ragmon) == OLD + kept


def test_a_bad_block_is_named_and_a_repair_keeps_the_other_rows(ragmon, killed, file, tmp_path):
    flip(file, killed[1])
    assert_named(ragmon("check").out, "may be lost: requests")
    assert_named(ragmon("status").out, "1 of the")
    assert_named(ragmon("backup", tmp_path / "backup").err, "requests")
    assert not (tmp_path / "backup").exists()

    repaired = ragmon("repair", "--json").json
    assert 0 < repaired["lost_rows"]["requests"] < OLD
    assert count(ragmon) == OLD + IN_THE_LOG - repaired["lost_rows"]["requests"]
    assert "damaged" not in ragmon("check").out


def test_a_daemon_finds_a_bad_block_and_is_not_ready(ragmon, killed, file, start_daemon):
    flip(file, killed[1])
    daemon = start_daemon()
    eventually(lambda: daemon.http.get("/readyz").status_code == 503)
    assert "damaged" in daemon.http.get("/readyz").text
    assert daemon.http.post("/v1/logs", json=record()).status_code == 503
    eventually(lambda: daemon.metric("ragmon_store_damaged") == 1)
    status = ragmon("status", "--json").json
    assert not status["working"]
    assert_named(status["problems"][0], file.name)
    assert "Traceback" not in daemon.log


def test_a_query_that_meets_a_bad_block_names_it(ragmon, killed, file):
    flip(file, killed[1])
    assert_named(ragmon("sql", "SELECT max(hash(COLUMNS(*))) FROM requests").err, file.name)
    flip(file, killed[1])
    assert "damaged" not in ragmon("status").out


def test_a_query_cannot_pass_for_damage(ragmon, file):
    assert ragmon("sql", "SELECT error('IO Error: Corrupt database file')").status == 2
    assert not file.with_name(f"{file.name}.damaged").exists()


@pytest.mark.parametrize("at", [3, 9, 13, 4100, 8200])
def test_a_file_that_cannot_be_opened_is_named(ragmon, file, at):
    flip(file, at)
    assert_named(ragmon("report").err, "cannot be opened")
    assert "Restore a backup" in ragmon("repair").err


@pytest.mark.parametrize("length", [0, 100, 20_000])
def test_a_file_that_is_cut_short_is_named(ragmon, file, length):
    os.truncate(file, length)
    assert_named(ragmon("report").err, file.name)
