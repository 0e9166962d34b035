"""Kill ragmon at random moments of ingest, alert delivery, label import and migration."""

import itertools
import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx

from monitor.alerts.message import Message
from monitor.alerts.transitions import announce
from monitor.config.settings import Settings
from monitor.store import migrate
from monitor.store.engines.folder import DATABASE_FILE
from monitor.workspace import open_workspace
from tests.support.commands import RAGMON
from tests.support.daemon import Daemon, environment, eventually
from tests.support.kills import tally
from tests.support.review import as_csv, filled, queue, sheet_rows, week_of_requests
from tests.support.spans import as_protobuf, retriever, span
from tests.support.workspace import record

_SENDERS = 8
_MOST_POSTS_A_KILL = 2_000
_MESSAGES_A_KILL = 10
QUEUE_SIZE = 300


def _logs(numbers):
    now = datetime.now(UTC).isoformat()
    records = [record(query=str(n), request_id=n, timestamp=now) for n in numbers]
    return {"url": "/v1/logs", "json": records}


def _traces(numbers):
    spans = [span(1, attributes=retriever(str(n)), trace=n + 1) for n in numbers]
    headers = {"content-type": "application/x-protobuf"}
    return {"url": "/v1/traces", "content": as_protobuf(spans), "headers": headers}


class _Sender:
    """Resends only what was not acknowledged, so a 2xx that was not true shows as a loss."""

    def __init__(self, next_post):
        self._next_post, self._unanswered = next_post, None

    def send(self, url, posts):
        client = httpx.Client(base_url=url, timeout=60, trust_env=False)
        with client, suppress(httpx.TransportError):
            for _ in range(posts):
                self._unanswered = self._unanswered or self._next_post()
                client.post(**self._unanswered).raise_for_status()
                self._unanswered = None


def kill_during_http_ingest(data_dir, kills, otlp=False, seed=0):
    chance, numbers = random.Random(seed), itertools.count()
    as_post = _traces if otlp else _logs
    senders = [
        _Sender(lambda size=1 + 20 * n: as_post(itertools.islice(numbers, size)))
        for n in range(_SENDERS)
    ]
    for _ in range(kills):
        daemon = Daemon(data_dir)
        with ThreadPoolExecutor(_SENDERS) as pool:
            sending = [pool.submit(s.send, daemon.url, _MOST_POSTS_A_KILL) for s in senders]
            time.sleep(chance.uniform(0.3, 1))
            daemon.kill()
        for each in sending:
            each.result()
    daemon = Daemon(data_dir)
    try:
        for sender in senders:
            sender.send(daemon.url, posts=1)
    finally:
        daemon.kill()
    return tally(data_dir, sent=next(numbers))


def kill_during_alert_delivery(data_dir, slack, kills, seed=0):
    """Returns how many times Slack got each of the messages that were queued."""
    chance, titles = random.Random(seed), []
    for number in range(kills):
        with open_workspace(Settings(data_dir=data_dir)) as ws:
            for title in (f"message-{number}-{n}" for n in range(_MESSAGES_A_KILL)):
                announce(ws, title, Message(title), pipeline=None, now=datetime.now(UTC))
                titles.append(title)
        before = len(slack.messages)
        daemon = Daemon(data_dir, slack__webhook_url=slack.webhook_url)
        try:
            eventually(lambda before=before: len(slack.messages) > before)
            time.sleep(chance.uniform(0, 0.05))
        finally:
            daemon.kill()
    daemon = Daemon(data_dir, slack__webhook_url=slack.webhook_url)
    try:
        eventually(lambda: daemon.metric("ragmon_outbox_waiting") == 0, seconds=60 + len(titles))
    finally:
        daemon.kill()
    got = Counter(text.splitlines()[0].split()[-1] for text in slack.texts())
    return {title: got[title] for title in titles}


def kill_during_label_import(data_dir, kills, seed=0):
    """Counts how many labels each killed import left: it must be none or `QUEUE_SIZE`."""
    settings = Settings(data_dir=data_dir, review={"sample_size": QUEUE_SIZE})
    sheet = data_dir.with_name("sheet.csv")
    with open_workspace(settings) as ws:
        queue(ws, week_of_requests(count=QUEUE_SIZE))
        sheet.write_text(as_csv(filled(sheet_rows(ws), misses=10)))

    def import_as(reviewer):
        return ["review", "import", sheet, "--reviewer", reviewer]

    # The write comes late in the command, after the sheet has been read and checked.
    whole = _run(import_as("uninterrupted"), data_dir)
    chance, left = random.Random(seed), Counter()
    for number in range(kills):
        _run(import_as(f"reviewer-{number}"), data_dir, kill_after=whole * chance.uniform(0.2, 1.1))
        with open_workspace(settings) as ws:
            count = "SELECT count(*) FROM labels WHERE reviewer = ?"
            left[ws.db.value(count, [f"reviewer-{number}"])] += 1
    return left


def kill_during_migration(folder, kills, seed=0):
    """Counts the schema versions of the files, once each has been opened again."""
    whole = _run(["sql", "SELECT 1"], folder / "uninterrupted")
    chance, versions = random.Random(seed), Counter()
    for number in range(kills):
        data_dir = folder / f"killed-{number}"
        _run(["sql", "SELECT 1"], data_dir, kill_after=whole * chance.random() ** 2)
        with open_workspace(Settings(data_dir=data_dir)) as ws, ws.db.session() as cursor:
            ws.db.rows("FROM requests, labels")
            versions[migrate.stored_version(cursor)] += 1
    return versions


def _run(arguments, data_dir, kill_after=60):
    """Seconds count from when the command has the store's file open."""
    command = subprocess.Popen(
        [*RAGMON, *arguments], env=environment(data_dir), stdout=subprocess.DEVNULL
    )
    while command.poll() is None and not _has_open(command.pid, data_dir / DATABASE_FILE):
        time.sleep(0.001)
    started = time.monotonic()
    try:
        assert command.wait(kill_after) == 0
    except subprocess.TimeoutExpired:
        command.kill()
        command.wait()
    return time.monotonic() - started


def _has_open(pid, path):
    with suppress(OSError):
        return any(link.readlink() == path for link in Path(f"/proc/{pid}/fd").iterdir())
    return False
