import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from monitor.config.settings import Settings
from monitor.errors import StoreUnavailable
from monitor.store.engines import catalog
from monitor.store.engines.embedded import compaction, copying, moving
from monitor.store.state import incidents
from monitor.workspace import open_workspace
from tests.support.workspace import record, store

pytestmark = pytest.mark.embedded_only

SECRET = "zz-secret"


def fill(ws, batches=4, rows=300):
    """In several row groups. The secret is the greatest question, so statistics hold it too."""
    chance = random.Random(0)
    for _ in range(batches):
        questions = [chance.randbytes(400).hex() for _ in range(rows)]
        store(ws, [record(query=query) for query in (*questions, SECRET)])
        ws.db._engine.checkpoint()
    store(ws, [record(query=SECRET), record(query="only in the log")])


def files_with(folder, text):
    return [p.name for p in folder.rglob("*") if p.is_file() and text.encode() in p.read_bytes()]


def contents(db):
    with db.session() as cursor:
        return {table: db.rows(f"FROM {table}") for table in catalog.tables(cursor)}


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(copying, "PIECE_BYTES", 100_000)


def leave_no_room_for_a_copy(monkeypatch):
    monkeypatch.setattr(compaction, "_ROOM_FOR_INGEST", 2**60)
    monkeypatch.setattr(moving, "_free_bytes", lambda file: 0)


@pytest.mark.parametrize("in_place", [False, True])
def test_it_keeps_every_row_and_no_byte_of_the_deleted(ws, monkeypatch, in_place):
    if in_place:
        leave_no_room_for_a_copy(monkeypatch)
    fill(ws)
    with ws.db.transaction():
        ws.db.execute("DELETE FROM request_log_padded WHERE query = ? OR seq < 700", [SECRET])
        ws.db.request_compaction()
    before, size = contents(ws.db), ws.db.size_bytes()
    assert files_with(ws.settings.data_dir, SECRET)
    assert ws.db.compaction_requested_at()
    ws.db.compact()
    assert files_with(ws.settings.data_dir, SECRET) == []
    assert contents(ws.db) == before | {"compaction_requests": []}
    assert ws.db.size_bytes() < size
    assert store(ws, [record()]).stored == 1


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE request_log_padded SET answer = 'late' WHERE seq = 1000",
        "UPDATE request_log_padded SET tags = MAP {'a': 'b'}, top_score = 1 WHERE seq = 700",
        "DELETE FROM request_log_padded WHERE seq = 400",
        "UPDATE rollup_mark SET through_seq = 3",
        "INSERT OR REPLACE INTO job_runs VALUES ('drift', now(), now(), 'changed')",
    ],
)
def test_writes_go_on_during_the_copy_and_are_kept(ws, monkeypatch, small_pieces, change):
    fill(ws)
    ws.db.execute("INSERT INTO job_runs VALUES ('drift', now(), NULL, NULL)")
    ws.db.execute("DELETE FROM request_log_padded WHERE seq <= 301")
    begin, expected = compaction.Copy.begin, SimpleNamespace()

    def write():
        ws.db.execute(change)
        store(ws, [record(query="meanwhile")])
        expected.rows = contents(ws.db)

    def begin_then_write(copy):
        begin(copy)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(write).result(30)

    monkeypatch.setattr(compaction.Copy, "begin", begin_then_write)
    ws.db.compact()
    assert contents(ws.db) == expected.rows


@pytest.mark.parametrize("in_place", [False, True])
def test_a_kill_at_any_step_loses_nothing(ws, tmp_path, monkeypatch, small_pieces, in_place):
    """The folder is copied between steps, as a kill would leave it."""
    if in_place:
        leave_no_room_for_a_copy(monkeypatch)
    fill(ws, batches=2, rows=150)
    ws.db.execute("DELETE FROM request_log_padded WHERE query = ?", [SECRET])
    expected, killed = contents(ws.db), []

    def snapshot():
        killed.append(shutil.copytree(ws.settings.data_dir, tmp_path / str(len(killed))))

    def around(step):
        def run(*arguments):
            matters = "request_log" in str(arguments) or step.__name__ != "insert"
            result = step(*arguments)
            if matters:
                snapshot()
            return result

        return run

    with monkeypatch.context() as patch:
        for module, step in (copying, "insert"), (copying, "replace"), (moving, "begin"):
            patch.setattr(module, step, around(getattr(module, step)))
        replace = copying.replace
        patch.setattr(copying, "replace", lambda *files: (snapshot(), replace(*files)))
        ws.db.compact()
    assert len(killed) >= 5
    monkeypatch.undo()
    for folder in killed:
        with open_workspace(Settings(data_dir=folder)) as reopened:
            assert contents(reopened.db) == expected
        assert {path.name for path in folder.iterdir()} <= {"ragmon.duckdb", "lock", "reserve"}


def test_no_number_is_given_out_twice(ws, monkeypatch):
    begin, numbers = compaction.Copy.begin, []

    def draw():
        with ws.db.transaction():
            numbers.append(incidents.new_id(ws.db))

    monkeypatch.setattr(compaction.Copy, "begin", lambda copy: (begin(copy), draw(), draw()))
    for _ in range(2):
        ws.db.compact()
        draw()
    assert numbers == [1, 2, 3, 4, 5, 6]


def test_a_long_query_puts_it_off_without_holding_up_writes(ws):
    stopping = threading.Event()
    with ThreadPoolExecutor(1) as pool, ws.db.session():
        compacting = pool.submit(ws.db.compact, stopping)
        with pytest.raises(TimeoutError):
            compacting.result(1.2)
        assert store(ws, [record()]).stored == 1
        stopping.set()
        with pytest.raises(StoreUnavailable, match="stopping"):
            compacting.result(30)
    assert not (ws.settings.data_dir / "staging").exists()
    assert ws.db.problem is None
