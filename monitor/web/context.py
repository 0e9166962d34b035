"""What a request handler can reach."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from starlette.requests import Request

from monitor.exporter.registry import Exporter
from monitor.ingest.group_commit import GroupCommit
from monitor.ingest.parsing import RecordParser
from monitor.ingest.posted import Post, Receipt, store_posts
from monitor.web.bodies import BodyBudget
from monitor.workspace import Workspace


@dataclass(frozen=True)
class Services:
    ws: Workspace
    exporter: Exporter
    logs: GroupCommit[Post, Receipt]
    bodies: BodyBudget = field(default_factory=BodyBudget)


@contextmanager
def open_services(ws: Workspace, exporter: Exporter) -> Iterator[Services]:
    with GroupCommit("logs", partial(store_posts, ws, RecordParser(ws.settings))) as logs:
        yield Services(ws, exporter, logs)


def services(request: Request) -> Services:
    found: Services = request.app.state.services
    return found
