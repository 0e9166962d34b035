"""Simulated request logs of any size, written quickly.

The default record is about 1.1 kB: a 10-word question, 10 ids and scores, 5 reranked ids and a
60-word answer. Popular questions repeat and get the same passages, so drift detection has work.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

QUESTIONS = 50_000
PASSAGES = 100_000


@dataclass(frozen=True)
class Shape:
    pipelines: int = 1
    results: int = 10
    passage_words: int = 0
    """With 0, no texts are logged."""
    bad_share: float = 0
    rated: float = 0


def write_logs(
    path: Path, numbers: range, start: datetime, gap: timedelta, shape: Shape | None = None
) -> Path:
    """Request `n` is made at `start + n * gap`."""
    shape = shape or Shape()
    random = np.random.default_rng(0)
    letters = list("etaoinshrdlucmfwyp")
    words = np.array(["".join(random.choice(letters, random.integers(3, 9))) for _ in range(8000)])

    def phrases(count: int, length: int) -> list[str]:
        return [" ".join(row) for row in random.choice(words, (count, length)).tolist()]

    passages = PASSAGES if not shape.passage_words else PASSAGES // 10
    found = random.integers(0, passages, (QUESTIONS, shape.results))
    scores = -np.sort(-random.beta(5, 6, found.shape))
    pools = {
        "questions": pa.table(
            {
                "question": range(QUESTIONS),
                "query": phrases(QUESTIONS, 10),
                "docs": list(found),
                "scores": list(scores),
            }
        ),
        "phrases": pa.table({"phrase": range(QUESTIONS), "words": phrases(QUESTIONS, 30)}),
        "texts": pa.table({"text": phrases(passages, shape.passage_words)}),
    }
    logged_texts = (
        "list_transform(docs, lambda d: getvariable('texts')[d + 1]) AS retrieved_texts,"
        if shape.passage_words
        else ""
    )
    # One question in 500 is always thumbed down.
    thumb = "if(question % 500 = 0 OR chance(n, 10) < 0.2, 'down', 'up')"
    feedback = (
        f"if(chance(n, 9) < {shape.rated}, {thumb}, NULL) AS feedback," if shape.rated else ""
    )
    with duckdb.connect() as connection:
        for name, table in pools.items():
            connection.register(name, table)
        connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        connection.execute("SET VARIABLE texts = (SELECT list(text) FROM texts)")
        connection.execute("CREATE MACRO chance(n, salt) AS hash(hash(n + salt * 1e10)) / 2 ** 64")
        connection.execute(
            f"""
            COPY (
                SELECT md5(n::VARCHAR)::UUID AS request_id,
                    strftime($start + to_microseconds(n * $gap), '%Y-%m-%dT%H:%M:%S.%gZ')
                        AS timestamp,
                    CASE WHEN chance(n, 1) >= {shape.bad_share} THEN query END AS query,
                    a.words || ' ' || b.words AS answer,
                    list_transform(docs, lambda d: 'doc-' || d) AS retrieved_doc_ids,
                    list_transform(scores, lambda s: round(s + chance(n, 2) * 0.02, 4))
                        AS retrieval_scores,
                    {logged_texts} {feedback}
                    list_reverse(retrieved_doc_ids[:5]) AS reranked_doc_ids,
                    round(20 + 60 * chance(n, 3), 1) AS retrieval_latency_ms,
                    round(400 + 900 * chance(n, 4), 1) AS generation_latency_ms,
                    round(retrieval_latency_ms + generation_latency_ms, 1) AS total_latency_ms,
                    'embedder-a' AS embedding_model, 'llm-a' AS llm_model,
                    'pipeline-' || n % {shape.pipelines} AS pipeline,
                    {{'tenant': 'tenant-' || floor(5 * chance(n, 5))::INT}} AS tags
                FROM range({numbers.start}, {numbers.stop}) numbers(n)
                JOIN questions ON question = floor({QUESTIONS} * chance(n, 6) ** 2)
                JOIN phrases a ON a.phrase = floor({QUESTIONS} * chance(n, 7))
                JOIN phrases b ON b.phrase = floor({QUESTIONS} * chance(n, 8))
                ORDER BY n
            ) TO $path (FORMAT json)
            """,
            {"start": start, "gap": gap // timedelta(microseconds=1), "path": str(path)},
        )
    return path


def ending_now(count: int, span: timedelta) -> tuple[datetime, timedelta]:
    """The `start` and `gap` that spread `count` requests over the `span` up to now."""
    return datetime.now(UTC) - span, span / count
