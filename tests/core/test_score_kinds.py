import random

import pytest

from monitor.pipelines import reading_for
from tests.support.workspace import configured, record, store


def falling(rng, low, high):
    return sorted((rng.uniform(low, high) for _ in range(5)), reverse=True)


def fused(rng, constant):
    other = rng.sample(range(12), 12)
    return sorted(1 / (constant + n) + (other[n] < 3) / (constant + other[n]) for n in range(8))[
        ::-1
    ]


@pytest.mark.parametrize(
    ("kind", "scores"),
    [
        ("similarity", lambda rng: falling(rng, 0.1, 0.9)),
        ("similarity", lambda rng: falling(rng, -0.3, 0.3)),
        ("distance", lambda rng: falling(rng, 0.1, 0.9)[::-1]),
        ("distance", lambda rng: falling(rng, 40, 300)[::-1]),
        ("bm25", lambda rng: falling(rng, 0, 25)),
        ("bm25", lambda rng: falling(rng, -12, -2)),
        ("rrf", lambda rng: fused(rng, 60)),
        ("rrf", lambda rng: fused(rng, 2)),
        ("scaled", lambda rng: [1, *falling(rng, 0, 1)]),
        ("unknown", lambda rng: [rng.random()]),
        ("none", lambda rng: [None, None]),
    ],
)
def test_the_kind_of_score_is_told_from_the_logs(ws, kind, scores):
    rng = random.Random(0)
    lists = [scores(rng) for _ in range(60)]
    store(ws, [record(retrieved_doc_ids=list(range(len(s))), retrieval_scores=s) for s in lists])
    reading = reading_for(ws, "default", None)
    assert reading.kind == kind
    assert reading.is_similarity == (kind == "similarity")


def test_a_declared_kind_wins_and_holds_for_its_pipeline_alone(ws):
    store(ws, [record(retrieval_scores=[0.9, 0.1], pipeline=name) for name in ("a", "b")])
    declared = configured(ws, scores={"pipelines": {"a": "distance"}})
    assert reading_for(declared, "a", None).kind == "distance"
    assert "declared" in reading_for(declared, "a", None).description
    assert reading_for(declared, "b", None).is_similarity
