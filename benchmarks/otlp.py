"""OTLP ingest beside MLflow and Phoenix: CPU and disk a request, on the same spans.

The peers are installed into throw-away virtual environments. The measurement then runs in a
network namespace that has only loopback, since they listen widely and report home.
"""

import argparse
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import duckdb
import httpx

from benchmarks.measuring import Results
from benchmarks.otlp_exports import BATCH, SHAPES, Exports, exports
from tests.support.daemon import Daemon, eventually
from tests.support.servers import free_port

PEERS = {"mlflow": ["mlflow"], "phoenix": ["arize-phoenix", "opentelemetry-sdk<1.46"]}
HEADERS = {"content-type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}
NO_TELEMETRY = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
}


@dataclass(frozen=True)
class Cost:
    cpu_micros: float
    disk_bytes: float


def cpu_seconds(pid: int) -> float:
    """Of a process and all under it."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15]
    children = [
        int(child)
        for listing in Path(f"/proc/{pid}/task").glob("*/children")
        for child in listing.read_text().split()
    ]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_seconds, children))


def cpu_a_request(url: str, pid: int, sent: Exports, stored: Callable[[int], bool]) -> float:
    """In microseconds. One sender waits for each reply, and the first batch warms the server."""
    with httpx.Client(base_url=url, headers=HEADERS, timeout=300, trust_env=False) as http:
        http.post("/v1/traces", content=sent.bodies[0]).raise_for_status()
        eventually(lambda: stored(BATCH), 300)
        before = cpu_seconds(pid)
        for body in sent.bodies[1:]:
            http.post("/v1/traces", content=body).raise_for_status()
        eventually(lambda: stored(sent.spans), 900)
    return (cpu_seconds(pid) - before) / (sent.spans - BATCH) * sent.spans_a_request * 1e6


def size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def measure_ragmon(folder: Path, sent: Exports, is_whole: str) -> Cost:
    def stored(spans: int) -> bool:
        return (daemon.metric("ragmon_requests_total") or 0) >= spans // sent.spans_a_request

    daemon = Daemon(folder)
    try:
        cpu = cpu_a_request(daemon.url, daemon.process.pid, sent, stored)
    finally:
        daemon.stop()
    with duckdb.connect(folder / "ragmon.duckdb", read_only=True) as db:
        ((whole,),) = db.sql(f"SELECT count(*) FROM requests WHERE {is_whole}").fetchall()
    assert abs(whole - sent.requests) < 1, (whole, sent.requests)
    return Cost(cpu, size(folder) / sent.requests)


def measure_peer(name: str, venv: Path, folder: Path, sent: Exports) -> Cost:
    folder.mkdir()
    database, port = folder / f"{name}.db", free_port()
    if name == "mlflow":
        command = ["server", "--backend-store-uri", f"sqlite:///{database}", "--workers", "1"]
        command += ["--host", "127.0.0.1", "--port", str(port)]
        # Its job runner would add processes that take no part in ingest.
        settings = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    else:
        command = ["serve"]
        settings = {
            "PHOENIX_WORKING_DIR": str(folder),
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": str(port),
            "PHOENIX_GRPC_PORT": str(free_port()),
        }

    def stored(count: int) -> bool:
        with closing(sqlite3.connect(database, timeout=60)) as db:
            return db.execute("SELECT count(*) FROM spans").fetchall() == [(count,)]

    with serving([venv / "bin" / name, *command], settings, folder, port) as pid:
        cpu = cpu_a_request(f"http://127.0.0.1:{port}", pid, sent, stored)
    with closing(sqlite3.connect(database)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return Cost(cpu, database.stat().st_size / sent.requests)


@contextmanager
def serving(command: list, settings: dict[str, str], folder: Path, port: int) -> Iterator[int]:
    def answers() -> bool:
        assert process.poll() is None, log_path.read_text()
        with suppress(httpx.TransportError):
            return bool(httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False))
        return False

    log_path = folder.with_suffix(".log")
    with log_path.open("w") as log:
        env = os.environ | NO_TELEMETRY | settings | {"HOME": str(folder)}
        process = subprocess.Popen(
            command, env=env, cwd=folder, stdout=log, stderr=log, start_new_session=True
        )
    try:
        eventually(answers, 600, what=command[0])
        yield process.pid
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def measure(venvs: Path, scratch: Path, options: argparse.Namespace) -> int:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    results = Results()
    for shape in options.shapes:
        sent = exports(shape, options.batches)
        few = replace(sent, bodies=sent.bodies[: options.peer_batches])
        ours = measure_ragmon(scratch / f"ragmon-{shape}", sent, SHAPES[shape].is_whole)
        costs = {"ragmon": ours} | {
            name: measure_peer(name, venvs / name, scratch / f"{name}-{shape}", few)
            for name in options.peers
        }
        for name, cost in costs.items():
            results.show(f"OTLP {shape}, {name}: CPU a request", cost.cpu_micros, "µs")
            results.show(f"OTLP {shape}, {name}: disk a request", cost.disk_bytes, "bytes")
        if peer := costs.get("mlflow"):
            speed = peer.cpu_micros / ours.cpu_micros
            label = f"OTLP {shape}: requests per CPU-second, against MLflow"
            results.show(label, speed, "x", at_least=40)
        if peer := costs.get("phoenix"):
            disk = ours.disk_bytes / peer.disk_bytes
            results.show(f"OTLP {shape}: disk, against Phoenix", disk, "x", at_most=1)
    return results.status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=200, help="sent to ragmon")
    parser.add_argument("--peer-batches", type=int, default=11, help="of them, sent to each peer")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--venvs", type=Path, help="where to keep the peers between runs")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        venvs = (options.venvs or Path(scratch)).absolute()
        if options.isolated:
            return measure(venvs, Path(scratch), options)
        for name in options.peers:
            if not (venvs / name / "bin" / name).exists():
                subprocess.run([sys.executable, "-m", "venv", venvs / name], check=True)
                subprocess.run(
                    [venvs / name / "bin/pip", "install", "-q", *PEERS[name]], check=True
                )
        again = [sys.executable, "-m", "benchmarks.otlp", *sys.argv[1:], "--venvs", venvs]
        return subprocess.run(["unshare", "-rn", *again, "--isolated"]).returncode


if __name__ == "__main__":
    sys.exit(main())
