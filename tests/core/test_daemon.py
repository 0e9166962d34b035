import json
import socket
import subprocess
import sys

from tests.support.commands import RAGMON
from tests.support.daemon import Daemon, environment
from tests.support.workspace import record, write_records

COUNT = ("sql", "SELECT count(*) AS n FROM requests", "--json")


def run_to_its_end(*arguments, env=None):
    return subprocess.run([*RAGMON, *arguments], env=env, capture_output=True, text=True)


def test_commands_give_the_same_results_and_errors_with_and_without_the_daemon(
    ragmon, start_daemon, tmp_path
):
    path = write_records(tmp_path / "logs.jsonl", [record(retrieved_texts=["x", "y"]), b"bad"])
    daemon = start_daemon()
    assert ragmon("ingest", path, "--json").json == {"stored": 1, "duplicates": 0, "rejected": 1}
    commands = [("sql", "FROM requests", "--json"), ("sql", "FROM nothing"), ("ingest", path)]
    through_daemon = [ragmon(*command) for command in commands]
    assert daemon.stop() == 0
    assert [ragmon(*command) for command in commands] == through_daemon


def test_it_is_healthy_logs_json_and_keeps_its_files_private(start_daemon, data_dir):
    daemon = start_daemon()
    assert daemon.http.get("/healthz").status_code == 200
    assert daemon.http.get("/readyz").status_code == 200
    daemon.http.post("/v1/logs", json=record())
    assert [p for p in [data_dir, *data_dir.rglob("*")] if p.stat().st_mode & 0o077] == []
    assert daemon.stop() == 0
    assert {json.loads(line)["level"] for line in daemon.log.splitlines()} == {"info"}


def test_a_second_daemon_on_the_folder_is_refused_and_the_first_goes_on(
    ragmon, start_daemon, data_dir
):
    first = start_daemon()
    second = run_to_its_end("run", env=environment(data_dir))
    assert second.returncode == 2
    assert "already running" in second.stderr
    assert first.http.post("/v1/logs", json=record()).status_code == 200
    assert ragmon(*COUNT).json == [{"n": 1}]


def test_a_command_finds_the_daemon_in_a_deep_folder_from_a_folder_that_is_gone(
    ragmon, tmp_path, monkeypatch
):
    deep = tmp_path / ("long" * 40)
    daemon = Daemon(deep)
    try:
        (tmp_path / "gone").mkdir()
        monkeypatch.chdir(tmp_path / "gone")
        (tmp_path / "gone").rmdir()
        assert ragmon("--data-dir", deep, *COUNT).json == [{"n": 0}]
    finally:
        daemon.kill()


def test_a_port_in_use_is_named(data_dir):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = run_to_its_end("run", env=environment(data_dir, http__port=port))
    assert refused.returncode == 2
    assert f"127.0.0.1:{port}" in refused.stderr


def test_commands_started_together_take_turns(ragmon, tmp_path):
    paths = [write_records(tmp_path / f"{n}.jsonl", [record(request_id=n)]) for n in range(3)]
    loads = [subprocess.Popen([*RAGMON, "ingest", path]) for path in paths]
    assert [load.wait() for load in loads] == [0, 0, 0]
    assert ragmon(*COUNT).json == [{"n": 3}]


def test_help_loads_no_heavy_library():
    script = "import sys, monitor.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"duckdb", "pyarrow", "numpy", "pydantic", "fastapi", "kafka"}.isdisjoint(loaded)
