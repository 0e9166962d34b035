"""Traffic by quarter of an hour, which fits every time zone's weeks and outlives retention.

Readers add the stored rollups to the short tail of requests not yet rolled up, so their figures
are exact at every moment and reading never writes.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from typing import Any

import pyarrow as pa

from monitor.quality.score_kinds import LOW_SIMILARITY, ScoreEvidence
from monitor.store.database import Database, Row
from monitor.store.traffic.extra_fields import MAY_HAVE_SCORES

QUARTER = 15 * 60 * 10**6
"""In microseconds."""
QUARTER_START = f"make_timestamptz(epoch_us(timestamp) // {QUARTER} * {QUARTER})"
LONGEST_TAIL = 20_000
STAGES = ("retrieval", "generation", "total")

# Latencies are counted in bins 4% wide, so a percentile read from them is within 2%.
_BIN_RATIO = 1.04
_ZERO_MS = 0.01  # Added first, since 0 has no logarithm.
_EVIDENCE_SPAN = timedelta(days=7)

_GROUP = f"pipeline, embedding_model, {QUARTER_START} AS quarter"
_SUMS = {
    "first_at": "min(timestamp)",
    "last_at": "max(timestamp)",
    "requests": "count(*)",
    "empty": "count(*) FILTER (len(retrieved_doc_ids) = 0)",
    "hidden": "count(*) FILTER (len(retrieved_doc_ids) = 1 AND retrieved_doc_ids[1] IS NULL)",
    "missing_scores": "coalesce(sum(len(retrieval_scores) - list_count(retrieval_scores)), 0)",
    "scored": "count(top_score)",
    "top_sum": "sum(top_score)",
    "highest_top": "max(top_score)",
    "under_half": f"count(*) FILTER (top_score < {LOW_SIMILARITY})",
    "rising": "count(*) FILTER (top_score < retrieval_scores[-1])",
    "falling": "count(*) FILTER (top_score > retrieval_scores[-1])",
    "top_is_one": "count(*) FILTER (abs(top_score - 1) < 1e-6)",
    "beyond_one": "count(*) FILTER (abs(top_score) > 1.001)",
    "unit_fractions": """count(*) FILTER (len(list_filter(retrieval_scores, lambda s:
        abs(s - 1 / 3) < 1e-6 OR abs(s - 1 / 6) < 1e-6 OR abs(s - 1 / 7) < 1e-6
    )) > 0)""",
    "with_answer_scores": f"count(*) FILTER ({MAY_HAVE_SCORES})",
} | {
    f"{stage}_bins": (
        f"histogram(round(ln({stage}_latency_ms + {_ZERO_MS}) / ln({_BIN_RATIO}))::SMALLINT)"
    )
    for stage in STAGES
}
_WITHIN = "WHERE pipeline = $pipeline AND quarter >= $start AND quarter < $end"
_STEP = "(epoch_us(quarter) - epoch_us($start::TIMESTAMPTZ)) // epoch_us($step::INTERVAL)"


@dataclass(frozen=True)
class PipelineTraffic:
    name: str
    requests: int
    missing_scores: int
    first_at: datetime
    last_at: datetime


@dataclass(frozen=True)
class TrafficPoint:
    """One step of a series. Means are kept apart by model, since their scores do not compare."""

    start: datetime
    embedding_model: str | None
    requests: int
    empty: int
    hidden: int
    scored: int
    under_half: int
    mean_top: float | None


def progress(db: Database) -> tuple[int, int]:
    """The last `seq` that is rolled up, and the last one given out."""
    mark = _mark(db)
    if db.cluster:
        return mark, max(mark, db.cluster.last_seq())
    # Padding only repeats a `seq`, and going round the view lets statistics answer.
    return mark, db.value("SELECT max(seq) FROM request_log_padded WHERE seq > ?", [mark]) or mark


def roll_up(db: Database) -> None:
    """Must run before requests are deleted, in the same transaction."""
    with db.transaction():
        mark, last = progress(db)
        add(db, {"after_seq": mark, "through_seq": last})
        _move_mark(db, last)


def summed(db: Database, requests: pa.Table) -> pa.Table:
    """For `add_summed`, so that a large batch is summed before the write lock is taken."""
    return db.arrow(_summary("arriving") + "ORDER BY quarter", arriving=requests)


def add_summed(db: Database, sums: pa.Table, through_seq: int) -> None:
    """They are of all the requests that are not yet rolled up."""
    marked = sums.append_column("through_seq", pa.repeat(through_seq, len(sums)))
    db.insert("traffic_rollups", marked)
    _move_mark(db, through_seq)


def _move_mark(db: Database, through_seq: int) -> None:
    db.execute("UPDATE rollup_mark SET through_seq = ?", [through_seq])
    db.invalidate("progress")


def add(db: Database, stretch: Row, among: str = "true") -> None:
    """Sums the requests past `after_seq`, up to `through_seq`."""
    where = f"seq > $after_seq AND seq <= $through_seq AND {among}"
    summary = _summary(f"request_log WHERE {where}")
    numbered = f"SELECT $through_seq AS through_seq, * FROM ({summary}) ORDER BY quarter"
    db.execute(f"INSERT INTO traffic_rollups BY NAME {numbered}", stretch)


def pipelines(db: Database) -> list[PipelineTraffic]:
    rows = query(
        db,
        """
        SELECT pipeline AS name, sum(requests) AS requests, sum(missing_scores) AS missing_scores,
            min(first_at) AS first_at, max(last_at) AS last_at
        FROM traffic GROUP BY name ORDER BY name
        """,
    )
    return [PipelineTraffic(**row) for row in rows]


def request_count(db: Database, pipeline: str, start: datetime, end: datetime) -> int:
    """Requests from `start` up to `end`, both on a quarter of an hour."""
    sql = "SELECT coalesce(sum(requests), 0) AS requests FROM traffic " + _WITHIN
    return int(query(db, sql, pipeline=pipeline, start=start, end=end)[0]["requests"])


def with_answer_scores(db: Database, pipeline: str, start: datetime, end: datetime) -> int:
    """No more than this many of those were logged with scores."""
    sql = f"SELECT sum(coalesce(with_answer_scores, requests)) AS scored FROM traffic {_WITHIN}"
    return int(query(db, sql, pipeline=pipeline, start=start, end=end)[0]["scored"] or 0)


def series(
    db: Database, pipeline: str, start: datetime, end: datetime, step: timedelta
) -> list[TrafficPoint]:
    """Steps without traffic are left out. `step` is a whole number of quarters of an hour."""
    sql = f"""
        SELECT {_STEP} AS step, embedding_model, sum(requests) AS requests, sum(empty) AS empty,
            sum(hidden) AS hidden, sum(scored) AS scored, sum(under_half) AS under_half,
            sum(top_sum) / sum(scored) AS mean_top
        FROM traffic {_WITHIN} GROUP BY ALL ORDER BY step, embedding_model
    """
    rows = query(db, sql, pipeline=pipeline, start=start, end=end, step=step)
    return [TrafficPoint(start + row.pop("step") * step, **row) for row in rows]


def latency_series(
    db: Database, pipeline: str, start: datetime, end: datetime, step: timedelta, share: float
) -> dict[str, dict[datetime, float]]:
    """For each stage that was timed, the latency in ms under which `share` of each step falls."""
    bins = " UNION ALL ".join(
        f"SELECT '{stage}' AS stage, step, unnest(map_entries({stage}_bins)) AS bin FROM steps"
        for stage in STAGES
    )
    histograms = ", ".join(f"{stage}_bins" for stage in STAGES)
    sql = f"""
        , steps AS (SELECT {_STEP} AS step, {histograms} FROM traffic {_WITHIN}),
        counted AS (
            SELECT stage, step, bin.key AS bin, sum(bin.value) AS n FROM ({bins}) GROUP BY ALL
        ),
        reached AS (
            FROM counted QUALIFY sum(n) OVER (PARTITION BY stage, step ORDER BY bin)
                >= $share * sum(n) OVER (PARTITION BY stage, step)
        )
        SELECT stage, step, greatest(pow({_BIN_RATIO}, min(bin)) - {_ZERO_MS}, 0) AS latency
        FROM reached GROUP BY stage, step ORDER BY step
    """
    found: defaultdict[str, dict[datetime, float]] = defaultdict(dict)
    for row in query(db, sql, pipeline=pipeline, start=start, end=end, step=step, share=share):
        found[row["stage"]][start + row["step"] * step] = row["latency"]
    return dict(found)


def score_evidence(
    db: Database, now: datetime, pipeline: str | None = None
) -> dict[tuple[str, str | None], ScoreEvidence]:
    """By pipeline and model, from the last week in which each had traffic. Most recent last."""
    counts = [field.name for field in fields(ScoreEvidence) if field.name != "highest_top"]
    sql = f"""
        , latest AS (
            SELECT pipeline, embedding_model AS model,
                coalesce(max(last_at) FILTER (last_at <= $now), max(last_at)) AS seen_at
            FROM traffic WHERE $pipeline IS NULL OR pipeline = $pipeline GROUP BY ALL
        )
        SELECT l.pipeline, model, max(highest_top) AS highest_top,
            {", ".join(f"sum({name}) AS {name}" for name in counts)}
        FROM traffic t JOIN latest l
            ON l.pipeline = t.pipeline AND model IS NOT DISTINCT FROM embedding_model
        WHERE epoch_us(last_at) > epoch_us(seen_at) - epoch_us($span::INTERVAL)
        GROUP BY l.pipeline, model, seen_at ORDER BY seen_at, l.pipeline, model
    """
    rows = query(db, sql, now=now, pipeline=pipeline, span=_EVIDENCE_SPAN)
    return {(row.pop("pipeline"), row.pop("model")): ScoreEvidence(**row) for row in rows}


def _mark(db: Database) -> int:
    return int(db.value("SELECT through_seq FROM rollup_mark"))


def query(db: Database, sql: str, **params: Any) -> list[Row]:
    """Runs SQL that reads `traffic`: the columns of `traffic_rollups`, with the tail added.

    It has only the sums that the SQL names, since planning them all takes longer than the query.
    """
    named = [name for name in _SUMS if name in sql] or ["requests"]
    # Rollups past the mark that was read are left out, since the tail counts those requests.
    traffic = f"""
        WITH traffic AS NOT MATERIALIZED (
            SELECT through_seq, pipeline, embedding_model, quarter, {", ".join(named)}
            FROM traffic_rollups WHERE through_seq <= $mark
            UNION ALL BY NAME ({_summary("request_log WHERE seq > $mark", named)})
        )
    """
    return db.rows(traffic + sql, {"mark": _mark(db), **params})


def _summary(rows: str, names: Iterable[str] = _SUMS) -> str:
    sums = ", ".join(f"{_SUMS[name]} AS {name}" for name in names)
    return f"SELECT {_GROUP}, {sums} FROM {rows} GROUP BY ALL "
