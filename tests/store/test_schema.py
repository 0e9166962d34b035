import shutil

import duckdb
import pytest

from monitor.store import migrate
from monitor.store.engines.embedded.folder import DATABASE_FILE

pytestmark = pytest.mark.embedded_only


def with_next_version(tmp_path, script):
    folder = shutil.copytree(migrate.MIGRATIONS, tmp_path / "migrations")
    version = folder / f"{migrate.latest_version() + 1:04d}"
    version.mkdir()
    (version / "change.sql").write_text(script)
    return folder


def test_a_database_from_a_newer_release_is_refused_untouched(ragmon, data_dir):
    ragmon("sql", "SELECT 1")
    path = data_dir / DATABASE_FILE
    with duckdb.connect(path) as newer:
        newer.execute("INSERT INTO schema_version VALUES (99, now())")
    before = path.read_bytes()
    outcome = ragmon("sql", "SELECT 1")
    assert outcome.status == 2
    assert "newer ragmon" in outcome.err
    assert path.read_bytes() == before


def test_a_file_that_is_no_database_is_named_and_left_alone(ragmon, data_dir):
    data_dir.mkdir()
    (data_dir / DATABASE_FILE).write_bytes(b"not a database" * 1000)
    outcome = ragmon("sql", "SELECT 1")
    assert outcome.status == 2
    assert DATABASE_FILE in outcome.err
    assert (data_dir / DATABASE_FILE).read_bytes() == b"not a database" * 1000


def test_a_migration_that_fails_half_way_changes_nothing(tmp_path):
    folder = with_next_version(tmp_path, "DROP VIEW rejects; SELECT error('half way');")
    with duckdb.connect(tmp_path / "old.duckdb") as connection, pytest.raises(duckdb.Error):
        migrate.migrate(connection, folder)
    with duckdb.connect(tmp_path / "old.duckdb") as connection:
        assert migrate.stored_version(connection) == migrate.latest_version()
        assert connection.execute("FROM rejects").fetchall() == []


def test_a_migration_runs_once_and_leaves_nothing_in_the_log(tmp_path):
    folder = with_next_version(tmp_path, "CREATE TABLE added AS SELECT 1")
    with duckdb.connect(tmp_path / "old.duckdb") as connection:
        migrate.migrate(connection, folder)
        migrate.migrate(connection, folder)
        assert migrate.stored_version(connection) == migrate.latest_version() + 1
        assert not (tmp_path / "old.duckdb.wal").exists()


def test_a_swallowed_error_cannot_pass_for_a_commit(ws):
    with pytest.raises(Exception, match="aborted"), ws.db.transaction():
        ws.db.execute("INSERT INTO reject_totals VALUES ('file', 1)")
        with pytest.raises(duckdb.Error):
            ws.db.execute("INSERT INTO reject_totals VALUES ('file', NULL)")
    assert ws.db.rows("FROM reject_totals") == []


def test_a_long_query_puts_off_a_checkpoint_without_stopping_writes(ws):
    log = ws.settings.data_dir / f"{DATABASE_FILE}.wal"
    with ws.db.session() as reader:
        reader.execute("BEGIN; SELECT count(*) FROM rollup_mark").fetchall()
        ws.db.execute("UPDATE rollup_mark SET through_seq = 5")
        ws.db._engine.checkpoint()
        assert log.stat().st_size
        ws.db.execute("UPDATE rollup_mark SET through_seq = 6")
    ws.db._engine.checkpoint()
    assert not log.exists()
