"""Where the replays and the known answers stand."""

from dataclasses import dataclass
from datetime import datetime

from monitor.replay.known_answers import known_answer_figures, watch_known_answers
from monitor.store.state import replays
from monitor.store.state.known_answers import KnownAnswers
from monitor.store.state.replays import Replay
from monitor.workspace import Workspace


@dataclass(frozen=True)
class GoldenStatus:
    known_answers: list[KnownAnswers]
    replays: list[Replay]


def golden_status(ws: Workspace, now: datetime) -> GoldenStatus:
    watch_known_answers(ws)
    return GoldenStatus(known_answer_figures(ws, now), replays.newest(ws.db, each=10))
