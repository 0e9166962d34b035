"""Gather records from a consumer into batches that are large, bounded and soon ready."""

import time
from collections import defaultdict
from operator import attrgetter
from typing import Any

from kafka import TopicPartition

from monitor.ingest.kafka.unpacking import Record
from monitor.store import BATCH_ROWS

Fetched = dict[TopicPartition, list[Record]]

_MOST_BYTES = 24 * 2**20
# Small records may go past that to fill a row group, which is far cheaper to write than a part.
_SPARE_BYTES_A_RECORD = 768
# A lone record waits this long at the broker, and as long again here, for others to join it.
_LINGER_MS = 200
# While the broker holds enough to fill the batch, it is worth a longer wait.
_BACKLOG_SECONDS = 1
# Each poll is a step whose size in bytes is known only afterwards.
_BYTES_A_POLL = 4 * 2**20
_RECORDS_IN_FIRST_POLL = 16
_MOST_RECORDS_A_POLL = 2000

CONSUMER_OPTIONS = {
    "enable_auto_commit": False,
    # A position that the broker no longer has must raise, so that the gap is reported.
    "auto_offset_reset": "none",
    "isolation_level": "read_committed",
    "fetch_min_bytes": 2**20,
    "fetch_max_wait_ms": _LINGER_MS,
    "fetch_max_bytes": 16 * 2**20,
    "max_partition_fetch_bytes": 8 * 2**20,
    "metrics_enabled": False,
}


def fetch(consumer: Any) -> Fetched:
    """The next batch, which is empty if nothing comes for a moment."""
    fetched: Fetched = defaultdict(list)
    count = size = 0
    step = _RECORDS_IN_FIRST_POLL
    began, patience = time.monotonic(), _LINGER_MS / 1000
    while count < BATCH_ROWS and size < _MOST_BYTES + count * _SPARE_BYTES_A_RECORD:
        # Past that time, a poll still returns what has already arrived.
        polled = consumer.poll(max(0, (began + patience - time.monotonic()) * 1000), step)
        if not polled:
            if patience == _BACKLOG_SECONDS or count + _backlog(consumer, fetched) < BATCH_ROWS:
                break
            patience = _BACKLOG_SECONDS
            continue
        polled_count = polled_size = 0
        for partition, records in polled.items():
            fetched[partition] += records
            polled_count += len(records)
            polled_size += sum(map(len, filter(None, map(attrgetter("value"), records))))
        count, size = count + polled_count, size + polled_size
        fitting = 1 + _BYTES_A_POLL * polled_count // (polled_size + 1)
        step = min(fitting, _MOST_RECORDS_A_POLL, BATCH_ROWS - count)
    return fetched


def _backlog(consumer: Any, fetched: Fetched) -> int:
    return sum(
        max((consumer.highwater(partition) or 0) - records[-1].offset - 1, 0)
        for partition, records in fetched.items()
    )
