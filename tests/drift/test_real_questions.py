"""BANKING77's customer questions, each asked once, with five BM25 results logged."""

import pytest

from benchmarks.drift_detectors import Product
from benchmarks.drift_indexes import Index
from benchmarks.drift_users import Users
from tests.drift.scenes import changed, rescored


@pytest.fixture(scope="module")
def following(public_data, tmp_path_factory):
    """The alerts that 1,000 requests raise, after ten healthy days."""
    users = Users(Index(public_data / "banking77", "bm25"), seed=0, repeats=0, history=5_000)
    history = list(users.records(users.before(), scores=True, texts=False))
    ragmon = Product(tmp_path_factory.mktemp("banking77"), history)
    assert ragmon.while_learning == []

    def alerts(change, edit=list):
        records = users.records(users.after(change, 1_000), scores=True, texts=False)
        return [one.signal for one in ragmon.after(edit(records))[0]]

    return alerts


@pytest.mark.parametrize("change", ["healthy", "new_ids", "daily_new_ids", "topic_surge"])
def test_a_harmless_change_is_no_alert(following, change):
    assert following(change) == []


def test_lost_passages_are_an_alert(following):
    assert following("lost10") == ["silent_passages"]


def test_scores_that_fall_are_an_alert_for_a_cut_query_and_not_for_another_scale(following):
    assert len(following("cut_query")) == 1
    assert following("healthy", lambda r: rescored(r, lambda s: [0.6 * one for one in s])) == []


def test_a_higher_scale_in_an_arm_that_has_no_tag_is_no_alert(following):
    def doubled(record, _):
        return {"retrieval_scores": [1.8 * score for score in record["retrieval_scores"]]}

    assert following("healthy", lambda records: changed(records, doubled, 0.5)) == []
