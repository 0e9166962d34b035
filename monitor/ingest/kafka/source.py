"""Keep reading from Kafka, whatever fails, until the daemon stops."""

import logging
import threading
from functools import partial

from kafka.errors import KafkaError

from monitor.errors import RagmonError, StoreUnavailable
from monitor.ingest.kafka.clients import explain
from monitor.ingest.kafka.reader import open_reader
from monitor.ingest.kafka.status import KafkaStatus, set_status, status
from monitor.workspace import Workspace

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5


def consume(ws: Workspace, stop: threading.Event) -> None:
    pause = _FIRST_PAUSE_SECONDS
    while not stop.is_set():
        try:
            with open_reader(ws) as reader:
                reader.run(stop.is_set, partial(_report, ws))
            pause = _FIRST_PAUSE_SECONDS
        except Exception as error:
            _report_failure(ws, error)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
        stop.wait(pause)
    set_status(ws, None)


def _report_failure(ws: Workspace, error: Exception) -> None:
    if isinstance(error, StoreUnavailable):
        _report(ws, KafkaStatus(f"Reading from Kafka is paused. {error}"))
    elif isinstance(error, RagmonError):
        _report(ws, KafkaStatus(str(error)))
    elif isinstance(error, KafkaError):
        _report(ws, KafkaStatus(explain(error, ws.settings.kafka)))
    else:
        _report(ws, KafkaStatus(f"Reading from Kafka failed: {type(error).__name__}"), error)


def _report(ws: Workspace, latest: KafkaStatus, bug: Exception | None = None) -> None:
    """Logs a state once, however long it lasts."""
    previous = status(ws)
    if not previous or previous.problem != latest.problem:
        if latest.problem:
            log.error("%s. Retrying", latest.problem.rstrip("."), exc_info=bug)
        else:
            log.info("Reading from Kafka", extra={"topics": ",".join(ws.settings.kafka.topics)})
    set_status(ws, latest)
