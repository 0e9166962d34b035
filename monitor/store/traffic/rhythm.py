"""How busy each pipeline usually is, read from the rollups."""

from dataclasses import dataclass
from datetime import datetime

from monitor.store.database import Database
from monitor.store.traffic import rollups
from monitor.store.traffic.rollups import QUARTER

_DAY = 96 * QUARTER


@dataclass(frozen=True)
class Rhythm:
    last_week: int = 0
    """Its requests in the last seven days."""
    missed: float = 0
    """The requests that the time since its last one usually brings."""


def rhythms(db: Database, now: datetime, pipeline: str | None = None) -> dict[str, Rhythm]:
    """Usual is the median over the same hours of the last seven days. On a pipeline's first day it
    is what came just before. Only whole quarters of an hour count."""
    sql = f"""
        , quarters AS MATERIALIZED (
            SELECT pipeline, epoch_us(quarter) AS began, sum(requests) AS requests FROM traffic
            WHERE quarter BETWEEN $now::TIMESTAMPTZ - INTERVAL 9 DAYS AND $now
                AND ($pipeline IS NULL OR pipeline = $pipeline)
            GROUP BY ALL
        ),
        silences AS (
            SELECT pipeline, min(began) AS oldest, max(began) + {QUARTER} AS start,
                epoch_us($now::TIMESTAMPTZ) // {QUARTER} * {QUARTER} AS stop,
                sum(requests) FILTER (began > stop - 7 * {_DAY}) AS last_week
            FROM quarters GROUP BY pipeline
        ),
        windows AS (
            SELECT *, if(days = 0, stop - start, days * {_DAY}) AS shift
            FROM silences, range(8) earlier(days)
            WHERE days = 0 OR start < stop AND start - shift >= oldest
        ),
        brought AS (
            SELECT w.pipeline, last_week, days, coalesce(sum(q.requests), 0) AS requests
            FROM windows w LEFT JOIN quarters q
                ON q.pipeline = w.pipeline AND began >= start - shift AND began < stop - shift
            GROUP BY ALL
        )
        SELECT pipeline, coalesce(last_week, 0) AS last_week,
            coalesce(median(requests) FILTER (days > 0), max(requests)) AS missed
        FROM brought GROUP BY pipeline, last_week
    """
    rows = rollups.query(db, sql, now=now, pipeline=pipeline)
    return {row.pop("pipeline"): Rhythm(**row) for row in rows}
