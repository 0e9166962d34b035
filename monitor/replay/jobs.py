"""Scheduled work: the known-answers watch, and a replay for each retriever endpoint."""

from datetime import datetime
from functools import partial

from monitor.config.settings import Settings
from monitor.replay.golden_replay import replay
from monitor.replay.known_answers import watch_known_answers
from monitor.scheduling import Job
from monitor.workspace import Workspace


def jobs(settings: Settings) -> list[Job]:
    golden = settings.golden
    found = [Job("known_answers", lambda ws, now: watch_known_answers(ws), every_seconds=20)]
    if golden.endpoint:
        found.append(Job("golden_replay", partial(_replay, golden.pipeline), golden.schedule))
    for pipeline, one in golden.pipelines.items():
        found.append(Job(f"golden_replay/{pipeline}", partial(_replay, pipeline), one.schedule))
    return found


def _replay(pipeline: str | None, ws: Workspace, now: datetime) -> None:
    replay(ws, pipeline, now)
