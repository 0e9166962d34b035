"""The shared store's upgrade to a later schema, beside a replica of the present one."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial

import duckdb
import pytest

from monitor.errors import InputError
from monitor.store import migrate
from monitor.store.engines.shared import schema, setup
from tests.support.postgres import move_to_lake
from tests.support.workspace import record, store

FIRST_SHARED_VERSION = 3
NEXT = """
    CREATE TABLE notes (note VARCHAR);
    INSERT INTO notes VALUES ('first');
    ALTER TABLE uptime ADD COLUMN zone VARCHAR DEFAULT 'here';
    ALTER TABLE uptime ADD COLUMN planned BOOLEAN DEFAULT false;
    ALTER TABLE request_log_padded ADD COLUMN region VARCHAR;
    CREATE OR REPLACE VIEW request_log AS
    SELECT * EXCLUDE (padding) FROM request_log_padded WHERE padding IS NULL;
"""
CONSTANT = re.compile(r"'[^']*'|-?[\d.]+|true|false|CAST\('[tf]' AS BOOLEAN\)")
_COLUMNS = """
    SELECT table_name, column_name, data_type, column_default, is_nullable
    FROM duckdb_columns() SEMI JOIN duckdb_tables() USING (table_oid)
"""


def faults_of(local, script):
    """Runs it, and lists what `setup.bring_up` would pass over, or old replicas would trip on."""
    before = set(local.execute(_COLUMNS).fetchall())
    views = local.execute("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall()
    tables, faults = {column[0] for column in (*before, *views)}, []
    for statement in local.extract_statements(script):
        text = " ".join(line.partition("--")[0] for line in statement.query.splitlines()).lower()
        kind, words = statement.type.name, set(schema._WORD.findall(text))
        is_about_rows = kind not in ("CREATE", "ALTER", "DROP") or words & {
            "select",
            "from",
            "using",
        }
        if is_about_rows and "view" not in text.split()[:4] and words & tables:
            faults.append(f"uses stored rows: {text.strip()}")
        if "create" in words and words & {"sequence", "macro", "type", "index"}:
            faults.append(f"is no table or view: {text.strip()}")
        local.execute(statement)
    after = set(local.execute(_COLUMNS).fetchall())
    faults += [f"drops or changes {table}.{name}" for table, name, *_ in before - after]
    for table, name, _, default, is_nullable in after - before:
        if table in tables and not (is_nullable or default):
            faults.append(f"{table}.{name} cannot be left out")
        if table == schema.REQUESTS and default:
            faults.append(f"stored requests would not get the default of {name}")
        if table in tables and default and not CONSTANT.fullmatch(default):
            faults.append(f"the default of {table}.{name} is no constant")
    return faults


@pytest.fixture(scope="module")
def first_shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("migrations")
    for version in range(1, FIRST_SHARED_VERSION + 1):
        shutil.copytree(migrate.MIGRATIONS / f"{version:04}", folder / f"{version:04}")
    with duckdb.connect(config={"threads": 1}) as local:
        migrate.migrate(local, folder)
        yield local


@pytest.fixture
def local(first_shared):
    first_shared.begin()
    yield first_shared
    first_shared.rollback()


def test_every_migration_can_be_applied_to_a_shared_store(local):
    """One that fails here needs a way of its own in shared/setup.py."""
    later = sorted(migrate.MIGRATIONS.glob("[0-9]*"))[FIRST_SHARED_VERSION:]
    versions = [";".join(map(type(one).read_text, sorted(one.glob("*.sql")))) for one in later]
    assert [fault for script in [*versions, NEXT] for fault in faults_of(local, script)] == []


@pytest.mark.parametrize(
    "script",
    [
        "UPDATE passages SET imported = true",
        "-- Why.\nDELETE FROM uptime",
        "CREATE TABLE starts AS SELECT started_at FROM uptime",
        "CREATE TABLE starts (n INT); INSERT INTO starts SELECT count(*) FROM requests",
        "DROP TABLE uptime",
        "ALTER TABLE uptime RENAME TO runs",
        "ALTER TABLE uptime RENAME seen_at TO ended_at",
        "ALTER TABLE disk_usage ALTER free_bytes TYPE DOUBLE",
        "ALTER TABLE uptime ADD COLUMN noted_at TIMESTAMPTZ DEFAULT now()",
        "ALTER TABLE request_log_padded ADD COLUMN region VARCHAR DEFAULT 'here'",
        "CREATE SEQUENCE ids",
    ],
)
def test_one_that_cannot_is_found(local, script):
    assert faults_of(local, script)


@contextmanager
def next_release(folder):
    shutil.copytree(migrate.MIGRATIONS, folder)
    (added := folder / f"{migrate.latest_version() + 1:04}").mkdir()
    (added / "10_made_up.sql").write_text(NEXT)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "migrate", partial(migrate.migrate, migrations=folder))
        patch.setattr(schema, "_migrated", cache(schema._migrated.__wrapped__))
        patch.setattr(setup, "latest_version", partial(migrate.latest_version, folder))
        schema._migrated()
        yield


def test_replicas_upgrade_once_while_an_older_one_works_on(open_replica, tmp_path):
    old, started = open_replica(), "INSERT INTO uptime (started_at, seen_at) VALUES (now(), now())"
    store(old, [record(request_id="in the lake")])
    move_to_lake(old)
    store(old, [record(request_id="in the tail")])
    old.db.execute(started)
    with next_release(tmp_path / "migrations"), ThreadPoolExecutor(3) as pool:
        new, *_ = pool.map(lambda _: open_replica(), range(3))
    versions = new.db.column("SELECT version FROM schema_version")
    assert versions == list(range(1, migrate.latest_version() + 2))
    assert new.db.column("FROM notes") == ["first"]

    old.db.execute(started)
    assert (
        new.db.rows("SELECT zone, planned FROM uptime") == [{"zone": "here", "planned": False}] * 2
    )
    store(old, [record(request_id="meanwhile")])
    newer = "SELECT * REPLACE (4::BIGINT AS seq, 'west' AS region) FROM request_log WHERE seq = 3"
    new.db.insert(schema.REQUESTS, new.db.arrow(newer))
    for replica in (old, new):
        move_to_lake(replica)
        assert old.db.column("SELECT seq FROM requests ORDER BY seq") == [1, 2, 3, 4]
        assert new.db.column("SELECT region FROM request_log ORDER BY seq") == [None] * 3 + ["west"]
    assert new.db.cluster.unmoved().changes == 0
    for cannot in (open_replica, old.db.compact):
        with pytest.raises(InputError, match="from a newer ragmon"):
            cannot()
