"""The CPU time of each command, page, route and job, on a store and on one ten times as large.

python -m benchmarks.growth [--requests 100000]

All run in this process, with nothing kept from an earlier step, so no time is that of starting
Python. Exits 1 if any grows faster than its job, or the idle daemon is too large.
"""

import argparse
import io
import os
import resource
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager, redirect_stderr, redirect_stdout
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from benchmarks.growth_store import LAST_WEEK, NOW, START, Simulation, labelled
from benchmarks.measuring import Results, memory_mib
from monitor.cli.main import main as ragmon
from monitor.config.loading import load_settings
from monitor.control import serving_operations
from monitor.exporter.collectors import all_collectors
from monitor.exporter.registry import Exporter
from monitor.operate.schedule import all_jobs
from monitor.store.database import USERS_TEXT
from monitor.web.app import create_app
from monitor.web.context import open_services
from monitor.web.server import HttpServer, listen
from monitor.workspace import open_workspace
from tests.support.daemon import Daemon, local_client
from tests.support.retriever import RetrieverServer
from tests.support.review import sheet_rows
from tests.support.workspace import write_records

# How many times the CPU a step may take on the larger store. `=` marks one whose job is the same
# size on both, and `*` one whose job is ten times as large, as are the traffic, corpus and labels.
BOUNDS = {"=": 3, "*": 13}
# Ratios of shorter times are noise.
LEAST_SECONDS = 0.05
STEPS = """
* drift
* docs import corpus.jsonl
* sample --week {week}
* review export -o sheet.xlsx
* review export -o sheet.csv
* GET /review/workbook?{queue}
* GET /review?{queue}
* GET /review/card?{queue}
* POST /review/change?{queue} {{"kind": "none", "seq": {queued}}}
* POST /review/undo?{queue} {{}}
* GET /review/passages?pipeline=default&q={word}
* GET /review/queues
* review import labels.csv --reviewer ada
= review uploads
* review undo 4
* POST /review/workbook?{queue}&name=labels.csv&replace_through=0 labels.csv
= GET /review/uploads?{queue}
* JOB weekly_verdict
* JOB known_answers
* report
* report --html report.html
* GET /reports/{week}
* GET /v1/reports/latest
* GET /reports
* GET /v1/reports
* baseline show
* baseline set --target 0.9
* gaps --to-golden 1
* GET /gaps
* GET /v1/gaps
* documents
* GET /documents
* GET /v1/documents
* compare --tag variant
* GET /compare
* GET /v1/comparisons?tag=tenant
* compare --tag variant --queue --at-most 20
* golden export -o golden.jsonl
* golden draw -o drawn.xlsx
* golden check golden.jsonl
* golden replay
* POST /v1/replay
* golden status
= requests
= GET /requests
= GET /v1/requests
= requests --tag tenant=tenant-1 --only down
* requests -q nowhere
* GET /requests?user=user-7
* GET /v1/requests?document=kb/page-90.md
* GET /v1/requests?passage=p360
= requests show 1000
= GET /requests/1000
= GET /v1/requests/1000
= sql 'FROM requests ORDER BY timestamp DESC LIMIT 10'
* sql 'SELECT * EXCLUDE (retrieved_texts) FROM requests WHERE seq % 10 = 0' -o out.parquet
* sql 'FROM requests WHERE seq % 50 = 0' -o out.csv
= drift --open
= drift show 1
= drift acknowledge 1
= drift silence 1
= GET /v1/incidents
= GET /incidents
= GET /incidents/1
= GET /v1/incidents/1
= mark Deployed
= POST /v1/marks {{"text": "Re-indexed"}}
= drift marks
= alerts
* status
* GET /v1/status
* GET /
= GET /metrics
* check
= settings
= JOB visibility
= JOB review_reminder
= JOB answer_alerts
= JOB disk_forecast
= JOB drift
= JOB erasure
* JOB store_check
* rejects replay
* forget --user user-7
* POST /v1/forget {{"source": "kb/page-90.md"}}
* forget --user user-7 --yes
= forget --history
* backup backup.duckdb
* prune
= token create ada --role viewer
= token link ada
= token list
= token revoke ada
"""


@contextmanager
def serving(requests: int) -> Iterator[Callable[[str], Callable[[], object]]]:
    """A daemon without its scheduler, on a store in this folder. Gives the way to ready a step."""
    with ExitStack() as parts:
        retriever = parts.enter_context(RetrieverServer())
        retriever.answer = lambda body: [f"p{n}" for n in range(20)]
        os.environ.update(
            RAGMON_DATA_DIR=str(Path("data").absolute()),
            RAGMON_HTTP__PORT="0",
            RAGMON_GOLDEN__ENDPOINT=retriever.url,
            RAGMON_REVIEW__SAMPLE_SIZE=str(min(max(requests // 2000, 10), 5000)),
            RAGMON_RETENTION__DAYS=str((NOW - START).days - 3),
        )
        ws = parts.enter_context(open_workspace(load_settings(None, None)))
        simulation = Simulation(requests)
        simulation.fill(ws)
        write_records(Path("corpus.jsonl"), simulation.corpus)
        jobs, listener = all_jobs(ws.settings), parts.enter_context(listen(ws.settings.http))
        exporter = parts.enter_context(Exporter(ws, all_collectors(jobs)))
        app = create_app(parts.enter_context(open_services(ws, exporter)))
        parts.enter_context(HttpServer(app, listener))
        parts.enter_context(serving_operations(ws))
        http = parts.enter_context(local_client(f"http://127.0.0.1:{listener.getsockname()[1]}"))
        http.timeout = 600

        def ask(method: str, path: str, body: str = "") -> None:
            content = Path(body).read_bytes() if body.endswith(".csv") else body
            reply = http.request(method, path, content=content, follow_redirects=True)
            assert reply.status_code == 200, (path, reply.text[-500:])

        def ready(step: str) -> Callable[[], object]:
            with ws.db.transaction():
                for kept in ("documents", USERS_TEXT):
                    ws.db.invalidate(kept)
            if "labels.csv" in step:
                Path("labels.csv").write_bytes(labelled(sheet_rows(ws, LAST_WEEK)))
            step = step.format(
                week=LAST_WEEK,
                queue=f"pipeline=default&week={LAST_WEEK}&as=ada",
                queued=ws.db.value("SELECT max(seq) FROM review_requests"),
                word=simulation.subjects[0][0],
            )
            match step.split(" ", 2):
                case ["GET" | "POST", *_] as words:
                    return partial(ask, *words)
                case ["JOB", name]:
                    [job] = (job for job in jobs if job.name == name)
                    return partial(job.run, ws, datetime.now(UTC))
            return partial(command, step)

        yield ready


def command(line: str) -> None:
    with redirect_stdout(io.StringIO()) as said, redirect_stderr(said):
        try:
            ragmon(shlex.split(line))
        except SystemExit as ended:
            assert ended.code in (0, 1), (line, said.getvalue())


def cpu_seconds(work: Callable[[], object]) -> float:
    def used() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    work()
    return used() - before


def measure(requests: int, steps: list[str]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder), serving(requests) as ready:
        return [cpu_seconds(ready(step)) for step in steps]


def idle_mib() -> float:
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(Path(folder, "data"))
        try:
            daemon.http.get("/metrics")
            time.sleep(5)
            return memory_mib(daemon.process)
        finally:
            daemon.stop()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=100_000, help="In the smaller store.")
    options, results = parser.parse_args(), Results()
    results.show("The idle daemon", idle_mib(), "MiB", at_most=200)
    kinds, steps = zip(*(line.split(" ", 1) for line in STEPS.strip().splitlines()), strict=True)
    sizes = options.requests, 10 * options.requests
    small, large = (measure(size, steps) for size in sizes)
    print(f"CPU seconds on {sizes[0]:,} and {sizes[1]:,} requests, and their ratio")
    for kind, step, before, after in zip(kinds, steps, small, large, strict=True):
        name = f"{step[:47]:47} {before:6.2f} {after:6.2f}"
        results.show(name, after / max(before, LEAST_SECONDS), "x", at_most=BOUNDS[kind])
    return results.status


if __name__ == "__main__":
    sys.exit(main())
