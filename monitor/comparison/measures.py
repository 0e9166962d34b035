"""What is compared, and each request's value of it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from monitor.comparison.labels import Labels
from monitor.comparison.results import Source, Unit
from monitor.comparison.scope import Scope
from monitor.insights.answer_scores import LOCAL_SCORES, MOST_NAMES
from monitor.judge.weekly import grades_by_week
from monitor.quality.grades import Answer, scores
from monitor.quality.ranking import Floats
from monitor.review.settled import RECALL, metric_values
from monitor.store.state import answer_grades
from monitor.store.state.review_queue import SAMPLE
from monitor.store.traffic import answer_scores, comparing
from monitor.store.traffic.comparing import Shares, Tagged
from monitor.store.traffic.rollups import STAGES
from monitor.store.traffic.traffic_grades import local_scores
from monitor.workspace import Workspace

MOST_READ = 200_000
"""Shared equally among the values. Of one that has more, a random sample is read."""

Rows = NDArray[np.intp]

_QUANTILES = {"median": 0.5, "p95": 0.95}
_JUDGED = ("faithfulness", "relevance")
_ALWAYS_SHOWN = (RECALL, "empty_results", "thumbs_down")


@dataclass(frozen=True)
class Measure:
    name: str
    source: Source
    title: str
    unit: Unit
    better: Literal["higher", "lower"] | None
    rows: Rows
    """Into `Observed`."""
    values: Floats
    samples: Rows | None = None
    """Which sample each is from, where there are several."""
    quantile: float | None = None


@dataclass(frozen=True)
class Observed:
    """The requests that were read, by seq, and the measures of them."""

    seqs: NDArray[np.int64]
    values: Rows
    """Into the scope's values."""
    quarters: NDArray[np.int64]
    clusters: list[Rows]
    """By who asked, and by question."""
    measures: list[Measure]
    sampled: bool


def observe(ws: Workspace, scope: Scope, labels: Labels) -> Observed:
    tagged = scope.tagged
    judged = _judged(ws, tagged)
    local = local_scores(ws.db, tagged.pipeline, tagged.start, tagged.end)
    named = {each.request.seq for sample in labels.samples for each in sample}
    named.update(judged, local["seq"].to_pylist(), labels.unfinished)
    named.update(request.seq for request in labels.waiting)
    shares = _shares(ws, scope)
    table = comparing.observe(ws.db, tagged, shares, named)
    seqs = table["seq"].to_numpy()
    measures = [*_of_labels(labels, seqs), *_of_traffic(table)]
    for name in _JUDGED:
        known = {seq: own[name] for seq, own in judged.items() if name in own}
        title = f"{name.capitalize()} (weekly judge)"
        found = placed(seqs, list(known), list(known.values()))
        measures.append(Measure(name, "judge", title, "score", "higher", *found))
    for name in LOCAL_SCORES:
        title = f"{name.replace('_', ' ').capitalize()} (local model)"
        found = placed(seqs, local["seq"].to_numpy(), local[name].to_numpy())
        measures.append(Measure(name, "local", title, "score", "higher", *found))
    measures += _of_logged_scores(table["answer_scores"].combine_chunks())
    clusters = [table[name].combine_chunks().dictionary_encode() for name in ("asker", "question")]
    return Observed(
        seqs,
        table["value"].to_numpy(),
        table["quarter"].to_numpy(),
        [each.indices.to_numpy() for each in clusters],
        [measure for measure in measures if len(measure.rows) or measure.name in _ALWAYS_SHOWN],
        any(each.requests < 1 for each in shares.values()),
    )


def _shares(ws: Workspace, scope: Scope) -> dict[str, Shares]:
    most, tagged = MOST_READ / len(scope.values), scope.tagged
    scored = answer_scores.most_scored(ws.db, tagged.pipeline, tagged.start, tagged.end)
    return {
        row["value"]: Shares(
            most / row["requests"],
            most / max(1, row["rated"]),
            most / max(1, min(row["requests"], scored)),
        )
        for row in scope.values
    }


def placed(seqs: NDArray[np.int64], own: ArrayLike, values: ArrayLike = 0) -> tuple[Rows, Floats]:
    """The rows of those that are among `seqs` and have a value, and their values."""
    wanted = np.asarray(own, np.int64)
    rows, numbers = np.searchsorted(seqs, wanted), np.broadcast_to(values, wanted.shape)
    known = (np.append(seqs, -1)[rows] == wanted) & ~np.isnan(numbers)
    return rows[known], numbers[known].astype(float)


def _of_labels(labels: Labels, seqs: NDArray[np.int64]) -> Iterator[Measure]:
    reviewed = [each for sample in labels.samples for each in sample]
    own = [each.request.seq for each in reviewed]
    numbers = [n for n, sample in enumerate(labels.samples) for _ in sample]
    rows, samples = placed(seqs, own, numbers)
    answerable = placed(seqs, own, [not each.unanswerable for each in reviewed])[1] == 1
    recalls = placed(seqs, own, metric_values(reviewed, RECALL))[1]
    from_labels = rows[answerable], recalls[answerable], samples[answerable].astype(np.intp)
    yield Measure(RECALL, "labels", RECALL.capitalize(), "share", "higher", *from_labels)
    # Recall leaves these out, so it would not show a variant that lacks whole documents.
    from_labels = rows, 1.0 - answerable, samples.astype(np.intp)
    yield Measure("unanswerable", "labels", "Unanswerable", "share", "lower", *from_labels)


def _of_traffic(table: pa.Table) -> Iterator[Measure]:
    def known(column: str) -> tuple[Rows, Floats]:
        values = table[column].to_numpy()
        return (rows := np.flatnonzero(~np.isnan(values))), values[rows]

    yield Measure("empty_results", "traffic", "Empty results", "share", "lower", *known("empty"))
    yield Measure("thumbs_down", "traffic", "Thumbs-down", "share", "lower", *known("down"))
    for stage in STAGES:
        timed = known(stage)
        for word, share in _QUANTILES.items():
            name, title = f"{stage}_latency_{word}", f"{stage.capitalize()} latency, {word}"
            yield Measure(name, "traffic", title, "ms", "lower", *timed, quantile=share)


def _of_logged_scores(logged: pa.MapArray) -> Iterator[Measure]:
    """Nothing says whether a team's score is a merit or, like toxicity, a fault."""
    entries = logged.cast(pa.list_(logged.type.field(0).type))
    names, values = entries.flatten().flatten()
    rows = pc.list_parent_indices(entries).to_numpy()
    counts = pa.table(pc.value_counts(names).flatten(), ["name", "count"])
    common = counts.sort_by([("count", "descending"), ("name", "ascending")])["name"][:MOST_NAMES]
    for name in sorted(common.to_pylist()):
        own = pc.equal(names, name).to_numpy(zero_copy_only=False)
        yield Measure(name, "logged", name, "score", None, rows[own], values.to_numpy()[own])


def _judged(ws: Workspace, tagged: Tagged) -> Mapping[int, dict[str, float]]:
    """By seq, from the weekly samples. Those of two judges do not compare, so the newest counts."""
    weeks = grades_by_week(ws, answer_grades.stored_grades(ws.db, tagged.pipeline))
    zone = ws.settings.schedule.timezone
    graded = [
        each
        for week, own in sorted(weeks.items())
        if week.start(zone) < tagged.end
        for each in own
        if each.batch == SAMPLE and each.grade.outcome != "failed"
    ]
    return {
        each.seq: scores(Answer("", "", None), each.grade)
        for each in graded
        if each.series == graded[-1].series
    }
