"""Three replicas under load go through every kind of fault. Then all that they did is counted."""

import random
import signal
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
from kafka import TopicPartition
from kafka.errors import CoordinatorNotAvailableError
from kafka.protocol.consumer import OffsetSpec

from monitor.alerts.events import history
from monitor.alerts.message import Message
from monitor.alerts.transitions import announce
from monitor.config.settings import Settings
from monitor.errors import StoreUnavailable
from monitor.store.state.kafka import positions
from monitor.store.traffic.rollups import pipelines
from monitor.workspace import open_workspace
from tests.drift.scenes import traffic
from tests.support.chaos_load import PARTITIONS, Load
from tests.support.daemon import Daemon, environment, eventually
from tests.support.forking import Fork
from tests.support.postgres import move_to_lake
from tests.support.slack import SlackStandIn
from tests.support.workspace import encoded, record

REPLICAS = 3
LAST_WEEKS_REQUESTS = 600
_PATIENCE_SECONDS = 180
# Long enough for the replicas to leave the consumer group.
_OUTAGE_SECONDS = 8
_NAME = "CASE WHEN query LIKE 'chaos %' THEN query ELSE request_id END AS name"


@dataclass(frozen=True)
class Findings:
    """The defaults are what should be found."""

    lost: int = 0
    doubled: int = 0
    lost_in_lake: int = 0
    doubled_in_lake: int = 0
    miscounted: int = 0
    """How far the rollups' count of requests is from the table's."""
    incomplete_traces: int = 0
    gaps: int = 0
    incidents: int = 1
    alerts_of_incident: int = 1
    undelivered: int = 0
    samples: int = 1
    sample_drawn_from: int = LAST_WEEKS_REQUESTS
    sample_announcements: int = 1


@dataclass(frozen=True)
class Outcome:
    findings: Findings
    acknowledged: int
    messages: int
    repeated_messages: int
    tracebacks: int
    seconds: dict
    """By fault and kind of work, how long it took each time until that work went on."""


def run_chaos(broker, postgres, object_store, folder, *, kills, rounds=1, burst=30, seed=0):
    """Each of the other faults comes `rounds` times. The object store's environment must be set."""
    with ExitStack() as held:
        cluster = _Cluster(held, broker, postgres, object_store, folder, random.Random(seed))
        producer = held.enter_context(broker.producer())
        load = Load(producer, cluster.topic, lambda: [one.url for one in cluster.replicas], burst)
        faulty = _send_backlog(load)
        cluster.start_all()
        others = [cluster.freeze, cluster.roll, cluster.restart_postgres, cluster.lose_lake]
        faults = [cluster.kill, *[cluster.kill_and_go_on] * 4] * kills
        faults = faults[:kills] + others * rounds
        cluster.chance.shuffle(faults)
        with load:
            for number, fault in enumerate(faults):
                # Detection thus has to go on from whichever replica had the part before.
                start, end = (len(faulty) * n // len(faults) for n in (number, number + 1))
                load.produce(_by_id(faulty[start:end]), partition=0)
                cluster.give_notice()
                fault()
        return _count(cluster, load, cluster.finish())


def _send_backlog(load):
    """Last week of one pipeline, and healthy days of another. Returns the latter's faulty hours."""
    now = datetime.now(UTC)
    names = [f"chaos last week {n}" for n in range(LAST_WEEKS_REQUESTS)]
    stream = traffic(start=now - timedelta(days=4.3))
    load.produce(_by_id(stream.records(4)), partition=0)
    then = {"pipeline": "weekly", "timestamp": now - timedelta(days=7)}
    load.produce({name: encoded(record(query=name, request_id=name, **then)) for name in names})
    return list(stream.records(0.3, "lost20"))


def _by_id(records):
    return {one["request_id"]: encoded(one) for one in records}


class _Cluster:
    def __init__(self, held, broker, postgres, object_store, folder, chance):
        self.folder, self.chance = folder, chance
        self.topic = broker.create_topic(PARTITIONS)
        self.slack = held.enter_context(SlackStandIn())
        self.replicas, self.seconds = [], defaultdict(list)
        self._broker, self._postgres, self._object_store = broker, postgres, object_store
        self._admin = held.enter_context(broker.admin())
        self._database, self._notices = postgres.new_database(), 0
        self.store = {
            "postgres_url": postgres.url(self._database),
            "lake_url": object_store.new_lake_url(),
        }
        # A user for each, so that Postgres can say which of them is writing.
        self._users = [f"{self._database}_{number}" for number in range(REPLICAS)]
        for user in self._users:
            postgres.rows(f"CREATE ROLE {user} LOGIN SUPERUSER")
        self.ws = held.enter_context(
            open_workspace(Settings(data_dir=folder / "onlooker", store=self.store))
        )
        self._aside = held.enter_context(ThreadPoolExecutor(1))
        held.callback(lambda: [one.kill() for one in self.replicas])

    def start_all(self):
        for number in range(REPLICAS):
            self.replicas.append(self._start(number))

    def kill(self):
        """In the middle of a write, and the survivors take over before it is replaced."""
        self._settle()
        number = self._writer()
        self.replicas[number].kill()
        self._time_until_work_goes_on("kill -9", REPLICAS - 1)
        self.replicas[number] = self._start(number)

    def kill_and_go_on(self):
        """In a write or at any moment, often during the rebalance that the last fault began."""
        time.sleep(self.chance.uniform(0, 1))
        number = self._writer() if self.chance.random() < 0.5 else self.chance.randrange(REPLICAS)
        self.replicas[number].kill()
        self.replicas[number] = self._start(number)

    def freeze(self):
        self._settle()
        process = self.replicas[self._writer()].process
        process.send_signal(signal.SIGSTOP)
        self._time_until_work_goes_on("freeze", REPLICAS - 1)
        process.send_signal(signal.SIGCONT)
        self._settle()

    def roll(self):
        self._settle()
        number = self.chance.randrange(REPLICAS)
        self.replicas[number].process.terminate()
        self._time_until_work_goes_on("clean stop", REPLICAS - 1)
        assert self.replicas[number].process.wait(_PATIENCE_SECONDS) == 0
        self.replicas[number].kill()
        self.replicas[number] = self._start(number)

    def restart_postgres(self):
        self._settle()
        self._writer()
        self._postgres.stop()
        try:
            time.sleep(_OUTAGE_SECONDS)
        finally:
            self._postgres.start()
        self._wait(lambda: self._positions() is not None, "Postgres")
        self._time_until_work_goes_on("Postgres back")

    def lose_lake(self):
        with self._object_store.stopped():
            time.sleep(_OUTAGE_SECONDS)
        self._time_until_work_goes_on("object store back")

    def give_notice(self):
        self._notices += 1
        title = f"Notice {self._notices}."

        def is_stored():
            with suppress(StoreUnavailable):
                # Only a read makes the store try to connect again.
                positions(self.ws.db)
                announce(self.ws, title, Message(title), pipeline=None, now=datetime.now(UTC))
                return True

        self._wait(is_stored, "Postgres")
        return title

    def finish(self):
        """Returns the events that have had time to be delivered."""

        def has(sql):
            return lambda: self.ws.db.value(sql)

        end = self._end_offsets()
        self._wait(lambda: self._positions() == end, "the backlog")
        self._wait(has("SELECT count(*) FROM review_batches WHERE pipeline = 'weekly'"), "a sample")
        self._wait(
            has("SELECT count(*) FROM alert_events WHERE kind = 'firing' AND pipeline = 'default'"),
            "an alert",
        )
        self._wait(lambda: self.has_said("weekly, "), "the sample's message")
        events, last = history(self.ws, limit=10_000), self.give_notice()
        self._wait(lambda: self.has_said(last), "the last notice")
        for replica in self.replicas:
            replica.process.terminate()
        assert [one.process.wait(_PATIENCE_SECONDS) for one in self.replicas] == [0] * REPLICAS
        move_to_lake(self.ws)
        return events

    def has_said(self, title):
        return sum(title in text.partition("\n")[0] for text in self.slack.texts())

    def _start(self, number):
        return Daemon(
            self.folder / f"replica-{number}",
            Fork(),
            store__postgres_url=self.store["postgres_url"].replace("ragmon", self._users[number]),
            store__lake_url=self.store["lake_url"],
            kafka__bootstrap_servers=self._broker.servers,
            kafka__topic=self.topic,
            kafka__group_id=self.topic,
            slack__webhook_url=self.slack.webhook_url,
            # Every leader then tries to draw the week.
            review__schedule="* * * * *",
        )

    def _writer(self):
        """Returns the moment that a replica is seen inside a write."""
        import psycopg

        sql = "SELECT usename FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
        deadline = time.monotonic() + _PATIENCE_SECONDS
        time.sleep(self.chance.uniform(0, 1))
        with psycopg.connect(self._postgres.url(), autocommit=True) as connection:
            while time.monotonic() < deadline:
                for (user,) in connection.execute(sql):
                    if user in self._users:
                        return self._users.index(user)
                time.sleep(self.chance.uniform(0, 0.01))
        raise AssertionError("No replica writes")

    def _is_group_of(self, members):
        try:
            group = self._admin.describe_groups([self.topic])[self.topic]
        except CoordinatorNotAvailableError:
            return False
        return (group["group_state"], len(group["members"])) == ("Stable", members)

    def _settle(self):
        self._wait(lambda: self._is_group_of(REPLICAS), "all replicas to join the group")

    def _time_until_work_goes_on(self, fault, members=REPLICAS):
        """Until every partition has stored a record sent since, and a new notice is delivered."""
        began, end = time.monotonic(), self._end_offsets()
        # It can wait for a frozen replica's lock.
        notice = self._aside.submit(self.give_notice)

        def has_passed(stored):
            return stored is not None and all(stored[one] > end[one] for one in end)

        waiting = {
            "partitions shared out": lambda: self._is_group_of(members),
            "new records stored": lambda: has_passed(self._positions()),
            "new alert delivered": lambda: notice.done() and self.has_said(notice.result()),
        }
        while waiting:
            assert time.monotonic() - began < _PATIENCE_SECONDS, f"{fault}: no {[*waiting]}"
            time.sleep(0.3)
            for work in [work for work, goes_on in waiting.items() if goes_on()]:
                self.seconds[fault, work].append(time.monotonic() - began)
                del waiting[work]

    def _end_offsets(self):
        asked = {TopicPartition(self.topic, n): OffsetSpec.LATEST for n in range(PARTITIONS)}
        return {p: found.offset for p, found in self._admin.list_partition_offsets(asked).items()}

    def _positions(self):
        try:
            stored = positions(self.ws.db)
        except StoreUnavailable:
            return None
        return defaultdict(int, {key: one.next_offset for key, one in stored.items()})

    def _wait(self, check, what):
        eventually(check, _PATIENCE_SECONDS, what)


def _count(cluster, load, due):
    db, sent = cluster.ws.db, set(load.acknowledged)
    requests = _ragmon_sql(cluster, f"SELECT {_NAME}, answer FROM requests")
    rejected = [_text(payload) for payload in db.column("SELECT payload FROM rejects")]
    stored = Counter([row["name"] for row in requests] + rejected)
    in_lake = Counter(_names_in_lake(cluster.store["lake_url"]) + rejected)
    whole = sum(row["answer"] == f"answer to {row['name']}" for row in requests)
    events = history(cluster.ws, limit=10_000)
    said = [cluster.has_said(event.message.title) for event in due]
    samples = db.column("SELECT drawn_from FROM review_batches WHERE pipeline = 'weekly'")
    logs = [path.read_text() for path in cluster.folder.glob("daemon-*.log")]
    findings = Findings(
        lost=len(sent - stored.keys()),
        doubled=stored.total() - len(sent & stored.keys()),
        lost_in_lake=len(sent - in_lake.keys()),
        doubled_in_lake=in_lake.total() - len(sent & in_lake.keys()),
        miscounted=abs(sum(one.requests for one in pipelines(db)) - len(requests)),
        incomplete_traces=load.traces - whole,
        gaps=db.value("SELECT count(*) FROM kafka_gaps"),
        incidents=db.value(
            "SELECT count(*) FROM incidents WHERE pipeline = 'default' AND severity = 'alert'"
        ),
        alerts_of_incident=sum(
            (event.pipeline, event.kind, event.severity) == ("default", "firing", "alert")
            for event in events
        ),
        undelivered=said.count(0),
        samples=len(samples),
        sample_drawn_from=samples[0],
        sample_announcements=sum(event.key.startswith("sample/weekly/") for event in events),
    )
    repeated, tracebacks = sum(times > 1 for times in said), "".join(logs).count("Traceback")
    return Outcome(findings, len(sent), len(due), repeated, tracebacks, dict(cluster.seconds))


def _text(payload):
    return payload.decode() if isinstance(payload, bytes) else payload


def _ragmon_sql(cluster, query):
    out, log = cluster.folder / "stored.parquet", cluster.folder / "sql.log"
    store = {f"store__{name}": value for name, value in cluster.store.items()}
    command = Fork(("sql", query, "-o", out)).start(
        environment(cluster.folder / "sql", **store), log
    )
    assert command.wait(_PATIENCE_SECONDS) == 0, log.read_text()
    return pq.read_table(out).to_pylist()


def _names_in_lake(url):
    """As a warehouse would read them, with none of ragmon's code."""
    from deltalake import DeltaTable, QueryBuilder

    rows = QueryBuilder().register("lake", DeltaTable(url)).execute(f"SELECT {_NAME} FROM lake")
    return pa.table(rows.read_all())["name"].to_pylist()
