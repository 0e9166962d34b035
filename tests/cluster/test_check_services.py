"""`check` with a shared store, and the engine on S3."""

import os
import shutil
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from pyarrow.fs import FileSelector

from monitor.errors import StoreUnavailable
from monitor.store.engines.shared import checking
from monitor.store.traffic import rollups
from tests.support.daemon import eventually
from tests.support.postgres import move_to_lake
from tests.support.servers import free_port
from tests.support.workspace import record, store, write_records

PASSWORD = "made-up-word"


@pytest.fixture
def check(ragmon, cluster_settings, monkeypatch):
    monkeypatch.setenv("RAGMON_HTTP__PORT", str(free_port()))

    def run(**store):
        """What failed, by name."""
        with monkeypatch.context() as patch:
            for name, value in store.items():
                patch.setenv(f"RAGMON_STORE__{name.upper()}", str(value))
            outcome = ragmon("check", "--json")
        assert "up-word" not in outcome.out + outcome.err
        outcome.status = 0
        if not outcome.out:
            return {"settings": outcome.err}
        return {c["name"]: c["detail"] for c in outcome.json["checks"] if c["outcome"] == "failed"}

    return run


class Gateway(BaseHTTPRequestHandler):
    """Before the tests' S3 service, as one that is down or that overwrites whatever is there."""

    def forward(self):
        if self.server.is_down:
            return
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        overwrites = self.server.overwrites and "If-None-Match" in self.headers
        time.sleep(0.5 if overwrites else 0)
        line = HTTPConnection(self.server.behind)
        line.request(self.command, self.path, body, dict(self.headers))
        answer = line.getresponse()
        status, headers, content = answer.status, dict(answer.getheaders()), answer.read()
        line.close()
        if overwrites and status == 412:
            status, headers, content = 200, {"ETag": '"0"', "Content-Length": "0"}, b""
        self.send_response_only(status)
        for name, value in (headers | {"Connection": "close"}).items():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = forward  # noqa: N815


@pytest.fixture
def gateway(object_store, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.behind = object_store.url.removeprefix("http://")
        server.is_down = server.overwrites = False
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_it_creates_nothing_and_finds_a_lake_that_is_not_the_databases(
    check, postgres, open_replica, cluster_settings, tmp_path
):
    tables = "SELECT count(*) FROM pg_tables"
    before = postgres.rows(tables)
    assert check() == {}
    assert postgres.rows(tables) == before and not list(tmp_path.iterdir())
    store(replica := open_replica(), [record()])
    move_to_lake(replica)
    assert check() == {}
    assert "no Delta table" in check(lake_url=tmp_path / "other")["lake"]
    assert "needs a lake of its own" in check(postgres_url=postgres.url())["lake"]


def test_each_usual_mistake_with_postgres_is_named(check, postgres, monkeypatch):
    monkeypatch.setattr(checking, "_ROUNDS", 0)
    database = postgres.new_database()
    postgres.rows(f"CREATE ROLE {database} LOGIN PASSWORD '{PASSWORD}'")
    postgres.rows("REVOKE CREATE ON SCHEMA public FROM PUBLIC", database)
    rules = postgres.folder / "pg_hba.conf"
    rules.write_text(f"host all {database} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    postgres.rows("SELECT pg_reload_conf()")

    def cause(password=PASSWORD, rest="", port=postgres.port):
        url = f"postgresql://{database}:{password}@127.0.0.1:{port}/{database}{rest}"
        return check(postgres_url=url).get("postgres", "")

    eventually(lambda: "Check the user and password" in cause("other-up-word"))
    assert "%40" in cause("made@up-word") and "%2F" in cause("made/up-word")
    assert "refused" in cause(port=free_port())
    assert "does not exist" in cause(rest="x")
    assert "can use no schema" in cause(rest="?options=-csearch_path%3Dnone")
    assert "GRANT CREATE ON SCHEMA public" in cause()
    postgres.rows(f"GRANT CREATE ON SCHEMA public TO {database}", database)
    assert cause() == ""
    postgres.rows("CREATE TABLE invoices ()", database)
    assert "other tables, such as invoices" in cause()
    postgres.rows(f"ALTER DATABASE {database} SET default_transaction_read_only = on")
    assert "Name the primary" in cause()
    monkeypatch.setattr("monitor.store.engines.shared.postgres.OLDEST_VERSION", 99)
    assert "Upgrade to 99" in check()["postgres"]


@contextmanager
def pooler(postgres, mode):
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        (settings := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres.port} user=ragmon\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {mode}\n"
        )
        settings.chmod(0o644)
        user = "postgres" if os.geteuid() == 0 else None
        with subprocess.Popen(
            ["pgbouncer", settings], user=user, stderr=subprocess.PIPE
        ) as process:
            try:
                assert any(b"process up" in line for line in process.stderr)
                yield f"postgresql://ragmon@127.0.0.1:{port}/postgres"
            finally:
                process.kill()


@pytest.mark.skipif(not shutil.which("pgbouncer"), reason="PgBouncer is not installed")
def test_a_pooler_must_be_in_session_mode(check, postgres):
    with pooler(postgres, "transaction") as url:
        assert "transaction mode" in check(postgres_url=url)["postgres"]
    with pooler(postgres, "session") as url:
        assert check(postgres_url=url) == {}


def test_each_usual_mistake_with_s3_is_named(check, object_store, gateway, monkeypatch):
    url = object_store.new_lake_url()
    assert check(lake_url=url) == {}
    left = FileSelector(url.removeprefix("s3://"), allow_not_found=True, recursive=True)
    assert not [one for one in object_store.files().get_file_info(left) if one.is_file]
    assert "Create the bucket" in check(lake_url="s3://not-there/lake")["lake"]
    for with_keys in (f"s3://key:{PASSWORD}@ragmon/lake", f"{url}?token={PASSWORD}"):
        assert "must hold no keys" in check(lake_url=with_keys)["settings"]
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        with monkeypatch.context() as patch:
            patch.setenv(name, PASSWORD)
            assert f"Check {name}" in check(lake_url=url)["lake"]
    gateway.overwrites = True
    assert "ignores conditional writes" in check(lake_url=url)["lake"]


def test_the_store_works_on_s3_and_outlasts_its_outage(
    ragmon, object_store, gateway, shared_store, request, tmp_path
):
    old = [record(request_id=name, user_id=name) for name in ("ann", "bob")]
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", old))
    shared_store["lake_url"] = object_store.new_lake_url()
    request.getfixturevalue("cluster_settings")
    assert "Moved 2 requests" in ragmon("move").out
    replica = request.getfixturevalue("open_replica")()
    rollups.roll_up(replica.db)

    gateway.is_down = True
    later = datetime.now(UTC) + timedelta(seconds=1)
    assert store(replica, [record(request_id="during", timestamp=later)]).stored == 1
    for needs_the_lake in (lambda ws: ws.db.rows("FROM requests"), move_to_lake):
        with pytest.raises(StoreUnavailable, match="Cannot use the lake at s3://"):
            needs_the_lake(replica)
    gateway.is_down = False

    assert ragmon("forget", "--user", "ann", "--yes").status == 0
    assert replica.db.cluster.unmoved().changes == 0
    assert replica.db.column("SELECT request_id FROM requests ORDER BY seq") == ["bob", "during"]
    assert ragmon("backup", tmp_path / "backup.duckdb", "--json").json["requests"] == 2
    replica.db.verify(replica.stopping)
