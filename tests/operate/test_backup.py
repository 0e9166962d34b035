import os
import shutil
import subprocess
import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import pytest

from monitor.config.settings import Settings
from monitor.demo.story import Story
from monitor.errors import RagmonError
from monitor.operate.backup import back_up_and_rotate, send
from monitor.store.engines.embedded.folder import DATABASE_FILE, holds_store
from monitor.store.state import incidents, tokens
from monitor.workspace import open_workspace
from tests.support.commands import RAGMON
from tests.support.daemon import eventually
from tests.support.workspace import configured, record, store, write_records


@pytest.fixture
def backup(ragmon, tmp_path):
    """Of three requests, which the test's data folder holds too."""
    load(ragmon, tmp_path, "a", "b", "c")
    assert ragmon("backup", tmp_path / "backup.duckdb", "--json").json["requests"] == 3
    return tmp_path / "backup.duckdb"


def load(ragmon, tmp_path, *ids):
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", [record(request_id=i) for i in ids]))


def stored_ids(ragmon, *options):
    rows = ragmon(*options, "sql", "SELECT request_id FROM requests ORDER BY seq", "--json").json
    return [row["request_id"] for row in rows]


def contents(folder):
    with open_workspace(Settings(data_dir=folder)) as ws:
        db = ws.db
        tables = db.column("SELECT table_name FROM duckdb_tables()")
        return (
            {t: db.row(f"SELECT count(*), sum(hash(t)) FROM {t} t") for t in tables},
            set(db.column("SELECT view_name FROM duckdb_views() WHERE NOT internal")),
            incidents.new_id(db),
        )


def test_a_restored_store_has_every_table_view_and_counter_of_the_original(
    ragmon, data_dir, tmp_path
):
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        list(Story(datetime.now(UTC)).play(ws))
    assert ragmon("backup", tmp_path / "backup.duckdb").status == 0
    assert ragmon("--data-dir", tmp_path / "new", "restore", tmp_path / "backup.duckdb").status == 0

    restored = contents(tmp_path / "new")
    assert restored == contents(data_dir)
    assert restored[2] > 1
    assert ragmon("--data-dir", tmp_path / "new", "report", "--json").json["sampled"] == 50


def test_a_backup_during_ingest_holds_whole_batches_and_loses_none(ragmon, start_daemon, tmp_path):
    daemon, sent, done = start_daemon(), [], threading.Event()

    def post():
        while not done.is_set() and len(sent) < 200_000:
            batch = [record(request_id=str(len(sent) + n)) for n in range(100)]
            daemon.http.post("/v1/logs", json=batch).raise_for_status()
            sent.extend(one["request_id"] for one in batch)

    poster = threading.Thread(target=post)
    poster.start()
    try:
        acknowledged = eventually(lambda: len(sent))
        made = ragmon("backup", tmp_path / "backup.duckdb", "--json").json
        eventually(lambda: len(sent) > made["requests"])
    finally:
        done.set()
        poster.join()

    ragmon("--data-dir", tmp_path / "new", "restore", made["path"])
    assert made["requests"] >= acknowledged
    assert made["requests"] % 100 == 0
    assert stored_ids(ragmon, "--data-dir", tmp_path / "new") == sent[: made["requests"]]
    assert stored_ids(ragmon) == sent


def test_backups_and_restored_stores_are_private_and_leave_nothing_behind(
    ragmon, backup, data_dir, tmp_path
):
    backup.chmod(0o644)
    ragmon("--data-dir", tmp_path / "new", "restore", backup)
    ragmon("backup", backup, "--overwrite")

    assert backup.stat().st_mode & 0o777 == 0o600
    assert {path.name for path in (tmp_path / "new").iterdir()} == {DATABASE_FILE, "lock"}
    for folder in (data_dir, tmp_path / "new"):
        assert not [path for path in (folder, *folder.rglob("*")) if path.stat().st_mode & 0o077]
    assert {path.name for path in data_dir.iterdir()} == {DATABASE_FILE, "lock", "last-backup"}


def test_a_backup_can_go_through_pipes(ragmon, backup, tmp_path):
    piped = subprocess.run([*RAGMON, "backup", "-"], capture_output=True, check=True).stdout
    restore = [*RAGMON, "--data-dir", tmp_path / "new", "restore", "-"]
    subprocess.run(restore, input=piped, check=True)
    assert stored_ids(ragmon, "--data-dir", tmp_path / "new") == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("backup.duckdb", "--overwrite"),
        (".", "is a folder"),
        ("data/ragmon.duckdb", "in the data folder"),
        ("no/such/folder.duckdb", "No such file"),
        pytest.param("x" * 300, "too long", id="long"),
    ],
)
def test_a_backup_to_an_unusable_place_is_refused(ragmon, backup, tmp_path, name, cause):
    before = backup.read_bytes()
    outcome = ragmon("backup", tmp_path / name)
    assert outcome.status == 2
    assert cause in outcome.err
    assert backup.read_bytes() == before


def test_a_mistyped_data_folder_gives_no_empty_backup(ragmon, tmp_path):
    outcome = ragmon("backup", tmp_path / "backup.duckdb")
    assert outcome.status == 2
    assert "nothing to back up" in outcome.err
    assert not list(tmp_path.iterdir())


def test_restore_never_replaces_a_store_unasked(ragmon, backup, tmp_path):
    load(ragmon, tmp_path, "d")
    outcome = ragmon("restore", backup)
    assert outcome.status == 2
    assert "--replace" in outcome.err
    assert stored_ids(ragmon) == ["a", "b", "c", "d"]


def test_a_replaced_store_is_kept_with_its_unflushed_writes(ragmon, backup, start_daemon):
    daemon = start_daemon()
    daemon.http.post("/v1/logs", json=record(request_id="d")).raise_for_status()
    refused = ragmon("restore", backup, "--replace")
    assert (refused.status, "Stop the daemon" in refused.err) == (2, True)
    daemon.kill()

    replaced = ragmon("restore", backup, "--replace", "--json").json["replaced"]
    assert stored_ids(ragmon) == ["a", "b", "c"]
    ragmon("restore", replaced, "--replace")
    assert stored_ids(ragmon) == ["a", "b", "c", "d"]


def test_a_restore_killed_at_any_step_leaves_a_whole_store(
    ragmon, backup, start_daemon, data_dir, tmp_path, monkeypatch
):
    daemon = start_daemon()
    daemon.http.post("/v1/logs", json=record(request_id="d")).raise_for_status()
    daemon.kill()
    (data_dir / "control.sock").unlink()
    (data_dir / "reserve").unlink(missing_ok=True)
    left = []

    def copying_first(change):
        def step(*paths, **options):
            if data_dir in (Path(path).parent for path in paths) and Path(paths[0]).exists():
                left.append(tmp_path / f"killed-{len(left)}")
                subprocess.run(["cp", "-a", data_dir, left[-1]], check=True)
            change(*paths, **options)

        return step

    with monkeypatch.context() as watched:
        for name in ("rename", "replace", "unlink"):
            watched.setattr(os, name, copying_first(getattr(os, name)))
        ragmon("restore", backup, "--replace")

    def ids(folder):
        assert holds_store(folder)
        with open_workspace(Settings(data_dir=folder)) as ws:
            return "".join(ws.db.column("SELECT request_id FROM requests ORDER BY seq"))

    def kept(folder):
        return tuple(sorted(path.name for path in folder.glob("replaced-*")))

    assert {(ids(one), kept(one)) for one in left} == {("abcd", ()), ("abc", kept(data_dir))}
    ragmon("--data-dir", tmp_path / "back", "restore", left[-2] / kept(data_dir)[0])
    assert ids(tmp_path / "back") == "abcd"


def token_states(ragmon):
    listed = ragmon("token", "list", "--json").json
    return {token["name"]: bool(token["revoked_at"]) for token in listed}


def test_tokens_stay_as_they_were_before_the_restore(ragmon, data_dir, tmp_path):
    for name in ("leaked", "kept"):
        ragmon("token", "create", name, "--role", "admin")
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        tokens.add_link(ws.db, "link", "kept", datetime.now(UTC))
    ragmon("backup", tmp_path / "backup.duckdb")
    ragmon("token", "revoke", "leaked")
    ragmon("token", "create", "successor", "--role", "admin")
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        tokens.end_secrets(ws.db, ["link"])

    for _ in range(2):
        restored = ragmon("restore", tmp_path / "backup.duckdb", "--replace", "--json")
        assert restored.json["carried_over"]
        assert token_states(ragmon) == {"leaked": True, "kept": False, "successor": False}
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        assert "link" not in tokens.active(ws.db)


def test_a_restore_says_when_revocations_cannot_be_read(ragmon, backup, data_dir):
    (data_dir / DATABASE_FILE).write_bytes(b"ruined")
    outcome = ragmon("restore", backup, "--replace")
    assert (outcome.status, "ragmon token list" in outcome.err) == (0, True)
    assert stored_ids(ragmon) == ["a", "b", "c"]


def test_a_backup_of_the_last_release_is_restored_over_its_store(ragmon, released, tmp_path):
    load(released, tmp_path, "a", "b")
    released("token", "create", "leaked", "--role", "admin")
    released("backup", tmp_path / "backup.duckdb")
    released("token", "revoke", "leaked")
    assert ragmon("restore", tmp_path / "backup.duckdb", "--replace", "--json").json["carried_over"]
    assert stored_ids(ragmon) == ["a", "b"]
    assert token_states(ragmon) == {"leaked": True}


def test_a_reader_that_leaves_or_stalls_ends_the_backup(ws, tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.operate.backup._STALL_SECONDS", 0.1)
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(RagmonError, match="broken off"):
        send(ws, pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with pytest.raises(RagmonError, match="nothing was reading"):
        send(ws, pipe)
    os.close(reader)
    assert store(ws, [record()]).stored == 1


def test_rotation_keeps_the_newest_and_leaves_other_files(ws, tmp_path):
    folder, first = tmp_path / "backups", datetime(2026, 3, 1, 3, tzinfo=UTC)
    ws = configured(ws, backup={"dir": folder, "keep": 2})
    (folder / ".part-killed").mkdir(parents=True)
    (folder / ".part-killed" / "ragmon-20260228T030000Z.duckdb").touch()
    (folder / "ragmon-before-upgrade.duckdb").touch()
    for day in range(3):
        back_up_and_rotate(ws, first + timedelta(days=day))
    ws.stopping.set()
    with pytest.raises(RagmonError):
        back_up_and_rotate(ws, first + timedelta(days=3))
    assert sorted(path.name for path in folder.iterdir()) == [
        "ragmon-20260302T030000Z.duckdb",
        "ragmon-20260303T030000Z.duckdb",
        "ragmon-before-upgrade.duckdb",
    ]


def test_the_newest_backups_age_is_absent_until_there_is_one(ragmon, start_daemon, tmp_path):
    (folder := tmp_path / "backups").write_text("in the way")
    daemon = start_daemon(backup__dir=folder)
    eventually(lambda: daemon.metric("ragmon_job_failing", task="backup") == 1)
    assert daemon.metric("ragmon_backup_age_seconds") is None
    assert ragmon("status", "--json").json["newest_backup_at"] is None

    folder.unlink()
    folder.mkdir()
    (old := folder / "ragmon-20260302T030000Z.duckdb").touch()
    os.utime(old, (time.time() - 7200,) * 2)
    assert 7200 <= eventually(lambda: daemon.metric("ragmon_backup_age_seconds")) < 7300
    ragmon("backup", tmp_path / "by-hand.duckdb")
    assert ragmon("status").out.count("Backup     just now") == 1


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_bits(path):
    data = bytearray(path.read_bytes())
    data[data.rindex(b"reset my password")] ^= 1
    path.write_bytes(data)


def run_sql(sql, fresh=False):
    def change(path):
        if fresh:
            path.unlink()
        with duckdb.connect(path) as connection:
            connection.execute(sql)

    return change


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (cut_short, "damaged or cut short"),
        (flip_bits, "damaged or cut short"),
        (lambda path: path.write_bytes(b""), "not a ragmon backup"),
        (lambda path: path.write_text("request_id,query\n1,hello\n"), "not a ragmon backup"),
        (lambda path: path.unlink(), "No such file"),
        (run_sql("CREATE TABLE other (n INTEGER)", fresh=True), "not a ragmon backup"),
        (run_sql("INSERT INTO schema_version VALUES (999, now())"), "newer ragmon"),
    ],
)
def test_a_bad_backup_is_refused_and_the_store_stays(ragmon, backup, tmp_path, spoil, cause):
    load(ragmon, tmp_path, "d")
    spoiled = shutil.copy(backup, tmp_path / "spoiled.duckdb")
    spoil(spoiled)
    outcome = ragmon("restore", spoiled, "--replace")
    assert outcome.status == 2
    assert cause in outcome.err
    assert stored_ids(ragmon) == ["a", "b", "c", "d"]
