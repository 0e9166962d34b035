"""The local models' grades of a random share of all requests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

import pyarrow as pa

from monitor.store.database import Database, Row
from monitor.store.traffic import rollups

_HOUR = 4 * rollups.QUARTER
# A day's share is spread over at least so many hours.
_FEWEST_HOURS = 4


@dataclass(frozen=True)
class Share:
    grader: str
    """The judge, or the reranker where it works alone."""
    per_day: int
    pipeline: str | None = None


def local_scores(db: Database, pipeline: str, start: datetime, end: datetime) -> pa.Table:
    """The `seq`, `timestamp`, `faithfulness` and `passage_relevance` of each graded request.

    Scores run from 0 to 1, and are null where they are not known. Those of two models do not
    compare, so only the model that graded the period's newest request counts.
    """
    return db.arrow(
        """
        SELECT seq, timestamp,
            if(judge = arg_max(judge, seq) OVER (), faithfulness, NULL) AS faithfulness,
            if(relevance_model = arg_max(relevance_model, seq) OVER (), passage_relevance, NULL)
                AS passage_relevance
        FROM traffic_grades WHERE pipeline = ? AND timestamp >= ? AND timestamp < ? ORDER BY seq
        """,
        [pipeline, start, end],
    )


def draw(db: Database, share: Share, start: datetime, end: datetime, seqs: range) -> list[int]:
    """Requests of the share that its models have yet to grade, the newest hour first.

    A request's chance follows from its pipeline's traffic, and never from what it holds.
    """
    hours = rollups.query(
        db,
        f"""
        , hours AS (
            SELECT pipeline, epoch_us(quarter) // {_HOUR} AS hour, sum(requests) AS requests
            FROM traffic WHERE quarter >= $start AND quarter < $end GROUP BY ALL
        )
        SELECT pipeline, hour, $per_day / greatest(requests * {_FEWEST_HOURS}, sum(requests) OVER (
            PARTITION BY pipeline ORDER BY hour RANGE 23 PRECEDING
        )) AS chance FROM hours
        """,
        start=start - timedelta(days=1),
        end=end,
        per_day=share.per_day,
    )
    if not hours:
        return []
    # A chance that falls as a burst goes on would let its hour take many times its part.
    most_an_hour = math.ceil(1.5 * share.per_day / _FEWEST_HOURS)
    return db.column(
        f"""
        WITH graded AS (
            SELECT seq, pipeline, epoch_us(timestamp) // {_HOUR} AS hour FROM traffic_grades
            WHERE timestamp >= $start AND coalesce(judge, relevance_model) = $grader
        ),
        due AS (
            SELECT seq, pipeline, epoch_us(timestamp) // {_HOUR} AS hour, hash(seq) / 2 ** 64 AS lot
            FROM request_log ANTI JOIN graded USING (seq)
            WHERE seq >= {seqs.start} AND seq < {seqs.stop}
                AND timestamp >= $start AND timestamp < $end
                AND pipeline = coalesce($pipeline, pipeline)
        )
        SELECT seq FROM due JOIN chances USING (pipeline, hour)
        LEFT JOIN (SELECT pipeline, hour, count(*) AS done FROM graded GROUP BY ALL)
            USING (pipeline, hour)
        WHERE lot < chance
        QUALIFY row_number() OVER (PARTITION BY pipeline, hour ORDER BY lot) + coalesce(done, 0)
            <= {most_an_hour}
        ORDER BY hour DESC, lot
        """,
        {"start": start, "end": end, "grader": share.grader, "pipeline": share.pipeline},
        chances=pa.Table.from_pylist(hours),
    )


def put(db: Database, rows: Sequence[Row]) -> None:
    """In place of other models' grades. A request may have been erased while it was graded."""
    if not rows:
        return
    seqs = [row["seq"] for row in rows]
    own = f"seq BETWEEN {min(seqs)} AND {max(seqs)} AND seq IN (SELECT unnest(?::BIGINT[]))"
    with db.transaction():
        stored = set(db.column(f"SELECT seq FROM request_log WHERE {own}", [seqs]))
        db.execute(f"DELETE FROM traffic_grades WHERE {own}", [seqs])
        db.insert("traffic_grades", [row for row in rows if row["seq"] in stored])


def drop_textless(db: Database, pipeline: str, start: datetime, end: datetime) -> None:
    """So that they are drawn again, as their passages may have been imported since."""
    db.execute(
        "DELETE FROM traffic_grades WHERE outcome = 'no_passages'"
        " AND pipeline = ? AND timestamp >= ? AND timestamp < ?",
        [pipeline, start, end],
    )


def of_request(db: Database, seq: int) -> Row | None:
    return db.row("FROM traffic_grades WHERE seq = ?", [seq])


def faithfulness(
    db: Database, judge: str, pipeline: str, start: datetime, end: datetime
) -> pa.Table:
    """The `seq`, `seconds` since 1970, `repeat_key` and `faithfulness`, the oldest first."""
    return db.arrow(
        """
        SELECT seq, epoch(timestamp) AS seconds, repeat_key, faithfulness FROM traffic_grades
        WHERE judge = ? AND pipeline = ? AND timestamp >= ? AND timestamp <= ?
            AND faithfulness IS NOT NULL
        ORDER BY timestamp, seq
        """,
        [judge, pipeline, start, end],
    )


def outcomes(db: Database, judge: str, start: datetime, end: datetime) -> list[Row]:
    """The number of `requests` for each `pipeline` and `outcome`."""
    return db.rows(
        """
        SELECT pipeline, outcome, count(*) AS requests FROM traffic_grades
        WHERE judge = ? AND timestamp >= ? AND timestamp < ? GROUP BY ALL ORDER BY ALL
        """,
        [judge, start, end],
    )
