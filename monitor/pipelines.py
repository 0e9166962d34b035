"""The pipelines that have traffic, and what their scores mean."""

from datetime import UTC, datetime

from monitor.errors import InputError
from monitor.quality.score_kinds import ScoreEvidence, ScoreReading, read_scores
from monitor.records import DEFAULT_PIPELINE
from monitor.store.traffic import rollups
from monitor.workspace import Workspace


def pipeline_names(ws: Workspace) -> list[str]:
    return [pipeline.name for pipeline in rollups.pipelines(ws.db)]


def choose_pipeline(ws: Workspace, name: str | None) -> str:
    """The pipeline that `--pipeline` means. It may be left out where there is only one."""
    names = pipeline_names(ws)
    if not names:
        return name or DEFAULT_PIPELINE
    if name in names or (name is None and len(names) == 1):
        return name or names[0]
    problem = "There are several pipelines" if name is None else f"There is no pipeline {name!r}"
    shown = ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
    raise InputError(
        f"{problem}.",
        in_terminal=f"Give --pipeline with one of: {shown}.",
        in_browser="Choose one from the menu at the top.",
    )


def readings(
    ws: Workspace, now: datetime | None = None, pipeline: str | None = None
) -> dict[tuple[str, str | None], ScoreReading]:
    """By pipeline and embedding model, the most recently used last."""
    evidence = rollups.score_evidence(ws.db, now or datetime.now(UTC), pipeline)
    return {series: _read(ws, series[0], seen) for series, seen in evidence.items()}


def reading_for(ws: Workspace, pipeline: str, model: str | None) -> ScoreReading:
    found = readings(ws, pipeline=pipeline).get((pipeline, model))
    return found or _read(ws, pipeline, ScoreEvidence())


def _read(ws: Workspace, pipeline: str, evidence: ScoreEvidence) -> ScoreReading:
    declared = ws.settings.scores
    return read_scores(evidence, declared.pipelines.get(pipeline, declared.kind))
