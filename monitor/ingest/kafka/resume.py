"""Decide where to read each partition from, and report what can no longer be read."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from monitor.alerts.message import Message
from monitor.alerts.transitions import announce
from monitor.ingest.kafka.compression import MAX_BATCH_BYTES
from monitor.limits import MIB
from monitor.store.state import kafka
from monitor.store.state.kafka import OffsetGap, PartitionOffset, Positions
from monitor.workspace import Workspace

log = logging.getLogger(__name__)


def resume(
    ws: Workspace, stored: Positions, held: Sequence[tuple[PartitionOffset, int]], now: datetime
) -> list[PartitionOffset]:
    """`held` has the first position and the end offset of each partition on the broker.

    `stored` must be read before those, or another replica's progress would look like a lost end.
    """
    starts, gaps = [], []
    for first, end in held:
        position = stored.get((first.topic, first.partition))
        gap = find_gap(position, first, end, now) if position else None
        if gap:
            gaps.append(gap)
        starts.append(replace(position, topic_id=first.topic_id) if position and not gap else first)
    moved = [one for one in starts if one != stored.get((one.topic, one.partition))]
    if moved or gaps:
        move(ws, stored, moved, gaps, now)
    return starts


def find_gap(
    stored: PartitionOffset, first: PartitionOffset, end: int, now: datetime
) -> OffsetGap | None:
    expected, resumed = stored.next_offset, first.next_offset
    if stored.topic_id and first.topic_id and stored.topic_id != first.topic_id:
        return OffsetGap(now, first.topic, first.partition, "recreated", expected, resumed, None)
    if expected < resumed:
        lost = resumed - expected
        return OffsetGap(now, first.topic, first.partition, "truncated", expected, resumed, lost)
    if expected > end:
        # Where the log was cut is not known. Records that are read again are stored once.
        return OffsetGap(now, first.topic, first.partition, "rewound", expected, resumed, None)
    return None


def move(
    ws: Workspace,
    since: Positions,
    starts: Sequence[PartitionOffset],
    gaps: Sequence[OffsetGap],
    now: datetime,
) -> None:
    """Store the new positions together with the gaps that explain them."""
    alike = defaultdict(list)
    for gap in gaps:
        alike[gap.topic, gap.reason].append(gap)
    with ws.db.transaction():
        kafka.move_positions(ws.db, since, starts)
        for (topic, reason), found in alike.items():
            kafka.add_gaps(ws.db, found)
            message = _message(found)
            log.warning("Gap: %s", message.title)
            # A reader that retention keeps overtaking would otherwise say so every few seconds.
            announce(ws, f"kafka/{topic}/{reason}/{now:%FT%H}", message, pipeline=None, now=now)


def _message(gaps: Sequence[OffsetGap]) -> Message:
    topic = gaps[0].topic
    lost = sum(gap.lost or 0 for gap in gaps)
    match gaps[0].reason:
        case "truncated":
            title = f"Kafka deleted {lost:,} records of {topic} before they were read"
            advice = "Keep the topic's retention longer than the daemon can be down or behind."
        case "recreated":
            title = f"The Kafka topic {topic} was recreated"
            advice = "The new topic is read from its start. Unread records of the old one are lost."
        case "rewound":
            title = f"Kafka has lost the end of {topic}"
            advice = "Stored records are kept. Look for a restored broker or an unclean election."
        case "damaged":
            title = f"{lost:,} records of {topic} are damaged and were passed over"
            advice = "Their batch fails its checksum. Check the broker's disk."
        case "oversized":
            title = f"{lost:,} records of {topic} came in too large a batch and were passed over"
            advice = f"Keep a producer's batch under {MAX_BATCH_BYTES // MIB} MiB, uncompressed."
    places = [
        f"Partition {gap.partition}: expected offset {gap.expected_offset:,}, "
        f"went on from {gap.resumed_offset:,}."
        for gap in gaps
    ]
    return Message(title, [advice, *places])
