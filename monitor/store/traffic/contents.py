"""Counts what a pipeline's latest requests hold: scores, texts, sources, and ids that last."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow as pa

from monitor.store.database import Database
from monitor.store.traffic import rollups
from monitor.store.traffic.batch import INSTANT
from monitor.store.traffic.browsing import Activity
from monitor.store.traffic.passages import RESULTS_ARE_KNOWN

_SAMPLE = 1_000
# Half a day would fall into the same index as a nightly job's, every other time.
_LOOK_BACK = timedelta(days=1)
# Ids churn where under this share as many recur from a day before as within the day.
_LEAST_KEPT = 0.1
# With fewer ids that recur within the day, that share would be chance.
_FEWEST_RECURRING = 20
_FLAGS = {
    "unknown": f"NOT ({RESULTS_ARE_KNOWN})",
    "with_scores": "top_score IS NOT NULL",
    "with_texts": "text_hashes[1] IS NOT NULL",
    "with_sources": "retrieved_sources[1] IS NOT NULL",
    "with_query": "query <> ''",
}
_SPANS = pa.schema({"pipeline": pa.string(), "start": INSTANT, "until": INSTANT})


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


def count(db: Database, pipelines: Sequence[Activity], now: datetime) -> list[Contents]:
    latest = _latest(db, {one.name: one.last_at or now for one in pipelines})
    sums = ", ".join(f"count_if({name}) AS {name}" for name in _FLAGS)
    rows = db.rows(
        f"SELECT pipeline, count(*) AS sampled, {sums} FROM latest GROUP BY pipeline", latest=latest
    )
    counts = {row.pop("pipeline"): row for row in rows}
    # Texts make ids needless, which spares most pipelines the second look.
    textless = [name for name, row in counts.items() if row["with_texts"] < row["sampled"] / 2]
    churning = _churning(db, latest, textless)
    nothing = dict.fromkeys(("sampled", *_FLAGS), 0)
    return [
        Contents(
            one.name,
            one.requests,
            **counts.get(one.name, nothing),
            ids_churn=one.name in churning,
            counted_at=now,
        )
        for one in pipelines
    ]


def stored(db: Database) -> dict[str, Contents]:
    return {row["pipeline"]: Contents(**row) for row in db.rows("FROM pipeline_contents")}


def save(db: Database, counted: Sequence[Contents]) -> None:
    with db.transaction():
        names = [one.pipeline for one in counted]
        db.execute("DELETE FROM pipeline_contents WHERE list_contains(?, pipeline)", [names])
        db.insert("pipeline_contents", list(map(vars, counted)))


def _latest(db: Database, until: Mapping[str, datetime]) -> pa.Table:
    """Each pipeline's last requests by then, from a week at most. `age` counts from 1."""
    sql = """
        , pieces AS (
            SELECT pipeline, until, first_at, sum(requests)
                OVER (PARTITION BY pipeline ORDER BY first_at DESC) - requests AS later
            FROM traffic JOIN (SELECT unnest($names) AS pipeline, unnest($ends) AS until)
                USING (pipeline)
            WHERE first_at <= until AND last_at > until - INTERVAL 7 DAYS
        )
        SELECT pipeline, min(first_at) AS start, until FROM pieces
        WHERE later < $sample GROUP BY ALL
    """
    spans = rollups.query(db, sql, names=list(until), ends=list(until.values()), sample=_SAMPLE)
    # The rollups say where each one's requests begin, so that the rest is never read.
    bounds = [
        pick((span[edge] for span in spans), default=None)
        for pick, edge in ((min, "start"), (max, "until"))
    ]
    return db.arrow(
        f"""
        WITH chosen AS (
            SELECT seq, row_number()
                OVER (PARTITION BY pipeline ORDER BY timestamp DESC, seq DESC) AS age
            FROM request_log JOIN spans USING (pipeline)
            WHERE timestamp BETWEEN $1 AND $2 AND timestamp BETWEEN start AND until
            QUALIFY age <= {_SAMPLE}
        )
        SELECT pipeline, age, timestamp, retrieved_doc_ids[:5] AS ids,
            {", ".join(f"{test} AS {name}" for name, test in _FLAGS.items())}
        FROM request_log JOIN chosen USING (seq)
        WHERE timestamp BETWEEN $1 AND $2 AND len(retrieved_doc_ids) > 0
        """,
        bounds,
        spans=pa.Table.from_pylist(spans, _SPANS),
    )


def _churning(db: Database, latest: pa.Table, pipelines: list[str]) -> set[str]:
    # Every other request makes a half, so that a renewal in the middle leaves the two alike.
    ids = db.arrow(
        """
        SELECT pipeline, id, min(timestamp) FILTER (today) AS since, max(age) AS requests,
            max(age) FILTER (today) AS requests_today,
            count(DISTINCT age % 2) = 2 AS recurs,
            count(DISTINCT age % 2) FILTER (today) = 2 AS recurs_today
        FROM (
            SELECT *, unnest(ids) AS id FROM (
                SELECT *, timestamp > max(timestamp) OVER (PARTITION BY pipeline) - $2 AS today
                FROM latest WHERE list_contains($1::VARCHAR[], pipeline)
            )
        ) WHERE id IS NOT NULL GROUP BY pipeline, id
        """,
        [pipelines, _LOOK_BACK / 2],
        latest=latest,
    )
    totals = db.rows(
        """
        SELECT pipeline, min(since) AS since, max(COLUMNS('^requests')),
            count_if(COLUMNS('^recurs'))
        FROM ids GROUP BY pipeline
        """,
        ids=ids,
    )
    never = {
        row["pipeline"] for row in totals if row["requests"] >= _SAMPLE / 2 and not row["recurs"]
    }
    daily = {row["pipeline"]: row for row in totals if row["recurs_today"] >= _FEWEST_RECURRING}
    if not daily:
        return never
    kept = db.rows(
        """
        SELECT pipeline, max(age) AS requests, count(DISTINCT ids.id) AS kept
        FROM (SELECT pipeline, age, unnest(ids) AS id FROM earlier) old
        LEFT JOIN (FROM ids WHERE since IS NOT NULL) ids USING (pipeline, id) GROUP BY pipeline
        """,
        ids=ids,
        earlier=_latest(db, {name: row["since"] - _LOOK_BACK for name, row in daily.items()}),
    )
    return never | {
        row["pipeline"]
        for row in kept
        if row["requests"] >= daily[row["pipeline"]]["requests_today"] / 2
        and row["kept"] < _LEAST_KEPT * daily[row["pipeline"]]["recurs_today"]
    }
