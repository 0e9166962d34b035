"""Simulated senders that go on through any fault, and remember what was acknowledged."""

import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

import httpx

from tests.support import spans
from tests.support.daemon import eventually
from tests.support.workspace import encoded, record

PARTITIONS = 6
_TURN_SECONDS = 0.8
_MOST_TURNS = 20_000
# A batch of this size is uploaded before the write lock is taken.
_LARGE, _LARGE_EVERY = 3600, 40
_JSON = {"content-type": "application/json"}


class Load:
    """Sends while inside `with`. `urls()` gives the replicas, some of which may be dead."""

    def __init__(self, producer, topic, urls, burst):
        self.acknowledged = []
        """Each record's question, or its id where questions repeat."""
        self.traces = 0
        self._producer, self._topic, self._urls, self._burst = producer, topic, urls, burst
        self._numbers, self._chance = itertools.count(), random.Random(0)
        self._done = threading.Event()

    def __enter__(self):
        self._held = ExitStack()
        client = httpx.Client(timeout=5, trust_env=False, verify=False)
        self._http = self._held.enter_context(client)
        pool = self._held.enter_context(ThreadPoolExecutor(3))
        senders = (self._to_kafka, self._to_http, self._to_otlp)
        self._sending = [pool.submit(self._repeat, send) for send in senders]
        return self

    def __exit__(self, *_):
        self._done.set()
        with self._held:
            for sender in self._sending:
                sender.result()

    def produce(self, named, partition=None):
        """`named` has payloads by their names. They are spread over the partitions by default."""
        receipts = [
            self._producer.send(
                self._topic, payload, partition=n % PARTITIONS if partition is None else partition
            )
            for n, payload in enumerate(named.values())
        ]
        for receipt in receipts:
            receipt.get(timeout=300)
        self.acknowledged += list(named)

    def _repeat(self, send):
        for turn in range(1, _MOST_TURNS):
            if self._done.wait(_TURN_SECONDS):
                return
            send(turn)

    def _names(self, count):
        return [f"chaos {next(self._numbers)}" for _ in range(count)]

    def _to_kafka(self, turn):
        """Each kind is told from its duplicates in another way. A name alone is a reject."""
        names = self._names(self._burst if turn % _LARGE_EVERY else _LARGE)
        kinds = itertools.cycle([(), ("request_id",), ("request_id", "timestamp")])
        named = {name: encoded(_record(name, next(kinds))) for name in names}
        if turn % 10 == 0:
            named[names[0]] = names[0].encode()
        self.produce(named)

    def _to_http(self, turn):
        names = self._names(self._burst // 3)
        fields = ("request_id", "timestamp")[: 1 + turn % 2]
        self._post("/v1/logs", encoded([_record(name, fields) for name in names]), turn)
        self.acknowledged += names

    def _to_otlp(self, turn):
        """Each of a trace's spans goes to another replica, in any order."""
        if turn % 2:
            return
        (name,) = self._names(1)
        now = (datetime.now(UTC) - spans.START).total_seconds() * 1000
        trace = [
            spans.span(1, None, (now - 9, now), trace=turn),
            spans.span(2, 1, (now - 9, now - 5), spans.retriever(name), turn),
            spans.span(3, 1, (now - 4, now), spans.llm(f"answer to {name}"), turn),
        ]
        for first, one in enumerate(self._chance.sample(trace, len(trace))):
            self._post("/v1/traces", spans.as_json([one], {"service.name": "traced"}), first)
        self.acknowledged.append(name)
        self.traces += 1

    def _post(self, path, body, first):
        """As through a load balancer: what fails is sent again, to the next replica."""
        attempts = itertools.count(first)

        def is_taken():
            urls = self._urls()
            with suppress(httpx.TransportError):
                url = urls[next(attempts) % len(urls)] + path
                reply = self._http.post(url, content=body, headers=_JSON)
                assert reply.status_code in (200, 503), reply.text
                return reply.is_success

        eventually(is_taken, seconds=300, what=f"a replica to take a post to {path}")


def _record(name, fields):
    identity = {"request_id": name, "timestamp": datetime.now(UTC)}
    return record(query=name, pipeline="load", **{field: identity[field] for field in fields})
