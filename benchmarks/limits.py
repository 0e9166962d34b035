"""Every job on stores of records that are as wide as ingest allows.

python -m benchmarks.limits [SHAPE...] [--earlier FOLDER] [--kafka]

Half of each shape's records come from a file and half in the largest bodies, or from Kafka. With
`--earlier`, the ragmon whose source is in that folder loads the file, and its store is upgraded.
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path

from benchmarks.measuring import Results, memory_mib, run
from benchmarks.scale import label_at_random
from monitor import limits
from monitor.weeks import Week
from tests.support import spans
from tests.support.commands import RAGMON
from tests.support.daemon import Daemon, environment, eventually
from tests.support.kafka import Broker

LARGEST = limits.MAX_RECORD_BYTES - 1_000
WEEK = Week.containing(datetime.now(UTC), UTC).shift(-5)
START = datetime.combine(WEEK.monday, datetime.min.time(), UTC)
_KAFKA_BYTES = 2 * limits.MAX_RECORD_BYTES
MOST_MIB = 1_536
"""Of the 2 GiB that the Kubernetes example gives."""


@cache
def _prose() -> str:
    pick = random.Random(0)
    letters = "abcdefghijklmnopqrstuvwxyz"
    vocabulary = ["".join(pick.choices(letters, k=pick.randint(3, 9))) for _ in range(50_000)]
    return " ".join(pick.choices(vocabulary, k=2_500_000))


def words(size: int) -> str:
    start = random.randrange(len(_prose()) - size)
    return _prose()[start : start + size]


def _results(count: int, id_of: Callable[[int], object]) -> dict:
    ids = [id_of(rank) for rank in range(count)]
    return {"retrieved_doc_ids": ids, "reranked_doc_ids": ids, "retrieval_scores": [1] * count}


def _longest_id(_: int = 0) -> str:
    return words(limits.MAX_ID_LENGTH)


SHAPES: dict[str, tuple[int, Callable[[], dict]]] = {
    "extra-12kB": (24_000, lambda: {"trace": words(12_000)}),
    "extra-70kB": (4_200, lambda: {"trace": words(70_000)}),
    "extra-8MiB": (48, lambda: {"trace": words(LARGEST)}),
    "query-70kB": (4_200, lambda: {"query": words(70_000)}),
    "query-8MiB": (48, lambda: {"query": words(LARGEST)}),
    "answer-70kB": (4_200, lambda: {"answer": words(70_000)}),
    "answer-8MiB": (48, lambda: {"answer": words(LARGEST)}),
    "texts-70kB": (2_100, lambda: {"retrieved_texts": [words(70_000), words(70_000)]}),
    "texts-8MiB": (48, lambda: {"retrieved_texts": [words(LARGEST), "short"]}),
    "results": (2_100, lambda: _results(limits.MAX_RESULTS, lambda rank: rank)),
    "ids": (2_100, lambda: _results(16, _longest_id) | {"request_id": _longest_id()}),
    "tags": (4_200, lambda: {"tags": {f"t{n}": words(250) for n in range(limits.MAX_TAGS)}}),
    "rejects-70kB": (4_200, lambda: {"query": None, "question": words(30), "trace": words(70_000)}),
    "rejects-8MiB": (48, lambda: {"query": None, "question": words(30), "trace": words(LARGEST)}),
    "records": (2 * limits.MAX_BODY_RECORDS, dict),
}


def lines(shape: str, numbers: range) -> Iterator[bytes]:
    count, fields = SHAPES[shape]
    for number in numbers:
        at = START + timedelta(days=6) * number / count
        record = {"timestamp": at.timestamp(), "request_id": f"r{number}", "query": f"q {number}"}
        record |= {"retrieved_doc_ids": [f"{number % 5_000}", "b"]} | fields()
        yield json.dumps(record, separators=(",", ":")).encode() + b"\n"


def largest_bodies(records: Iterable[bytes]) -> Iterator[bytes]:
    held, size = [], 0
    for line in records:
        if size + len(line) > limits.MAX_BODY_BYTES:
            yield b"".join(held)
            held, size = [], 0
        held.append(line)
        size += len(line)
    yield b"".join(held)


class Jobs:
    """Does each job in turn, and keeps the failures, the slowest and the peak of memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.failed: list[str] = []
        self.slowest = self.largest = (0.0, "")

    def do(self, name: str, job: Callable[[], object]) -> None:
        started = time.perf_counter()
        try:
            job()
        except Exception as error:
            self.failed.append(name)
            print(f"  {name} FAILED: {str(error).strip()[-300:]}", flush=True)
        self.slowest = max(self.slowest, (time.perf_counter() - started, name))

    def command(self, *arguments: object, data: str = "data", **settings: object) -> None:
        def job() -> None:
            ran = run([*RAGMON, *map(str, arguments)], environment(self.folder / data, **settings))
            self.largest = max(self.largest, (ran.peak_mib, name))

        name = " ".join(word for word in arguments[:2] if isinstance(word, str))[:30]
        self.do(name, job)

    def count(self, table: str, expected: int, data: str = "data") -> None:
        def job() -> None:
            query = [*RAGMON, "sql", f"SELECT count(*) AS n FROM {table}", "--json"]
            found = subprocess.check_output(query, env=environment(self.folder / data))
            if json.loads(found) != [{"n": expected}]:
                raise ValueError(f"{found!r}, and not {expected}")

        self.do(f"count of {table} in {data}", job)


def _post(daemon: Daemon, body: bytes, path: str = "/v1/logs", **options: object) -> None:
    reply = daemon.http.post(path, content=body, **options)
    if reply.status_code not in (200, 422):
        raise ValueError(f"{reply.status_code}: {reply.text}")


def send_second_half(jobs: Jobs, shape: str, daemon: Daemon, broker: Broker | None) -> None:
    def all_read() -> bool:
        rejected = daemon.metric("ragmon_rejects_total", source="kafka")
        return daemon.metric("ragmon_requests_total") == count or rejected == count // 2

    count = SHAPES[shape][0]
    records = lines(shape, range(count // 2, count))
    if broker:
        broker.send(shape, records, max_request_size=_KAFKA_BYTES)
        jobs.do("Kafka", partial(eventually, all_read, 300))
    else:
        for body in largest_bodies(records):
            jobs.do("POST /v1/logs", partial(_post, daemon, body))


def with_daemon(jobs: Jobs, shape: str, daemon: Daemon) -> None:
    count, folder, post = SHAPES[shape][0], jobs.folder, partial(_post, daemon)
    if shape.startswith("rejects"):
        jobs.command("sql", "SELECT origin, reason FROM rejects ORDER BY received_at")
        jobs.command("rejects", "replay")
        jobs.command("rejects", "replay", mapping__query="question")
    jobs.count("requests", count)
    jobs.command("sql", "FROM requests ORDER BY timestamp DESC LIMIT 3", "--json")
    jobs.do("POST /v1/logs", partial(post, b'{"request_id": "r1", "feedback": "down"}'))
    jobs.command("sql", "SELECT max(hash(COLUMNS(*))) FROM requests")
    jobs.command("sample", "--week", WEEK)
    for name in ("sheet.xlsx", "sheet.csv"):
        jobs.command("review", "export", "--week", WEEK, "-o", folder / name)
    jobs.do("labelling", partial(label_at_random, folder / "sheet.csv"))
    jobs.command("review", "import", folder / "sheet.csv")
    jobs.command("report", "--week", WEEK, "--html", folder / "report.html")
    jobs.command("golden", "export", "-o", folder / "golden.jsonl")
    jobs.command("golden", "draw", "-o", folder / "drawn.jsonl")
    jobs.command("golden", "check", folder / "golden.jsonl")
    for name in ("drift", "status", "check"):
        jobs.command(name)
    searches = ("", "q=nowhere", "passage=none", "tag=t1=x", "user=u1", "only=down")
    for path in (
        *("/", "/metrics", "/requests/2", f"/review?week={WEEK}", f"/reports/{WEEK}"),
        *(f"/requests?{search}" for search in searches),
        "/review/passages?pipeline=default&q=abc",
    ):
        get = partial(daemon.http.get, path, follow_redirects=True)
        jobs.do(f"GET {path}", lambda get=get: get().raise_for_status())
    jobs.command("backup", folder / "backup.duckdb")
    if shape.startswith("answer"):
        for body in _exports(shape):
            jobs.do("POST /v1/traces", partial(post, body, "/v1/traces", headers=spans.PROTOBUF))
    if '"level": "error"' in daemon.log:
        jobs.failed.append("the daemon's own jobs")
        print(*(line[-400:] for line in daemon.log.splitlines() if '"error"' in line), sep="\n")


def _exports(shape: str) -> Iterator[bytes]:
    """The answers come after their retrievals, so that stored requests are revised."""
    count, fields = SHAPES[shape]
    traces = range(1, count // 2 + 1)
    yield spans.as_protobuf([spans.span(2, 1, (0, 5), spans.retriever(), n) for n in traces])
    step = limits.MAX_BODY_BYTES // (len(fields()["answer"]) + 1_000)
    for first in range(0, len(traces), step):
        late = []
        for n in traces[first : first + step]:
            late.append(spans.span(3, 1, (5, 9), spans.llm(fields()["answer"]), n))
            late.append(spans.span(1, trace=n))
        yield spans.as_protobuf(late)


def measure(
    folder: Path, shape: str, earlier: Path | None, broker: Broker | None, results: Results
) -> None:
    jobs, count, logs = Jobs(folder), SHAPES[shape][0], folder / "logs.jsonl"
    with logs.open("wb") as file:
        file.writelines(lines(shape, range(count // 2)))
    if earlier:
        env = environment(folder / "data") | {"PYTHONPATH": str(earlier)}
        subprocess.run([sys.executable, "-Pm", "monitor", "ingest", logs], env=env, timeout=600)
    jobs.command("ingest", logs)
    kafka = {}
    if broker:
        with broker.admin() as admin:
            layout = {"num_partitions": 1, "configs": {"max.message.bytes": str(_KAFKA_BYTES)}}
            admin.create_topics({shape: layout})
        kafka = {"kafka__bootstrap_servers": broker.servers, "kafka__topic": shape}
    # Sampled requests are never pruned.
    daemon = Daemon(folder / "data", review__sample_size=min(count // 4, 100), **kafka)
    try:
        send_second_half(jobs, shape, daemon, broker)
        with_daemon(jobs, shape, daemon)
        peak = memory_mib(daemon.process, "VmHWM")
    finally:
        daemon.stop()
    jobs.command("restore", folder / "backup.duckdb", data="restored")
    jobs.count("requests", count, "restored")
    jobs.command("prune", retention__days=21)
    archive = {"retention__days": 21, "retention__archive_dir": folder / "archive"}
    jobs.command("prune", data="restored", **archive)
    for data in ("data", "restored"):
        jobs.count("requests ANTI JOIN review_requests USING (seq)", 0, data)
    results.show(f"{count:,} of {shape}: jobs that failed", len(jobs.failed), "", at_most=0)
    results.show(f"  slowest: {jobs.slowest[1]}"[:62], jobs.slowest[0], "s")
    results.show("  the daemon's peak", peak, "MiB", at_most=MOST_MIB)
    results.show(f"  largest command: {jobs.largest[1]}", jobs.largest[0], "MiB", at_most=MOST_MIB)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=", ".join(SHAPES))
    parser.add_argument("--earlier", type=Path)
    parser.add_argument("--kafka", action="store_true")
    options, results = parser.parse_args(), Results()
    random.seed(0)
    csv.field_size_limit(limits.MAX_BODY_BYTES)
    for shape in options.shapes or SHAPES:
        with (
            tempfile.TemporaryDirectory() as folder,
            Broker(Path(folder, "broker")) if options.kafka else nullcontext() as broker,
        ):
            measure(Path(folder), shape, options.earlier, broker, results)
    return results.status


if __name__ == "__main__":
    sys.exit(main())
