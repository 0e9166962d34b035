"""Mean answer scores over time: a team's own and the local models', for charts and metrics."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from monitor.store.traffic import answer_scores
from monitor.store.traffic.answer_scores import ScoreMean
from monitor.store.traffic.traffic_grades import local_scores
from monitor.workspace import Workspace

MOST_NAMES = 12
"""Of a pipeline's logged scores, the most common are charted, exported and compared."""
LOCAL_SCORES = ("faithfulness", "passage_relevance")


@dataclass(frozen=True)
class ScoreSeries:
    source: Literal["logged", "local"]
    name: str
    steps: list[ScoreMean]
    """Those without a score are left out."""


def score_series(
    ws: Workspace, pipeline: str, start: datetime, end: datetime, step: timedelta
) -> list[ScoreSeries]:
    graded = local_scores(ws.db, pipeline, start, end)
    local = [ScoreSeries("local", name, _means(graded, name, start, step)) for name in LOCAL_SCORES]
    logged = answer_scores.means(ws.db, pipeline, start, end, step, MOST_NAMES)
    own = [ScoreSeries("logged", name, steps) for name, steps in logged.items()]
    return [series for series in local + own if series.steps]


def _means(graded: pa.Table, name: str, start: datetime, step: timedelta) -> list[ScoreMean]:
    known = graded.filter(pc.is_valid(graded[name]))
    since = known["timestamp"].cast(pa.int64()).to_numpy() / 1e6 - start.timestamp()
    scores = pa.table({"step": since // step.total_seconds(), "score": known[name]})
    steps = scores.group_by("step").aggregate([("score", "mean"), ("score", "count")])
    return [
        ScoreMean(start + row["step"] * step, row["score_mean"], row["score_count"])
        for row in steps.sort_by("step").to_pylist()
    ]
