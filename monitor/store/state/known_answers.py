"""Production requests that repeat a labelled question, and what the watch keeps of them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa

from monitor.store.database import Database
from monitor.store.traffic.expressions import FINAL_LIST, question_key, tenant_of

# More than a week for a question that is asked every hour.
HOURS_KEPT_A_QUESTION = 200
# As much of a retrieved list as can be in the top 5, where it has texts.
_WITH_TEXTS = "if(text_hashes IS NULL, NULL, if(len(reranked_doc_ids) > 0, {0}, {0}[:5]))"


@dataclass(frozen=True)
class KnownAnswers:
    """Recall@5 over the requests that repeated a labelled question."""

    pipeline: str
    recall: float
    requests: int
    questions: int


def pipelines_to_watch(db: Database) -> list[str]:
    """Those that have labels, or are still watched for some that they had."""
    return db.column(
        """
        SELECT pipeline FROM review_requests WHERE seq IN (SELECT seq FROM review_labels)
        UNION SELECT pipeline FROM known_answer_watches WHERE json_keys(state, 'questions') != []
        ORDER BY pipeline
        """
    )


def load_watch(db: Database, pipeline: str) -> tuple[int, str] | None:
    row = db.row("FROM known_answer_watches WHERE pipeline = ?", [pipeline])
    return (row["through_seq"], row["state"]) if row else None


def save_watch(db: Database, pipeline: str, through_seq: int, state: str) -> None:
    db.execute(
        """
        MERGE INTO known_answer_watches w
        USING (SELECT ? AS pipeline, ? AS through_seq, ? AS state) s USING (pipeline)
        WHEN MATCHED AND w.state = s.state THEN UPDATE SET through_seq = s.through_seq
        WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT
        """,
        [pipeline, through_seq, state],
    )


def outdate_watches(db: Database) -> None:
    """Has each watch read the labels again."""
    patch = '{"labels_version": -1}'
    db.execute("UPDATE known_answer_watches SET state = json_merge_patch(state, ?)", [patch])


def repeats(
    db: Database, pipeline: str, questions: pa.Table, after_seq: int, through_seq: int
) -> pa.Table:
    """One row for each question, hour and top 5. `questions` has key, text, tenant and since."""
    return db.arrow(
        f"""
        SELECT key AS question, date_trunc('hour', timestamp) AS hour, ({FINAL_LIST})[:5] AS top,
            {_WITH_TEXTS.format("retrieved_doc_ids")} AS retrieved,
            {_WITH_TEXTS.format("text_hashes")} AS hashes,
            {_WITH_TEXTS.format("retrieved_sources")} AS sources,
            count(*) AS requests, min(timestamp) AS first_at, max(timestamp) AS last_at,
            min(seq) AS first_seq, max(seq) AS last_seq
        FROM request_log JOIN questions ON {question_key("query")} = {question_key("text")}
        WHERE pipeline = ? AND seq > ? AND seq <= ? AND {tenant_of("tags")} = tenant
            AND timestamp >= (SELECT min(since) FROM questions) AND timestamp >= since
            AND timestamp <= received_at + INTERVAL 1 HOUR
        GROUP BY ALL
        """,
        [pipeline, after_seq, through_seq],
        questions=questions,
    )


def ids_in_use(
    db: Database, pipeline: str, doc_ids: Iterable[str | None]
) -> dict[str, tuple[datetime, datetime]]:
    """The times of the first and the last sampled request that retrieved each id."""
    rows = db.rows(
        """
        SELECT doc_id, min(timestamp) AS first, max(timestamp) AS last FROM (
            SELECT unnest(retrieved_doc_ids || coalesce(reranked_doc_ids, [])) AS doc_id, timestamp
            FROM review_requests WHERE pipeline = ?
        ) SEMI JOIN wanted USING (doc_id) GROUP BY doc_id
        """,
        [pipeline],
        wanted=pa.table({"doc_id": pa.array(list(doc_ids), pa.string())}),
    )
    return {row["doc_id"]: (row["first"], row["last"]) for row in rows}


def add_hours(db: Database, pipeline: str, scored: pa.Table) -> None:
    """`scored` is from `repeats`, with a column of recall."""
    db.execute(
        """
        MERGE INTO known_answer_hours old USING (
            SELECT ? AS pipeline, question, hour, sum(requests) AS requests,
                sum(requests * recall) AS recall_sum,
                min(first_at) AS first_at, arg_min(recall, (first_at, first_seq)) AS first_recall,
                max(last_at) AS last_at, arg_max(recall, (last_at, last_seq)) AS last_recall,
                arg_max(last_seq, (last_at, last_seq)) AS last_seq
            FROM scored GROUP BY question, hour
        ) new USING (pipeline, question, hour)
        WHEN NOT MATCHED THEN INSERT BY NAME
        WHEN MATCHED THEN UPDATE SET
            requests = old.requests + new.requests,
            recall_sum = old.recall_sum + new.recall_sum,
            first_at = least(old.first_at, new.first_at),
            first_recall = if(new.first_at < old.first_at, new.first_recall, old.first_recall),
            last_at = greatest(old.last_at, new.last_at),
            last_recall = if(new.last_at < old.last_at, old.last_recall, new.last_recall),
            last_seq = if(new.last_at < old.last_at, old.last_seq, new.last_seq)
        """,
        [pipeline],
        scored=scored,
    )


def forget(db: Database, pipeline: str, questions: Sequence[str]) -> None:
    db.execute(
        "DELETE FROM known_answer_hours WHERE pipeline = ? AND question IN (SELECT unnest(?))",
        [pipeline, list(questions)],
    )


def trim(db: Database, pipeline: str) -> None:
    db.execute(
        """
        DELETE FROM known_answer_hours WHERE pipeline = $1 AND (question, hour) IN (
            SELECT (question, hour) FROM known_answer_hours WHERE pipeline = $1
            QUALIFY row_number() OVER (PARTITION BY question ORDER BY hour DESC) > $2
        )
        """,
        [pipeline, HOURS_KEPT_A_QUESTION],
    )


def sightings(db: Database, pipeline: str) -> pa.Table:
    """The first and last request of each question's hours, by question and then by time."""
    return db.arrow(
        """
        SELECT question, epoch_ms(seen_at) AS seen_ms, recall, seq FROM (
            SELECT question, first_at AS seen_at, first_recall AS recall, NULL AS seq
            FROM known_answer_hours WHERE pipeline = $1 AND requests > 1
            UNION ALL
            SELECT question, last_at, last_recall, last_seq
            FROM known_answer_hours WHERE pipeline = $1
        ) ORDER BY question, seen_at, seq NULLS FIRST
        """,
        [pipeline],
    )


def request_ids(db: Database, seqs: Sequence[int]) -> dict[int, str]:
    rows = db.rows("SELECT seq, request_id FROM request_log WHERE seq IN ?", [list(seqs)])
    return {row["seq"]: row["request_id"] for row in rows}


def figures(db: Database, since: datetime) -> list[KnownAnswers]:
    rows = db.rows(
        """
        SELECT pipeline, sum(recall_sum) / sum(requests) AS recall, sum(requests) AS requests,
            count(DISTINCT question) AS questions
        FROM known_answer_hours WHERE last_at >= ? GROUP BY pipeline ORDER BY pipeline
        """,
        [since],
    )
    return [KnownAnswers(**row) for row in rows]
