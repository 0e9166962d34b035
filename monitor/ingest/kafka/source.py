"""Keep reading from Kafka, whatever fails, until the daemon stops."""

import logging
import threading
from contextlib import ExitStack
from functools import partial

from kafka.errors import KafkaError

from monitor.errors import RagmonError, StoreUnavailable
from monitor.ingest.kafka.clients import explain
from monitor.ingest.kafka.member import GroupMember
from monitor.ingest.kafka.reader import open_reader
from monitor.ingest.kafka.status import KafkaStatus, Reports, set_status, status
from monitor.workspace import Workspace

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 5


def consume(ws: Workspace, stop: threading.Event) -> None:
    with ExitStack() as held:
        held.callback(set_status, ws, None)
        member, reports = None, None
        if ws.db.is_shared:
            reports = Reports(ws)
            held.callback(reports.save, None)
            member = held.enter_context(GroupMember(ws))
        report = partial(_report, ws, reports)
        pause = _FIRST_PAUSE_SECONDS
        while not stop.is_set():
            try:
                with open_reader(ws, member) as reader:
                    reader.run(stop.is_set, report)
                pause = _FIRST_PAUSE_SECONDS
            except Exception as error:
                is_bug = not isinstance(error, RagmonError | KafkaError)
                report(KafkaStatus(_problem(ws, error)), error if is_bug else None)
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            stop.wait(pause)


def _problem(ws: Workspace, error: Exception) -> str:
    if isinstance(error, StoreUnavailable):
        return f"Reading from Kafka is paused. {error}"
    if isinstance(error, RagmonError | KafkaError):
        return explain(error, ws.settings.kafka)
    return f"Reading from Kafka failed: {type(error).__name__}"


def _report(
    ws: Workspace, reports: Reports | None, latest: KafkaStatus, bug: Exception | None = None
) -> None:
    """Logs a state once, however long it lasts."""
    previous = status(ws)
    if not previous or previous.problem != latest.problem:
        if latest.problem:
            log.error("%s. Retrying", latest.problem.rstrip("."), exc_info=bug)
        else:
            log.info("Reading from Kafka", extra={"topics": ",".join(ws.settings.kafka.topics)})
    set_status(ws, latest)
    if reports:
        reports.save(latest)
