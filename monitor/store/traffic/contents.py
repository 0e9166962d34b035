"""Counts what a pipeline's latest requests hold: scores, texts, sources, and ids that last."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.store.database import Database, Row
from monitor.store.traffic import rollups
from monitor.store.traffic.browsing import Activity
from monitor.store.traffic.passages import RESULTS_ARE_KNOWN

_SAMPLE = 1_000
# Half a day would fall into the same index as a nightly job's, every other time.
_LOOK_BACK = timedelta(days=1)
# Ids churn where under this share as many recur from a day before as within the day.
_LEAST_KEPT = 0.1
# With fewer ids that recur within the day, that share would be chance.
_FEWEST_RECURRING = 20


@dataclass(frozen=True)
class Contents:
    """Counts of requests, out of the `sampled` ones that found something."""

    pipeline: str
    requests: int
    sampled: int
    unknown: int
    """One of their first five results has neither an id nor a text."""
    with_scores: int
    with_texts: int
    with_sources: int
    with_query: int
    ids_churn: bool
    """Ids seldom come back, or not from one day to the next."""
    counted_at: datetime


def count(db: Database, traffic: Activity, now: datetime) -> Contents:
    until = traffic.last_at or now
    rows = _latest(db, traffic.name, until)
    counts = {
        name: sum(row[name] for row in rows)
        for name in ("unknown", "with_scores", "with_texts", "with_sources", "with_query")
    }
    # Texts make ids needless, which spares most pipelines the second look.
    churn = counts["with_texts"] < len(rows) / 2 and _ids_churn(db, traffic.name, rows)
    return Contents(
        traffic.name, traffic.requests, len(rows), **counts, ids_churn=churn, counted_at=now
    )


def stored(db: Database) -> dict[str, Contents]:
    return {row["pipeline"]: Contents(**row) for row in db.rows("FROM pipeline_contents")}


def save(db: Database, contents: Contents) -> None:
    with db.transaction():
        db.execute("DELETE FROM pipeline_contents WHERE pipeline = ?", [contents.pipeline])
        db.insert("pipeline_contents", [vars(contents)])


def _latest(db: Database, pipeline: str, until: datetime) -> list[Row]:
    """Newest first, from a week at most. The rollups say where they begin."""
    sql = """
        , pieces AS (
            SELECT first_at, sum(requests) OVER (ORDER BY first_at DESC) - requests AS later
            FROM traffic WHERE pipeline = $pipeline AND first_at <= $until
                AND last_at > $until::TIMESTAMPTZ - INTERVAL 7 DAYS
        )
        SELECT min(first_at) AS start FROM pieces WHERE later < $sample
    """
    [reach] = rollups.query(db, sql, pipeline=pipeline, until=until, sample=_SAMPLE)
    return db.rows(
        f"""
        SELECT timestamp, list_filter(retrieved_doc_ids[:5], lambda id: id IS NOT NULL) AS ids,
            NOT ({RESULTS_ARE_KNOWN}) AS unknown, top_score IS NOT NULL AS with_scores,
            text_hashes[1] IS NOT NULL AS with_texts,
            retrieved_sources[1] IS NOT NULL AS with_sources, query <> '' AS with_query
        FROM request_log WHERE timestamp BETWEEN $start AND $until AND seq IN (
            SELECT seq FROM request_log
            WHERE pipeline = $pipeline AND timestamp BETWEEN $start AND $until
            ORDER BY timestamp DESC, seq DESC LIMIT {_SAMPLE}
        ) AND len(retrieved_doc_ids) > 0
        ORDER BY timestamp DESC, seq DESC
        """,
        {"pipeline": pipeline, "until": until, "start": reach["start"]},
    )


def _ids_churn(db: Database, pipeline: str, rows: list[Row]) -> bool:
    if not rows:
        return False
    today = [row for row in rows if row["timestamp"] > rows[0]["timestamp"] - _LOOK_BACK / 2]
    # Every other request, so that a renewal in the middle leaves the two halves alike.
    half, other_half = _ids(today[::2]), _ids(today[1::2])
    if len(rows) >= _SAMPLE / 2 and _ids(rows) and _ids(rows[::2]).isdisjoint(_ids(rows[1::2])):
        return True
    if (recurring := len(half & other_half)) < _FEWEST_RECURRING:
        return False
    earlier = _latest(db, pipeline, today[-1]["timestamp"] - _LOOK_BACK)
    return len(earlier) >= len(today) / 2 and len(half & _ids(earlier)) < _LEAST_KEPT * recurring


def _ids(rows: list[Row]) -> set[str]:
    return {doc for row in rows for doc in row["ids"]}
