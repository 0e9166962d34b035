"""Everything that `ragmon alerts` shows."""

from dataclasses import dataclass

from monitor.alerts.events import Alert, Event, firing, history
from monitor.pipelines import choose_pipeline
from monitor.store.state import outbox
from monitor.workspace import Workspace


@dataclass(frozen=True)
class Overview:
    firing: list[Alert]
    events: list[Event]
    channels: list[outbox.Backlog]
    base_url: str


def overview(ws: Workspace, pipeline: str | None, limit: int) -> Overview:
    alerts, events = firing(ws, pipeline), history(ws, pipeline, limit)
    if pipeline and not events:
        # A mistyped name must not read as "all is well".
        choose_pipeline(ws, pipeline)
    return Overview(alerts, events, outbox.backlog(ws.db), ws.settings.http.base_url)
