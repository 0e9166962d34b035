"""What the running consumer knows, for metrics, `ragmon status` and the scheduler."""

import secrets
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from monitor.errors import StoreUnavailable
from monitor.store.state import kafka
from monitor.store.state.kafka import KafkaStatus as KafkaStatus
from monitor.workspace import Workspace

# Past these, a job runs on the traffic there is rather than not at all.
_WAIT_FOR_BACKLOG = timedelta(days=1)
_WAIT_FOR_BROKER = timedelta(hours=1)
_OUTDATED = timedelta(seconds=30)

_by_folder: dict[Path, KafkaStatus] = {}


def status(ws: Workspace) -> KafkaStatus | None:
    """This process's. None where no consumer runs, or it has not heard from Kafka yet."""
    return _by_folder.get(ws.settings.data_dir)


def set_status(ws: Workspace, latest: KafkaStatus | None) -> None:
    if latest:
        _by_folder[ws.settings.data_dir] = latest
    else:
        _by_folder.pop(ws.settings.data_dir, None)


def overall_status(ws: Workspace) -> KafkaStatus | None:
    """As `status`, over all replicas, from any process."""
    known = kafka.reports(ws.db, datetime.now(UTC) - _OUTDATED) if ws.db.is_shared else []
    if not (known := [*known, *filter(None, [status(ws)])]):
        return None
    return KafkaStatus(
        ". ".join(sorted({one.problem for one in known if one.problem})) or None,
        {topic: lag for one in known for topic, lag in one.lag.items()},
        max((one.stored_through for one in known if one.stored_through), default=None),
    )


class Reports:
    """Keeps a replica's status in the store, now and then, and when its problem changes."""

    def __init__(self, ws: Workspace) -> None:
        self._db, self._reader = ws.db, secrets.randbits(63)
        self._saved: object = None
        self._saved_at = datetime.fromtimestamp(0, UTC)

    def save(self, latest: KafkaStatus | None) -> None:
        now, news = datetime.now(UTC), latest and [latest.problem]
        if news != self._saved or abs(now - self._saved_at) > _OUTDATED / 3:
            with suppress(StoreUnavailable):
                kafka.save_report(self._db, self._reader, latest, now, now - _OUTDATED)
                self._saved, self._saved_at = news, now


def caught_up(ws: Workspace, due: datetime) -> bool:
    """Whether a job that needs all the traffic sent before `due` should go ahead."""
    try:
        latest = overall_status(ws)
    except StoreUnavailable:
        return False
    if latest and latest.stored_through and latest.stored_through >= due:
        return True
    patience = _WAIT_FOR_BACKLOG if latest and latest.lag else _WAIT_FOR_BROKER
    return datetime.now(UTC) - due > patience
