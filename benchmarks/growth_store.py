"""A simulated store of any size, in which the corpus, the users and the labels grow with traffic.

It holds four whole weeks. All but the last are reviewed, and the last ends in an incident.
"""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import groupby
from random import Random

import duckdb

from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.review.importing import import_labels
from monitor.review.sampling import draw_sample
from monitor.store.traffic.append import append
from monitor.weeks import Week
from tests.support.review import as_csv, sheet_rows
from tests.support.workspace import encoded, store

NOW = datetime.now(UTC)
WEEKS = 4
LAST_WEEK = Week.containing(NOW, UTC).shift(-1)
START = LAST_WEEK.shift(1 - WEEKS).start(UTC)
RESULTS, PASSAGES_A_SUBJECT, PASSAGES_A_SOURCE = 8, 20, 4
# Only one round of requests is parsed. The others are copies, with other ids, times and users.
ROUNDS = 20
_COPY = """
    SELECT * REPLACE (
        'r' || n AS request_id, hash(n) AS id_hash, NULL AS place,
        $start::TIMESTAMPTZ + to_microseconds(n * $apart) AS timestamp,
        query || if(hash(n, 1) % 3 = 0, '', ' order ' || n) AS query,
        json_merge_patch(extra, {
            'user_id': 'user-' || hash(n // 3) % $users, 'session_id': 'session-' || n // 3
        }::JSON) AS extra,
        [score * $health FOR score IN retrieval_scores] AS retrieval_scores,
        top_score * $health AS top_score
    ) FROM (SELECT *, position + $first AS n FROM round) ORDER BY n
"""


class Simulation:
    def __init__(self, requests: int) -> None:
        self.requests, self._random = requests, Random(0)
        random = self._random
        words = ["".join(random.choices("etaoinshrdlucmfwyp", k=6)) for _ in range(8000)]
        self.subjects = [random.sample(words, 12) for _ in range(max(requests // 400, 30))]
        self.corpus = [
            {
                "id": f"p{n}",
                "text": " ".join(random.choices(words, k=30) + random.choices(own, k=10)),
                "source": f"kb/page-{n // PASSAGES_A_SOURCE}.md",
            }
            for first, own in enumerate(self.subjects)
            for n in range(first * PASSAGES_A_SUBJECT, (first + 1) * PASSAGES_A_SUBJECT)
        ]

    def record(self) -> dict:
        random = self._random
        subject = int(len(self.subjects) * random.random() ** 2)
        fails, first = subject % 25 == 3, subject * PASSAGES_A_SUBJECT
        found = random.sample(self.corpus[first : first + PASSAGES_A_SUBJECT], RESULTS)
        ids, best = [one["id"] for one in found], random.gauss(0.5 if fails else 0.8, 0.05)
        variant, thumb = random.choice("ab"), random.random() < (0.7 if fails else 0.15)
        return {
            "query": " ".join(random.sample(self.subjects[subject], 6)),
            "answer": "Sorry, I could not find that." if fails else found[0]["text"],
            "retrieved_doc_ids": ids,
            "retrieval_scores": [round(best - rank / 50, 4) for rank in range(RESULTS)],
            "retrieved_texts": [one["text"] for one in found],
            "retrieved_sources": [one["source"] for one in found],
            "reranked_doc_ids": random.sample(ids, 5) if variant == "b" else None,
            "retrieval_latency_ms": random.lognormvariate(3.6, 0.35),
            "total_latency_ms": random.lognormvariate(6.7, 0.4),
            "embedding_model": "embedder",
            "tags": {"variant": variant, "tenant": f"tenant-{random.randrange(5)}"},
            "answer_scores": {"groundedness": round(random.random(), 2)},
            "feedback": ("down" if thumb else "up") if random.random() < 0.08 else None,
        }

    def fill(self, ws) -> None:
        size, random = self.requests // ROUNDS, self._random
        data = [encoded(self.record() | {"timestamp": START}) for _ in range(size)]
        batch = build_batch(Payloads("http", data, str), RecordParser(ws.settings), NOW)
        apart = timedelta(weeks=WEEKS) // self.requests // timedelta(microseconds=1)
        with duckdb.connect() as connection:
            connection.register("round", batch.requests)
            for first in range(0, self.requests, size):
                given = {"start": START, "apart": apart, "users": self.requests // 50}
                given |= {"first": first, "health": 1 if first + size < self.requests else 0.7}
                copy = connection.sql(_COPY, params=given).to_arrow_table().drop_columns("n")
                append(ws.db, replace(batch, requests=copy.cast(batch.requests.schema)))
                batch = replace(batch, passages=batch.passages[:0])
        late = random.sample(range(self.requests), self.requests // 50)
        store(ws, [{"request_id": f"r{n}", "feedback": "up" if n % 5 else "down"} for n in late])
        store(ws, [{"request_id": f"bad-{n}", "query": n} for n in range(self.requests // 1000)])
        for week in map(LAST_WEEK.shift, range(1 - WEEKS, 0)):
            draw_sample(ws, "default", week, NOW)
            sheet = labelled(sheet_rows(ws, week))
            import_labels(ws, sheet, "sheet.csv", NOW, reviewer="ada", by_job=True)


def labelled(sheet: list[dict]) -> bytes:
    """The first passage answers six requests in seven."""
    rows = [
        row | {"relevant": int(place == 0 and number % 7 > 0)}
        for number, (_, own) in enumerate(groupby(sheet, lambda row: row["request_id"]))
        for place, row in enumerate(own)
    ]
    return as_csv(rows).encode()
