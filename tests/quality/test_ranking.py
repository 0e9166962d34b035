import math

import pytest
import pytrec_eval
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.quality.ranking import rank_lists

TREC_NAMES = {
    "recall@5": "recall_5",
    "precision@5": "P_5",
    "hit_rate@5": "success_5",
    "mrr": "recip_rank",
    "ndcg@5": "ndcg_cut_5",
    "ndcg@10": "ndcg_cut_10",
}
doc_ids = st.sampled_from("abcdefghijkl")
labels = st.dictionaries(doc_ids, st.integers(0, 4), min_size=1)


def test_one_hit_out_of_five_relevant_is_not_a_perfect_ndcg():
    assert rank_lists([["a"]], [set("abcde")]).mean("ndcg@5") == pytest.approx(0.339, abs=5e-4)


def test_a_repeated_id_keeps_its_slot_and_earns_credit_once():
    rankings = rank_lists([["a", "a", "a", "a", "a", "b"]], [{"a", "b"}])
    assert rankings.mean("recall@5") == 0.5
    assert rankings.mean("precision@5") == 0.2
    assert rankings.mean("recall@6") == 1


def test_a_query_with_no_relevant_passage_is_left_out_of_the_mean():
    rankings = rank_lists([["a"], ["a"], ["a"]], [{"a"}, set(), {"a": 0}])
    assert rankings.mean("recall@5") == 1
    assert rankings.answerable.tolist() == [True, False, False]
    assert math.isnan(rankings.values("mrr")[1])


def test_an_empty_result_list_is_a_miss():
    rankings = rank_lists([[], [None, "a"]], [{"a"}, {"a"}])
    assert rankings.values("mrr").tolist() == [0, 0.5]
    assert rankings.values("mrr@1").tolist() == [0, 0]


def test_no_queries_have_no_mean():
    assert rank_lists([], []).mean("ndcg@10") is None


def test_an_unknown_metric_is_refused():
    with pytest.raises(ValueError, match="recall@0"):
        rank_lists([], []).values("recall@0")


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.tuples(st.lists(doc_ids, unique=True, min_size=1), labels), min_size=1, max_size=5),
    st.integers(1, 3),
)
def test_every_metric_equals_pytrec_eval(queries, min_grade):
    qrels = {str(n): graded for n, (_, graded) in enumerate(queries)}
    run = {str(n): {d: -float(r) for r, d in enumerate(ids)} for n, (ids, _) in enumerate(queries)}
    measures = {"recall", "P", "success", "recip_rank", "ndcg_cut"}
    expected = pytrec_eval.RelevanceEvaluator(qrels, measures, min_grade).evaluate(run)
    rankings = rank_lists([ids for ids, _ in queries], list(qrels.values()), min_grade)
    for metric, trec_name in TREC_NAMES.items():
        for n, value in enumerate(rankings.values(metric)):
            if max(qrels[str(n)].values()) >= min_grade:
                assert value == pytest.approx(expected[str(n)][trec_name])
            else:
                assert math.isnan(value)


@settings(derandomize=True, deadline=None)
@given(st.lists(doc_ids, max_size=20), st.sets(doc_ids, min_size=1))
def test_repeated_ids_never_lift_a_metric_above_one(retrieved, relevant):
    rankings = rank_lists([retrieved], [relevant])
    assert all(0 <= rankings.mean(metric) <= 1 + 1e-12 for metric in TREC_NAMES)
