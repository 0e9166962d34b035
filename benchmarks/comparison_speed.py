"""The CPU time of a comparison, beside that of one query for each value's plain means.

python -m benchmarks.comparison_speed [REQUESTS]
"""

import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from monitor.comparison.operations import compare
from monitor.comparison.results import Question
from monitor.config.settings import Settings
from monitor.insights.answer_scores import score_series
from monitor.store.traffic import rollups
from monitor.workspace import open_workspace

START, SPAN, STEP = datetime(2026, 3, 2, tzinfo=UTC), timedelta(days=28), 100_000
SIMULATED = """
    INSERT INTO request_log_padded BY NAME
    SELECT n + 1 AS seq, md5(n::VARCHAR) AS request_id, hash(n) AS id_hash, 'default' AS pipeline,
        $start::TIMESTAMPTZ + to_microseconds(n * $apart) AS timestamp, now() AS received_at,
        'How do I change setting ' || hash(n, 1) % 300000 || ' of my account?' AS query,
        if(hash(n, 2) % 50 = 0, [], ['d' || hash(n, 3) % 5000, 'a', 'b']) AS retrieved_doc_ids,
        20 + hash(n, 4) % 50 AS retrieval_latency_ms, 400 + hash(n, 5) % 2000 AS total_latency_ms,
        MAP {'variant': if(hash(n, 6) % 50000 < 25000, 'a', 'b'), 'plan': 'team'} AS tags,
        if(hash(n, 7) % 10 = 0, if(hash(n, 8) % 5 = 0, 'down', 'up'), NULL) AS feedback,
        to_json({'user_id': hash(n, 6) % 50000, 'answer_scores': {
            'groundedness': hash(n, 9) % 100 / 100, 'tone': hash(n, 10) % 5
        }}) AS extra
    FROM range($first, $last) numbers(n)
"""
PLAIN_MEANS = """
    SELECT tags['variant'], avg((len(retrieved_doc_ids) = 0)::INT), avg((feedback = 'down')::INT),
        median(retrieval_latency_ms), median(total_latency_ms),
        avg((extra->'answer_scores'->'groundedness')::DOUBLE),
        avg((extra->'answer_scores'->'tone')::DOUBLE)
    FROM requests GROUP BY 1
"""


def cpu_seconds(work):
    work()
    began = time.process_time()
    work()
    return time.process_time() - began


def main(requests):
    with (
        tempfile.TemporaryDirectory() as folder,
        open_workspace(Settings(data_dir=Path(folder) / "data")) as ws,
    ):
        apart = SPAN // requests // timedelta(microseconds=1)
        for first in range(0, requests, STEP):
            stretch = {"first": first, "last": min(first + STEP, requests)}
            ws.db.execute(SIMULATED, {"start": START, "apart": apart} | stretch)
        rollups.roll_up(ws.db)
        end, step = START + SPAN, timedelta(hours=12)
        plain = cpu_seconds(lambda: ws.db.rows(PLAIN_MEANS))
        for name, work in {
            "The comparison": lambda: compare(ws, Question("variant"), end),
            "The charts of scores": lambda: score_series(ws, "default", START, end, step),
        }.items():
            seconds = cpu_seconds(work)
            print(f"{name}: {seconds:.2f} s of CPU, {seconds / plain:.1f} times the plain means")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
