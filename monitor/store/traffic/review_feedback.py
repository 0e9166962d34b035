"""Thumbs up and down over a week's traffic, by top score."""

from datetime import datetime

from monitor.store.database import Database, Row

BANDS = 5


def feedback_bands(db: Database, pipeline: str, start: datetime, end: datetime) -> list[Row]:
    """Bands with about as many rated requests each, lowest score first and unscored last."""
    return db.rows(
        f"""
        WITH by_score AS (
            SELECT round(top_score, 4) AS score, count(*) AS rated,
                count(*) FILTER (feedback = 'down') AS down
            FROM requests
            WHERE pipeline = ? AND timestamp >= ? AND timestamp < ? AND feedback IS NOT NULL
            GROUP BY score
        ), banded AS (
            SELECT *, CASE WHEN score IS NOT NULL THEN
                {BANDS} * (sum(rated) OVER (ORDER BY score) - rated)
                    // sum(rated) FILTER (score IS NOT NULL) OVER ()
            END AS band
            FROM by_score
        )
        SELECT min(score) AS low_score, max(score) AS high_score, sum(rated) AS rated,
            sum(down) AS down
        FROM banded GROUP BY band ORDER BY band
        """,
        [pipeline, start, end],
    )


def stored_requests(db: Database, pipeline: str, start: datetime, end: datetime) -> int:
    """Fewer than the rollups count, once retention has removed some."""
    sql = "SELECT count(*) FROM request_log WHERE pipeline = ? AND timestamp >= ? AND timestamp < ?"
    return int(db.value(sql, [pipeline, start, end]))
