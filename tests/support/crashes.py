"""Kill ragmon during the writes of ingest, alert delivery, label import and migration."""

import itertools
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import httpx

from monitor.alerts.message import Message
from monitor.alerts.transitions import announce
from monitor.config.settings import Settings
from monitor.store import migrate
from monitor.workspace import open_workspace
from tests.support.daemon import Daemon, crash, eventually, local_client
from tests.support.forking import KILLED_IN_A_WRITE, Crash, Fork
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
        client = local_client(url)
        with client, suppress(httpx.TransportError):
            for _ in range(posts):
                self._unanswered = self._unanswered or self._next_post()
                client.post(**self._unanswered).raise_for_status()
                self._unanswered = None


def kill_during_http_ingest(data_dir, kills, otlp=False, seed=0):
    chance, numbers = random.Random(seed), itertools.count()
    as_post = _traces if otlp else _logs
    writer = "monitor.ingest.otlp.storing" if otlp else "monitor.ingest.posted"
    senders = [
        _Sender(lambda size=1 + 20 * n: as_post(itertools.islice(numbers, size)))
        for n in range(_SENDERS)
    ]
    for _ in range(kills):
        fork = Fork(crash=Crash(writer, chance.uniform(0.001, 0.5)))
        daemon = Daemon(data_dir, fork)
        try:
            with ThreadPoolExecutor(_SENDERS) as pool:
                sending = [pool.submit(s.send, daemon.url, _MOST_POSTS_A_KILL) for s in senders]
            for each in sending:
                each.result()
            assert daemon.process.wait(60) == KILLED_IN_A_WRITE
        finally:
            daemon.kill()
    daemon = Daemon(data_dir, Fork())
    try:
        for sender in senders:
            sender.send(daemon.url, posts=1)
    finally:
        daemon.kill()
    return tally(data_dir, sent=next(numbers))


def kill_during_alert_delivery(data_dir, slack, kills, seed=0):
    """Returns how many times Slack got each of the messages that were queued."""
    chance, titles = random.Random(seed), []
    settings = {"slack__webhook_url": slack.webhook_url}
    for number in range(kills):
        with open_workspace(Settings(data_dir=data_dir)) as ws:
            for title in (f"message-{number}-{n}" for n in range(_MESSAGES_A_KILL)):
                announce(ws, title, Message(title), pipeline=None, now=datetime.now(UTC))
                titles.append(title)
        # The write that records a delivery: Slack has the message, and the store may not know.
        before, seconds = len(slack.messages), chance.uniform(0.0001, 0.003)
        assert crash(data_dir, "monitor.alerts.outbox._send", seconds, **settings)
        assert len(slack.messages) > before
    daemon = Daemon(data_dir, Fork(), **settings)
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

    def import_as(number, seconds):
        command = ("review", "import", sheet, "--reviewer", f"reviewer-{number}")
        killed = crash(data_dir, "monitor.review.importing", seconds, command)
        with open_workspace(settings) as ws:
            count = "SELECT count(*) FROM labels WHERE reviewer = ?"
            return killed, ws.db.value(count, [f"reviewer-{number}"])

    return _until_killed(import_as, kills, seed, uninterrupted=QUEUE_SIZE)


def kill_during_migration(folder, kills, seed=0):
    """Counts the schema versions of the files, once each has been opened again."""

    def create(number, seconds):
        data_dir = folder / f"killed-{number}"
        killed = crash(
            data_dir, "monitor.store.engines.embedded.connection", seconds, ("sql", "SELECT 1")
        )
        with open_workspace(Settings(data_dir=data_dir)) as ws, ws.db.session() as cursor:
            ws.db.rows("FROM requests, labels")
            return killed, migrate.stored_version(cursor)

    return _until_killed(create, kills, seed, uninterrupted=migrate.latest_version())


def _until_killed(attempt, kills, seed, uninterrupted):
    """Kills later each time, and sooner after a miss, so that many land near the commit."""
    chance, seconds, left = random.Random(seed), 0.01, Counter()
    numbers = itertools.count()
    while left.total() < kills:
        killed, outcome = attempt(next(numbers), seconds)
        assert killed or outcome == uninterrupted
        left[outcome] += killed
        seconds *= chance.uniform(1.2, 2) if killed else chance.uniform(0.3, 0.9)
    return +left
