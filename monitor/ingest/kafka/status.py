"""What the running consumer knows, for metrics, `ragmon status` and the scheduler."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from monitor.workspace import Workspace

# Past these, a job runs on the traffic there is rather than not at all.
_WAIT_FOR_BACKLOG = timedelta(days=1)
_WAIT_FOR_BROKER = timedelta(hours=1)


@dataclass(frozen=True)
class KafkaStatus:
    # Why not every partition can be read, or None.
    problem: str | None
    # By topic. One whose lag is not known is left out.
    lag: dict[str, int] = field(default_factory=dict)
    # Everything that was in Kafka at this time is stored.
    stored_through: datetime | None = None


_by_folder: dict[Path, KafkaStatus] = {}


def status(ws: Workspace) -> KafkaStatus | None:
    """None where no consumer runs, or it has not heard from Kafka yet."""
    return _by_folder.get(ws.settings.data_dir)


def set_status(ws: Workspace, latest: KafkaStatus | None) -> None:
    if latest:
        _by_folder[ws.settings.data_dir] = latest
    else:
        _by_folder.pop(ws.settings.data_dir, None)


def caught_up(ws: Workspace, due: datetime) -> bool:
    """Whether a job that needs all the traffic sent before `due` should go ahead."""
    latest = status(ws)
    if latest and latest.stored_through and latest.stored_through >= due:
        return True
    patience = _WAIT_FOR_BACKLOG if latest and latest.lag else _WAIT_FOR_BROKER
    return datetime.now(UTC) - due > patience
