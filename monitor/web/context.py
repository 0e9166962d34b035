"""What a request handler can reach."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import TYPE_CHECKING

from starlette.requests import Request

from monitor.exporter.registry import Exporter
from monitor.ingest.group_commit import GroupCommit
from monitor.ingest.parsing import RecordParser
from monitor.ingest.posted import Post, Receipt, store_posts
from monitor.web.api.bodies import BodyBudget
from monitor.workspace import Workspace

if TYPE_CHECKING:
    from monitor.ingest.otlp.reading import Received


@dataclass(frozen=True)
class Services:
    ws: Workspace
    exporter: Exporter
    logs: GroupCommit[Post, Receipt]
    traces: GroupCommit["Received", list[str]]
    bodies: BodyBudget = field(default_factory=BodyBudget)


@contextmanager
def open_services(ws: Workspace, exporter: Exporter) -> Iterator[Services]:
    store_logs = partial(store_posts, ws, RecordParser(ws.settings))
    with (
        GroupCommit("logs", store_logs, lambda post: post.nbytes) as logs,
        GroupCommit("traces", partial(_store_exports, ws), lambda part: part.weight) as traces,
    ):
        yield Services(ws, exporter, logs, traces)


def _store_exports(ws: Workspace, exports: Sequence["Received"]) -> list[list[str]]:
    # Imported here so that a daemon that is sent no spans never loads protobuf.
    from monitor.ingest.otlp.storing import store_spans

    return store_spans(ws, exports, datetime.now(UTC))


def services(request: Request) -> Services:
    found: Services = request.app.state.services
    return found
