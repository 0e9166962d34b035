"""The scores of a team's own evaluators: those logged in `extra`, overlaid with the late ones."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.store.database import Database
from monitor.store.traffic import extra_fields, rollups

MOST_READ = 100_000
"""Past this many scored requests, means come from an even sample of them."""


@dataclass(frozen=True)
class ScoreMean:
    start: datetime
    mean: float
    count: int
    """An estimate, where the mean is a sample's."""


def with_late(requests: str, among: str = "true") -> str:
    """SQL for the rows of `requests` with a column `answer_scores`.

    `among` is a condition on `request_id` that spares reading the late scores of other requests.
    """
    late = f"""
        SELECT request_id, pipeline, answer_scores FROM late_feedback WHERE seq IN (
            SELECT max(seq) FROM late_feedback
            WHERE answer_scores IS NOT NULL AND {among} GROUP BY request_id, pipeline
        )
    """
    merged = overlaid("named.answer_scores", "unnamed.answer_scores")
    return f"""(
        SELECT r.*, {merged} AS answer_scores FROM {requests} r
        LEFT JOIN ({late} AND pipeline IS NOT NULL) named
            ON named.request_id = r.request_id AND named.pipeline = r.pipeline
        LEFT JOIN ({late} AND pipeline IS NULL) unnamed ON unnamed.request_id = r.request_id
    )"""


def overlaid(named: str, unnamed: str) -> str:
    """As with thumbs, a score that names a pipeline wins over one that names none."""
    logged = extra_fields.value("answer_scores")
    return f"""
        CASE WHEN {named} IS NULL AND {unnamed} IS NULL THEN {logged}
        ELSE map_concat({logged}, {unnamed}, {named}) END
    """


def means(
    db: Database, pipeline: str, start: datetime, end: datetime, step: timedelta, names: int
) -> dict[str, list[ScoreMean]]:
    """For each step, by the requests' own times, of the `names` most common scores."""
    bounds = {"pipeline": pipeline, "start": start, "end": end}
    at_most = most_scored(db, pipeline, start, end)
    if not at_most:
        return {}
    requests = rollups.request_count(db, pipeline, start, end)
    stride = min(at_most, requests) // MOST_READ + 1
    sampled = f"hash(request_id) % {stride} = 0"
    period = f"""(
        SELECT request_id, pipeline, timestamp, extra FROM request_log
        WHERE pipeline = $pipeline AND timestamp >= $start AND timestamp < $end AND {sampled}
    )"""
    rows = db.rows(
        f"""
        WITH steps AS MATERIALIZED (
            SELECT score.key AS name, step, avg(score.value) AS mean, count(*) AS count FROM (
                SELECT unnest(map_entries(answer_scores)) AS score,
                    (epoch_us(timestamp) - epoch_us($start::TIMESTAMPTZ))
                        // epoch_us($step::INTERVAL) AS step
                FROM {with_late(period, sampled)}
            ) GROUP BY ALL
        )
        FROM steps WHERE name IN (
            SELECT name FROM steps GROUP BY name ORDER BY sum(count) DESC, name LIMIT {names}
        ) ORDER BY name, step
        """,
        bounds | {"step": step},
    )
    found: dict[str, list[ScoreMean]] = {}
    for row in rows:
        mean = ScoreMean(start + row["step"] * step, row["mean"], row["count"] * stride)
        found.setdefault(row["name"], []).append(mean)
    return found


def most_scored(db: Database, pipeline: str, start: datetime, end: datetime) -> int:
    """No more than this many of the period's requests have scores. It reads none of them."""
    sql = "SELECT count(answer_scores) FROM late_feedback WHERE received_at >= ?"
    # A day's grace is for a sender whose clock runs ahead.
    late = db.value(sql, [start - timedelta(days=1)])
    return rollups.with_answer_scores(db, pipeline, start, end) + int(late)
