"""A real PostgreSQL server on loopback, and a shared store in it."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from monitor.config.settings import Settings
from monitor.workspace import open_workspace
from tests.support.servers import free_port


def programs():
    """Debian keeps them off the path."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).resolve().parent


class PostgresServer:
    def __init__(self, folder, *, durable=False):
        self.folder = folder
        # It refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(folder, self._user)
        self.port = free_port()
        self._run("initdb", "--no-sync", "-A", "trust", "-U", "ragmon", "-E", "UTF8", "--locale=C")
        with (folder / "postgresql.conf").open("a") as conf:
            conf.write(f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n")
            conf.write(f"unix_socket_directories = ''\nfsync = {durable}\n")

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self.folder / "log")

    def stop(self):
        """As in a crash."""
        self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def url(self, database="postgres"):
        return f"postgresql://ragmon@127.0.0.1:{self.port}/{database}"

    def rows(self, sql, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else []

    def new_database(self):
        name = f"test_{secrets.token_hex(4)}"
        self.rows(f"CREATE DATABASE {name}")
        return name

    def _run(self, program, *arguments):
        command = [programs() / program, *arguments, "-D", self.folder]
        subprocess.run(command, user=self._user, cwd="/", check=True, capture_output=True)


@contextmanager
def running_postgres(**options):
    # Not under the folder of pytest, which its user cannot enter.
    with tempfile.TemporaryDirectory(prefix="ragmon-postgres-") as folder:
        server = PostgresServer(Path(folder), **options)
        server.start()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        pytest.skip("PostgreSQL is not installed")
    with running_postgres() as server:
        yield server


@pytest.fixture
def shared_store(postgres, tmp_path):
    """The `store` settings of one that is yet to be created, with a folder for its lake."""
    schema = f"test_{secrets.token_hex(4)}"
    postgres.rows(f"CREATE SCHEMA {schema}")
    yield {
        "postgres_url": f"{postgres.url()}?options=-csearch_path%3D{schema}",
        "lake_url": str(tmp_path / "lake"),
    }
    postgres.rows(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def open_replica(shared_store, tmp_path):
    """Each call opens the same shared store once more, as another replica would."""
    with ExitStack() as opened:

        def open_one(**sections):
            folder = tmp_path / f"replica-{secrets.token_hex(4)}"
            settings = Settings(data_dir=folder, store=shared_store, **sections)
            return opened.enter_context(open_workspace(settings))

        yield open_one


def move_to_lake(ws):
    ws.db._engine.flush(ws.stopping)
