"""`move`, and `backup`, `restore` and `repair` with a shared store."""

import io
import shutil
from contextlib import contextmanager
from datetime import UTC, datetime

import duckdb
import pytest

from monitor.config.settings import Settings
from monitor.errors import StoreUnavailable
from monitor.shared_settings import ALIVE
from monitor.store.engines.embedded.file_tables import FileTables
from monitor.store.engines.shared import lake_upkeep
from monitor.store.engines.shared.lake_upkeep import LakeUpkeep
from monitor.store.engines.shared.schema import _migrated
from monitor.store.engines.shared.shared_tables import SharedTables
from monitor.store.state import tokens
from monitor.workspace import open_workspace
from tests.support.postgres import move_to_lake
from tests.support.review import WEEK, queue, review_week
from tests.support.workspace import record, store, write_records

NOW = datetime(2026, 12, 14, 10, tzinfo=UTC)
TABLES = {table.stored_name: table for table in _migrated()[0].values()}
SAMPLE_OF_TYPE = {
    "VARCHAR": "'a' || chr(0) || 'é😀\\'",
    "BLOB": "'\\x00\\xFF'",
    "DATE": "'2026-01-05'",
    "TIMESTAMP WITH TIME ZONE": "'2026-01-05 01:02:03.456789+00'",
    "UUID": "uuid()",
    "JSON": "'{\"a\": 1}'",
    "UBIGINT": 2**64 - 1,
    "DOUBLE": "0.1::DOUBLE + 0.2",
}


class Killed(BaseException):
    pass


def sample(column):
    if column.type.endswith("]"):
        return "[]"
    if column.type.endswith(")"):
        return "MAP {}" if column.type.startswith("MAP") else "NULL"
    return f"({SAMPLE_OF_TYPE.get(column.type, 1)})::{column.type}"


def fill(ws, tables):
    for table in tables:
        if not ws.db.value(f"SELECT count(*) FROM {table.name}"):
            names = ", ".join(column.quoted for column in table.columns.values())
            values = ", ".join(map(sample, table.columns.values()))
            ws.db.execute(f"INSERT INTO {table.name} ({names}) VALUES ({values})")


@pytest.fixture(scope="module")
def used_store(tmp_path_factory, empty_store):
    """With a reviewed week, and a request that is wide enough to be padded."""
    folder = shutil.copytree(empty_store, tmp_path_factory.mktemp("used") / "data")
    with open_workspace(Settings(data_dir=folder)) as ws:
        queue(ws)
        review_week(ws, WEEK, misses=3)
        wide = record(answer="x" * 50_000, retrieved_texts=["y" * 90_000, "z"], user_id="ann")
        store(ws, [wide, b"not json"])
        fill(ws, [TABLES["job_runs"]])
    return folder


@pytest.fixture
def source(used_store, data_dir):
    return shutil.copytree(used_store, data_dir)


def embedded(folder):
    return open_workspace(Settings(data_dir=folder, store={"postgres_url": None, "lake_url": None}))


def everything(ws):
    names = TABLES.keys() - {"schema_version"}
    return {name: ws.db.arrow(f"FROM {name}").to_pylist() for name in names}


def everything_in(folder):
    with embedded(folder) as ws:
        return everything(ws)


@contextmanager
def killed_after(owner, method, calls):
    real, left = getattr(owner, method), iter(range(calls - 1))

    def dying(*arguments, **options):
        real(*arguments, **options)
        if next(left, None) is None:
            raise Killed

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(owner, method, dying)
        yield


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr("monitor.store.engines.embedded.file_tables._ROWS_A_READ", 64)
    monkeypatch.setattr(SharedTables, "piece_bytes", 1)


def test_every_table_moves_and_comes_back_from_a_backup(
    ragmon, source, cluster_settings, open_replica, tmp_path
):
    with embedded(source) as ws:
        fill(ws, TABLES.values())
        before = everything(ws)
    assert all(before.values())
    moved = ragmon("move", "--json").json
    assert (moved["rows"]["requests"], moved["changed"]) == (201, [])
    replica = open_replica()
    assert everything(replica) == before == everything_in(source)

    (back := tmp_path / "back").mkdir()
    with (back / "ragmon.duckdb").open("wb") as out:
        assert replica.db.back_up(out, replica.stopping) == 201
    assert [path.name[:8] for path in replica.settings.data_dir.rglob("*")] == ["scratch-"]
    assert everything_in(back) == before
    padded = "SELECT count(*) FROM request_log_padded"
    with embedded(back) as one, embedded(source) as other:
        assert one.db.value(padded) == other.db.value(padded) > 201

    store(replica, [record(request_id="next")])
    assert replica.db.value("SELECT seq FROM requests WHERE request_id = 'next'") == 202


def test_a_move_goes_on_after_each_kill_and_keeps_replicas_out_meanwhile(
    ragmon, source, cluster_settings, open_replica, small_pieces, monkeypatch
):
    loaded, load = [], LakeUpkeep.load
    monkeypatch.setattr(LakeUpkeep, "load", lambda *a: (loaded.append(len(a[1])), load(*a)))
    for owner, method, calls in [
        (SharedTables, "add", 3),
        (LakeUpkeep, "load", 1),
        # Between Delta's commit and Postgres's.
        (lake_upkeep, "write_deltalake", 1),
        (LakeUpkeep, "vacuum_at_once", 1),
    ]:
        with killed_after(owner, method, calls):
            ragmon("move")
        with pytest.raises(StoreUnavailable, match="only partly filled"):
            open_replica()
    moved = ragmon("move", "--json").json
    assert moved["changed"] == [] and ragmon("move", "--json").json == moved
    assert sum(loaded) == 201
    replica = open_replica()
    assert everything(replica) == everything_in(source)
    replica.db.execute("UPDATE job_runs SET error = 'other'")
    refused = ragmon("move")
    assert refused.status == 2 and "already holds other data" in refused.err


def test_what_changed_after_a_kill_is_copied_again(
    ragmon, source, cluster_settings, open_replica, small_pieces, tmp_path
):
    with killed_after(LakeUpkeep, "load", 2):
        ragmon("move")
    with embedded(source) as ws:
        ws.db.execute("DELETE FROM request_log_padded WHERE seq = 5")
        ws.db.execute("UPDATE job_runs SET error = 'other'")
        busy = ragmon("move")
        assert busy.status == 2 and "Stop the daemon before you move" in busy.err
    assert "since the move began: job runs, requests." in ragmon("move").out
    assert everything(open_replica()) == everything_in(source)
    files = f"read_parquet('{tmp_path}/lake/*.parquet')"
    assert duckdb.sql(f"SELECT count(*), count_if(seq = 5) FROM {files}").fetchall() == [(200, 0)]


def test_a_copy_that_differs_is_never_opened(
    ragmon, source, cluster_settings, open_replica, monkeypatch
):
    add = SharedTables.add

    def altering(self, table, rows):
        if table == "job_runs":
            rows = rows.drop_columns("error").append_column("error", [["altered"]])
        add(self, table, rows)

    monkeypatch.setattr(SharedTables, "add", altering)
    assert "The copy of the job runs differs" in ragmon("move").err
    with pytest.raises(StoreUnavailable, match="only partly filled"):
        open_replica()


def test_a_store_of_the_last_release_moves_and_stays_as_it_was(
    ragmon, released, request, data_dir, tmp_path, monkeypatch
):
    logs = [record(request_id=name, retrieved_texts=["one", "two"]) for name in "ab"]
    released("ingest", write_records(tmp_path / "logs.jsonl", logs))
    released("token", "create", "old", "--role", "admin")
    before = (data_dir / "ragmon.duckdb").read_bytes()
    assert "Set store.postgres_url" in ragmon("move").err
    request.getfixturevalue("cluster_settings")
    monkeypatch.setenv("RAGMON_HTTP__PORT", "0")
    assert "run `ragmon move` before" in ragmon("check", "--json").out
    assert "no embedded store" in ragmon("move", tmp_path / "elsewhere").err
    assert "Moved 2 requests" in ragmon("move").out
    assert (data_dir / "ragmon.duckdb").read_bytes() == before
    assert not list(data_dir.glob("*/**/*.duckdb"))
    replica = request.getfixturevalue("open_replica")()
    assert replica.db.column("SELECT request_id FROM requests ORDER BY seq") == ["a", "b"]
    assert len(tokens.active(replica.db)) == 1


def test_a_backup_is_of_one_instant_while_another_replica_writes(
    open_replica, monkeypatch, tmp_path
):
    one, other, add = open_replica(), open_replica(), FileTables.add
    store(one, [record(request_id="in the lake")])
    move_to_lake(one)
    store(one, [record(request_id="in the tail"), b"bad"])
    before = everything(one)

    def add_beside_writes(self, table, rows):
        store(other, [record(), b"worse"])
        move_to_lake(other)
        add(self, table, rows)

    monkeypatch.setattr(FileTables, "add", add_beside_writes)
    out = io.BytesIO()
    assert one.db.back_up(out, one.stopping) == 2
    (tmp_path / "ragmon.duckdb").write_bytes(out.getvalue())
    assert everything_in(tmp_path) == before != everything(one)


def test_a_lost_lake_is_replaced_from_a_backup_without_undoing_what_must_stay_done(
    ragmon, cluster_settings, open_replica, postgres, tmp_path, monkeypatch
):
    backup = tmp_path / "backup.duckdb"
    assert "nothing to back up in the Postgres database" in ragmon("backup", backup).err
    logs = [record(request_id=name, user_id=name) for name in ("ann", "bob")]
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", logs))
    ragmon("token", "create", "leaked", "--role", "admin")
    replica = open_replica()
    with replica.db.cluster.attending(ALIVE):
        assert ragmon("backup", backup, "--json").json["requests"] == 2
        assert "Stop them all first" in ragmon("restore", backup, "--replace").err
    ragmon("token", "revoke", "leaked")
    assert ragmon("forget", "--user", "ann", "--yes").status == 0
    assert "is intact" in ragmon("repair").out
    assert "already holds other data" in ragmon("restore", backup).err
    assert "needs a lake of its own" in ragmon("restore", backup, "--replace").err
    for file in (tmp_path / "lake").glob("*.parquet"):
        file.unlink()
    assert "ragmon restore --replace" in ragmon("repair").err

    monkeypatch.setenv("RAGMON_STORE__LAKE_URL", str(tmp_path / "new-lake"))
    with killed_after(SharedTables, "add", 1):
        ragmon("restore", backup, "--replace")
    restored = ragmon("restore", backup, "--json").json
    assert restored["requests"] == 1
    assert postgres.rows(f"SELECT name FROM {restored['replaced_schema']}.tokens") == [("leaked",)]
    assert ragmon("sql", "SELECT request_id FROM requests", "--json").json == [
        {"request_id": "bob"}
    ]
    assert [bool(one["revoked_at"]) for one in ragmon("token", "list", "--json").json] == [True]
