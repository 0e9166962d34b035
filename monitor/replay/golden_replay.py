"""Replays a golden set against the live retriever, and alerts on a regression."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from monitor.alerts.message import Message
from monitor.alerts.transitions import fire, resolve
from monitor.config.replay import ReplaySettings
from monitor.config.settings import Settings
from monitor.errors import InputError, StoreUnavailable
from monitor.evaluate.api import Gate, Result, evaluate
from monitor.evaluate.gate.baseline import parse_baseline
from monitor.evaluate.gate.checks import Outcome
from monitor.evaluate.gate.comparison import shared_cases
from monitor.evaluate.golden.cases import Case, GoldenSet
from monitor.evaluate.golden.reading import read_golden
from monitor.evaluate.output.as_json import figures, to_json
from monitor.evaluate.output.summary import describe_misses, summarise
from monitor.evaluate.runs.endpoint import Endpoint
from monitor.evaluate.runs.live import Progress
from monitor.evaluate.scoring.answers import with_grades
from monitor.judge.backlog import verdict_folder
from monitor.pipelines import choose_pipeline
from monitor.quality.intervals import with_interval
from monitor.quality.questions import question_key
from monitor.replay.reviewed import reviewed_cases
from monitor.sections import Section
from monitor.store.state import replays
from monitor.workspace import Workspace

# Without this, a first replay during an outage would pass, and become the baseline.
MOST_ERRORS = 0.05
_OWN_ERRORS = ("the endpoint", "no reply within")


@dataclass(frozen=True)
class Replayed:
    passed: bool
    sections: Sequence[Section]
    json: bytes


def replayed_pipelines(ws: Workspace) -> dict[str, ReplaySettings]:
    settings = ws.settings.golden
    found: dict[str, ReplaySettings] = dict(settings.pipelines)
    if settings.endpoint:
        try:
            found[settings.pipeline or choose_pipeline(ws, None)] = settings
        except InputError:
            raise InputError("There are several pipelines. Set golden.pipeline.") from None
    return found


def replay(ws: Workspace, pipeline: str | None, now: datetime, *, accept: bool = False) -> Replayed:
    """With `accept`, the result becomes the baseline however it compares with the last one."""
    pipeline, settings = _chosen(ws, pipeline)
    with ws.db.lease(lease_name(pipeline)):
        golden = _golden_set(ws, pipeline, settings)
        progress = partial(_give_up_if_stopping, ws)
        with verdict_folder(ws.settings) as folder:
            judge = ws.settings.judge.model_copy(update={"cache_dir": folder})
            result = with_grades(_ask(golden, settings, progress), judge, progress)
        saved = None if accept else replays.baseline(ws.db, pipeline)
        # A new judge starts a new series here. Only answers that have stopped coming are a fault.
        answers_stopped = judge.enabled and not result.grading
        outcome = _gate(golden, settings, saved, answers_stopped).check(result)
        data = to_json(result, outcome)
        found = figures(result, None)
        kept = {name: found[name] for name in ("metrics", "intervals", "counts")}
        kept["judge"] = result.grading.summary.series if result.grading else None
        record = replays.Replay(
            pipeline, now, outcome.passed, kept | {"failures": outcome.failures}
        )
        with ws.db.transaction():
            replays.record(ws.db, record, _as_baseline(data))
            _alert(ws, pipeline, result, outcome, now)
    return Replayed(outcome.passed, summarise(result, outcome), data)


def lease_name(pipeline: str) -> str:
    return f"replay {pipeline}"


def drop_from_baseline(ws: Workspace, pipeline: str, questions: Collection[str]) -> None:
    if saved := replays.baseline(ws.db, pipeline):
        replays.set_baseline(ws.db, pipeline, _as_baseline(saved, questions))


def _as_baseline(result: bytes, left_out: Collection[str] = ()) -> bytes:
    """Only what the gate compares: none of the retriever's answers, which no rule has redacted."""
    baseline = parse_baseline(result, "The last passing replay")
    keys = set(map(question_key, left_out))
    baseline.cases = [case for case in baseline.cases if question_key(case.question) not in keys]
    return baseline.model_dump_json().encode()


def check_replay(settings: Settings) -> str:
    """Reads each golden file and puts one question to each endpoint."""
    golden = settings.golden
    lines = []
    for one in [golden] * bool(golden.endpoint) + list(golden.pipelines.values()):
        cases = read_golden(one.file) if one.file else GoldenSet.of([Case("check", "test")])
        result = _ask(GoldenSet.of([cases[0]]), one, lambda done, total: None)
        for error in result.errors.values():
            raise InputError(f"Replay would fail: {error}. Check golden.endpoint and golden.body.")
        source = f"{len(cases):,} cases in {one.file}" if one.file else "the reviewed requests"
        lines.append(f"The retriever answers, and will be asked {source}.")
    return " ".join(lines)


def _give_up_if_stopping(ws: Workspace, done: int, total: int) -> None:
    if ws.stopping.is_set():
        raise StoreUnavailable("The daemon is stopping, so the replay was given up.")


def _ask(golden: GoldenSet, settings: ReplaySettings, progress: Progress) -> Result:
    headers = {name: value.get_secret_value() for name, value in settings.headers.items()}
    url = settings.endpoint.get_secret_value() if settings.endpoint else ""
    return evaluate(
        golden,
        Endpoint(url, headers=headers, body=settings.body),
        concurrency=settings.concurrency,
        timeout=settings.timeout_seconds,
        progress=progress,
    )


def _chosen(ws: Workspace, pipeline: str | None) -> tuple[str, ReplaySettings]:
    configured = replayed_pipelines(ws)
    if not configured:
        raise InputError("There is no retriever to replay against. Set golden.endpoint.")
    if pipeline is None and len(configured) == 1:
        [pipeline] = configured
    if pipeline not in configured:
        raise InputError(f"Name a pipeline that has an endpoint: {', '.join(configured)}.")
    return pipeline, configured[pipeline]


def _golden_set(ws: Workspace, pipeline: str, settings: ReplaySettings) -> GoldenSet:
    if settings.file:
        return read_golden(settings.file)
    if cases := reviewed_cases(ws, pipeline).cases:
        return GoldenSet.of(cases)
    raise InputError("There is nothing to replay. Review some requests, or set golden.file.")


def _gate(
    golden: GoldenSet, settings: ReplaySettings, saved: bytes | None, answers_stopped: bool
) -> Gate:
    """A golden set grows from week to week, so its unchanged cases are compared."""
    baseline = parse_baseline(saved, "The last passing replay") if saved else None
    if baseline:
        shared, _ = shared_cases(golden, baseline, allow_different=True)
        baseline = baseline if any(case.relevant for case in shared.values()) else None
    return Gate(
        floors=settings.floors,
        ceilings={"errors": int(MOST_ERRORS * len(golden)), **settings.ceilings},
        baseline=baseline,
        max_drop=settings.max_drop,
        allow_different_golden=True,
        ignore_baseline_answers=not answers_stopped,
    )


def _alert(ws: Workspace, pipeline: str, result: Result, outcome: Outcome, now: datetime) -> None:
    key = f"golden/{pipeline}"
    recall = (
        f"Recall@5 is {with_interval(result.metrics['recall@5'])} on {len(result.golden):,} cases."
    )
    if outcome.passed:
        resolve(ws, key, Message(f"The golden set passes again in {pipeline}", [recall]), now=now)
        return
    lines = [*outcome.failures, recall]
    if result.run.errors:
        # A retriever's own error text may repeat the question.
        ours = (one for one in result.run.errors.values() if one.startswith(_OWN_ERRORS))
        cause = next(ours, "see `ragmon golden replay`")
        lines.append(f"{len(result.run.errors):,} queries failed and count as misses: {cause}.")
    if outcome.comparison:
        missed = [one for one in outcome.comparison.regressions if not one.error]
        lines += [f"Case {one.id} missed {describe_misses(one)}." for one in missed[:3]]
    lines += [pattern.description for pattern in result.patterns]
    lines.append("If the change is intended, run: ragmon golden replay --accept")
    message = Message(f"The golden set fails in {pipeline}", lines)
    fire(ws, key, message, pipeline=pipeline, severity="alert", now=now)
