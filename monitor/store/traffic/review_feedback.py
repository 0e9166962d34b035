"""Thumbs up and down over a week's traffic, by top score."""

from datetime import datetime

from monitor.store.database import Database, Row

BANDS = 5


def feedback_bands(db: Database, pipeline: str, start: datetime, end: datetime) -> list[Row]:
    """Bands with about as many rated requests each, lowest score first and unscored last.

    The last also has the unrated among its `requests`, so that together they count all stored.
    """
    return db.rows(
        f"""
        WITH by_score AS (
            SELECT if(feedback IS NULL, NULL, round(top_score, 4)) AS score, count(*) AS requests,
                count(feedback) AS rated, count(*) FILTER (feedback = 'down') AS down
            FROM requests
            WHERE pipeline = ? AND timestamp >= ? AND timestamp < ?
            GROUP BY score
        ), banded AS (
            SELECT *, CASE WHEN score IS NOT NULL THEN
                {BANDS} * (sum(rated) OVER (ORDER BY score) - rated)
                    // sum(rated) FILTER (score IS NOT NULL) OVER ()
            END AS band
            FROM by_score
        )
        SELECT min(score) AS low_score, max(score) AS high_score, sum(rated) AS rated,
            sum(down) AS down, sum(requests) AS requests
        FROM banded GROUP BY band ORDER BY band
        """,
        [pipeline, start, end],
    )
