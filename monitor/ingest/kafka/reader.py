"""Read the topics for as long as their topology, and this daemon's share of it, stay the same."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition
from kafka.errors import LogTruncationError, OffsetOutOfRangeError

from monitor.errors import StoreUnavailable
from monitor.ingest.kafka import resume, topics
from monitor.ingest.kafka.clients import open_client
from monitor.ingest.kafka.fetch import CONSUMER_OPTIONS, Fetched, fetch
from monitor.ingest.kafka.group import Group, reading_alone
from monitor.ingest.kafka.internals import seek
from monitor.ingest.kafka.parse import Parsed, parse
from monitor.ingest.kafka.progress import Progress
from monitor.ingest.kafka.status import status
from monitor.ingest.kafka.unpacking import take_over_unpacking
from monitor.ingest.parsing import RecordParser
from monitor.ingest.schemas.framing import Unframer
from monitor.ingest.schemas.registry import SchemasUnavailable
from monitor.store.state import kafka
from monitor.store.state.kafka import KafkaStatus, OffsetGap, PartitionOffset, PositionMoved
from monitor.workspace import Workspace

_SURVEY_SECONDS = 2


@contextmanager
def open_reader(ws: Workspace, member: Group | None) -> Iterator["Reader"]:
    settings = ws.settings.kafka
    with ExitStack() as stack:
        admin = stack.enter_context(open_client(KafkaAdminClient, settings))
        consumer = stack.enter_context(open_client(KafkaConsumer, settings, **CONSUMER_OPTIONS))
        group = member or stack.enter_context(reading_alone(settings))
        # Left first, so that the last write has ended before anyone reads the positions again.
        writer = stack.enter_context(ThreadPoolExecutor(1, "kafka-write"))
        yield Reader(ws, admin, consumer, group, writer)


class Reader:
    """Fetches and parses one batch while the one before it is written.

    After a failure of Kafka or the store, a new reader starts from the stored positions.
    """

    def __init__(
        self,
        ws: Workspace,
        admin: Any,
        consumer: Any,
        group: Group,
        writer: ThreadPoolExecutor,
    ) -> None:
        self._ws, self._admin, self._consumer = ws, admin, consumer
        self._group, self._writer = group, writer
        self._skipped = take_over_unpacking(consumer)
        self._writing: Future[None] | None = None
        self._optional_topic = ws.settings.kafka.optional_topic
        # Once a topic has been read, its loss is a fault.
        if any(topic == self._optional_topic for topic, _ in kafka.positions(ws.db)):
            self._optional_topic = None
        self._topology = self._describe()
        self._share = group.share(self._topology)
        self._progress = Progress(ws.db, admin, self._topology)
        self._parser = RecordParser(ws.settings)
        self._unframer = Unframer(ws.settings)
        self._stored: dict[TopicPartition, PartitionOffset] = {}
        # What stopped the last reader stands until this one has got past those records.
        self._earlier_problem: str | None = None

    def run(self, stopping: Callable[[], bool], report: Callable[[KafkaStatus], None]) -> None:
        """Returns when stopped, or when a new reader has to work out where to go on."""

        def is_over() -> bool:
            return stopping() or self._group.share(self._topology) != self._share

        with suppress(PositionMoved):
            if self._seek():
                self._read(is_over, report)

    def _read(self, stopping: Callable[[], bool], report: Callable[[KafkaStatus], None]) -> None:
        next_survey = 0.0
        while not stopping():
            try:
                fetched = fetch(self._consumer)
                survey_due = time.monotonic() >= next_survey
                # Asked after the fetch: records count only if the topic is still the same one.
                if (fetched or self._skipped or survey_due) and self._topology_changed():
                    break
                if fetched or self._skipped:
                    if (parsed := self._parse(fetched, stopping, report)) is None:
                        break
                    self._write_behind(fetched, parsed)
                if survey_due:
                    report(self._survey())
                    next_survey = time.monotonic() + _SURVEY_SECONDS
            except OffsetOutOfRangeError:
                break
            except LogTruncationError as error:
                self._rewind(error.divergent_offsets)
                break
        self._finish_writing()
        self._group.publish_last(self._stored.values())

    def _seek(self) -> bool:
        stored = kafka.positions(self._ws.db)
        if problem := self._ws.db.problem:
            raise StoreUnavailable(problem)
        first = topics.first_offsets(self._admin, self._topology)
        end = topics.end_offsets(self._admin, self._topology)
        if self._topology_changed():
            return False
        held = [(self._position(p, first[p]), end[p]) for p in sorted(self._share)]
        self._consumer.assign(list(self._share))
        for start in resume.resume(self._ws, stored, held, datetime.now(UTC)):
            partition = TopicPartition(start.topic, start.partition)
            self._stored[partition] = start
            seek(self._consumer, partition, start.next_offset, start.leader_epoch)
            if start.next_offset < end[partition] and (earlier := status(self._ws)):
                self._earlier_problem = earlier.problem
        return True

    def _topology_changed(self) -> bool:
        return self._describe() != self._topology

    def _describe(self) -> topics.Topology:
        return topics.describe(self._admin, self._ws.settings.kafka.topics, self._optional_topic)

    def _position(self, partition: TopicPartition, offset: int, epoch: int = -1) -> PartitionOffset:
        topic_id = self._topology.topic_ids[partition.topic]
        return PartitionOffset(partition.topic, partition.partition, topic_id, offset, epoch)

    def _parse(
        self, fetched: Fetched, stopping: Callable[[], bool], report: Callable[[KafkaStatus], None]
    ) -> Parsed | None:
        """Waits for the schema registry. None if it is stopped first.

        A new reader would look healthy until it met these records, and so end the alert each time.
        """
        topic_ids, next_try = self._topology.topic_ids, 0.0
        while not stopping():
            if time.monotonic() < next_try:
                time.sleep(0.1)
                continue
            try:
                return parse(self._ws, self._parser, self._unframer, fetched, topic_ids)
            except SchemasUnavailable as error:
                self._finish_writing()
                report(self._progress.status(f"Reading from Kafka is paused. {error}"))
                next_try = time.monotonic() + _SURVEY_SECONDS
        return None

    def _write_behind(self, fetched: Fetched, parsed: Parsed) -> None:
        moved = {
            p: self._position(p, records[-1].offset + 1, records[-1].leader_epoch)
            for p, records in fetched.items()
        }
        gaps = self._pass_skipped(moved)
        self._finish_writing()
        self._writing = self._writer.submit(self._write, parsed, moved, gaps)
        if self._ws.db.is_shared:
            # Parsing meanwhile would keep the interpreter from the lock that every replica needs.
            self._finish_writing()

    def _pass_skipped(self, moved: dict[TopicPartition, PartitionOffset]) -> list[OffsetGap]:
        """Moves the positions past the unreadable batches."""
        now, gaps = datetime.now(UTC), []
        for partition, fault, start, end in self._skipped:
            gaps.append(
                OffsetGap(now, partition.topic, partition.partition, fault, start, end, end - start)
            )
            if partition not in moved or moved[partition].next_offset < end:
                moved[partition] = self._position(partition, end)
        self._skipped.clear()
        return gaps

    def _write(
        self, parsed: Parsed, moved: dict[TopicPartition, PartitionOffset], gaps: list[OffsetGap]
    ) -> None:
        with parsed.storing(self._ws.db):
            resume.move(self._ws, self._stored, list(moved.values()), gaps, datetime.now(UTC))
        self._stored |= moved
        self._earlier_problem = None

    def _finish_writing(self) -> None:
        if self._writing:
            self._writing.result()

    def _survey(self) -> KafkaStatus:
        self._finish_writing()
        # Markers and aborted records move the consumer on without giving it anything to store.
        passed = {
            partition: self._position(partition, offset)
            for partition, stored in self._stored.items()
            if (offset := self._consumer.position(partition, timeout_ms=0) or 0)
            > stored.next_offset
        }
        if passed:
            self._write(Parsed(), passed, [])
        self._group.publish(self._stored.values())
        problems = filter(None, [*self._topology.problems, self._group.problem])
        return self._progress.status(". ".join(problems) or self._earlier_problem)

    def _rewind(self, divergent: dict[TopicPartition, Any]) -> None:
        """A new leader lacks records that were read, and gives their offsets to other records."""
        self._finish_writing()
        if self._topology_changed():
            return
        now, first = datetime.now(UTC), topics.first_offsets(self._admin, self._topology)
        starts, gaps = [], []
        for partition, fork in divergent.items():
            expected = self._stored[partition].next_offset
            offset = min(expected, fork.offset if fork else first[partition])
            starts.append(self._position(partition, offset))
            gaps.append(
                OffsetGap(
                    now, partition.topic, partition.partition, "rewound", expected, offset, None
                )
            )
        resume.move(self._ws, self._stored, starts, gaps, now)
