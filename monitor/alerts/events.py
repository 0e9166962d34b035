"""The alerts that are firing, and the history of what was said."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

from monitor.alerts.message import Message, Severity
from monitor.store.state import alerts
from monitor.text import printable
from monitor.workspace import Workspace

Kind = Literal["firing", "resolved", "announcement"]


@dataclass(frozen=True)
class Alert:
    key: str
    pipeline: str | None
    severity: Severity
    since: datetime
    message: Message

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Self:
        text = json.loads(row["message"])
        message = Message(text["title"], text["lines"], [tuple(link) for link in text["links"]])
        fields: dict[str, Any] = row | {"message": message}
        return cls(**fields)

    def as_row(self) -> dict[str, Any]:
        # Cleaned once here, so that no channel or terminal meets a character it cannot carry.
        text = {
            "title": printable(self.message.title),
            "lines": [printable(line) for line in self.message.lines],
            "links": [[printable(part) for part in link] for link in self.message.links],
        }
        return vars(self) | {"message": json.dumps(text)}

    def as_json(self, base_url: str) -> dict[str, Any]:
        links = self.message.absolute_links(base_url)
        return {
            "key": self.key,
            "pipeline": self.pipeline,
            "severity": self.severity,
            "since": self.since.isoformat(),
            "title": self.message.title,
            "lines": list(self.message.lines),
            "links": [{"label": label, "url": url} for label, url in links],
        }


@dataclass(frozen=True)
class Event(Alert):
    """An alert that opened, rose or closed, or an announcement."""

    id: int
    kind: Kind
    at: datetime
    escalated: bool = False

    @property
    def headline(self) -> str:
        return f"Resolved: {self.message.title}" if self.kind == "resolved" else self.message.title

    def as_json(self, base_url: str) -> dict[str, Any]:
        event = {"id": self.id, "kind": self.kind, "at": self.at.isoformat()}
        return event | super().as_json(base_url)


def firing(ws: Workspace, pipeline: str | None = None) -> list[Alert]:
    """Newest first."""
    return [Alert.from_row(row) for row in alerts.firing(ws.db, pipeline)]


def history(ws: Workspace, pipeline: str | None = None, limit: int = 50) -> list[Event]:
    """Newest first."""
    return [Event.from_row(row) for row in alerts.history(ws.db, pipeline, limit)]


def events_since(ws: Workspace, start: datetime) -> list[Event]:
    """Oldest first."""
    return [Event.from_row(row) for row in alerts.since(ws.db, start)]
