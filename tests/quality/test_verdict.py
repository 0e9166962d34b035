from collections import Counter
from random import Random

import numpy as np
import pytest

from benchmarks.collection import Collection
from benchmarks.verdict import SCENARIOS, missed_targets, simulate
from monitor.quality.labels import Label, agreement, settle
from monitor.quality.sampling import spread_sample
from monitor.quality.tally import Recalls, Tally, WeekLabels
from monitor.quality.verdict import Referee, Rule, WeeklyBaseline
from monitor.quality.weekly_verdict import WeekReferee
from monitor.weeks import Week

FIRST = Week.parse("2026-W01")


def judge(hits, labels=50, baseline=None, rule=None, incidents=()):
    referee = Referee(rule or Rule(), baseline and WeeklyBaseline(baseline, 0, (), "set"))
    verdicts = []
    for n, count in enumerate(hits):
        recalls = Recalls(labels, count, count)
        verdicts.append(referee.judge(FIRST.shift(n), recalls, incident=n in incidents).verdict)
        referee.record(FIRST.shift(n), recalls, verdicts[-1], incident=n in incidents)
    return verdicts, referee.baseline


@pytest.mark.parametrize(
    ("hits", "verdict"), [(50, "ok"), (38, "ok"), (37, "possible_drop"), (30, "drop"), (0, "drop")]
)
def test_more_than_five_percent_under_is_never_ok_and_exactly_five_is(hits, verdict):
    assert judge([hits], baseline=0.8)[0] == [verdict]


def test_the_plain_rule_calls_every_low_week_a_drop():
    assert judge([38, 37], baseline=0.8, rule=Rule(needs_evidence=False))[0] == ["ok", "drop"]


def test_low_weeks_are_pooled_until_they_confirm_each_other():
    assert judge([34, 34], baseline=0.8)[0] == ["possible_drop", "drop"]


def test_an_uncertain_baseline_needs_more_evidence():
    assert judge([40, 31])[0][-1] == "possible_drop"
    assert judge([40] * 8 + [31])[0][-1] == "drop"


def test_one_miss_out_of_one_is_not_a_drop():
    assert judge([0], labels=1, baseline=0.95)[0] == ["possible_drop"]


def test_a_disaster_does_not_condemn_the_weeks_after_it():
    verdicts, _ = judge([10, 37, 40, 37], baseline=0.8)
    assert verdicts == ["drop", "possible_drop", "ok", "possible_drop"]


@pytest.mark.parametrize("baseline", [None, 0.85, 0.9])
def test_a_week_is_not_condemned_by_the_fault_before_it(baseline):
    verdicts, _ = judge([90, 63, 79], labels=100, baseline=baseline)
    alone, _ = judge([90, 79], labels=100, baseline=baseline)
    assert verdicts[1:] == ["drop", alone[1]]


def test_weeks_are_not_pooled_across_the_end_of_an_incident():
    assert judge([36, 33], baseline=0.8, labels=50)[0][1] == "drop"
    assert judge([36, 33], baseline=0.8, incidents=[0])[0] == ["possible_drop"] * 2


def test_an_incident_lowers_the_evidence_needed_and_is_not_enough_alone():
    verdicts = [judge([hits], baseline=0.8, incidents=[0])[0][0] for hits in (38, 37, 35)]
    assert verdicts == ["ok", "possible_drop", "drop"]


@pytest.mark.parametrize(
    ("hits", "unanswerable", "verdict", "reason"),
    [
        (36, 4, "ok", None),
        (31, 9, "possible_drop", "unanswerable"),
        (24, 20, "drop", "unanswerable"),
        (20, 2, "drop", "recall"),
        # The same hits as ever, with the misses called unanswerable.
        (37, 13, "possible_drop", "unanswerable"),
    ],
)
def test_the_unanswerable_share_has_its_own_baseline(hits, unanswerable, verdict, reason):
    referee = WeekReferee()
    referee.follow(Rule())
    for n in range(3):
        referee.record(FIRST.shift(n), WeekLabels(Recalls(48, 37, 37), 50), "ok")
    judged = referee.judge(FIRST.shift(3), WeekLabels(Recalls(50 - unanswerable, hits, hits), 50))
    assert (judged.verdict, judged.reason) == (verdict, reason)


def test_the_baseline_holds_still_so_that_slow_decay_is_caught():
    verdicts, baseline = judge([40] * 8 + [39, 38, 37, 36, 35, 34, 33, 32])
    assert (verdicts[0], verdicts[-1]) == ("learning", "drop")
    assert (baseline.value, baseline.labels, baseline.source) == (0.8, 400, "learned")


def test_weeks_of_a_drop_stay_out_of_a_baseline_that_is_still_building():
    verdicts, baseline = judge([40, 40, 40, 35, 15, 15, 40])
    assert verdicts[3:] == ["possible_drop", "drop", "drop", "ok"]
    assert (baseline.value, baseline.labels, baseline.source) == (0.8, 200, "learning")


def test_a_low_week_that_proves_to_be_chance_joins_the_baseline():
    assert judge([40, 35])[1].value == 0.8
    assert judge([40, 35, 45])[1].labels == 150


@pytest.mark.parametrize(
    ("reviewed", "skipped", "misses", "shortfall"),
    [
        (50, 0, 0, None),
        (40, 0, 6, None),
        (48, 2, 6, None),
        (39, 0, 6, "too_few"),
        (49, 1, 0, "only_hits"),
        (45, 0, 0, "only_hits"),
        (48, 2, 1, "skipped"),
        (45, 5, 10, "skipped"),
    ],
)
def test_a_review_counts_only_where_the_blanks_cannot_be_the_misses(
    reviewed, skipped, misses, shortfall
):
    recalls = Recalls(reviewed, reviewed - misses, reviewed - misses)
    assert Tally(50, reviewed, skipped, misses, recalls).shortfall == shortfall


def test_every_request_has_the_same_chance_and_each_score_band_its_share():
    tops = np.append(np.random.default_rng(0).random(34), [np.nan] * 3)
    drawn = [spread_sample(tops, tops / 2, 10, Random(seed)) for seed in range(3700)]
    chances = Counter(position for sample in drawn for position in sample)
    assert all(len(set(sample)) == 10 for sample in drawn)
    assert [chances[n] for n in range(37)] == pytest.approx([1000] * 37, abs=100)

    tops = np.random.default_rng(0).permutation(1000) / 1000
    sample = spread_sample(tops, np.random.default_rng(1).random(1000), 50, Random(0))
    assert set(Counter((tops[sample] * 10).astype(int)).values()) == {5}


def label(reviewer, *relevant, **more):
    return Label(reviewer, frozenset(relevant), none_relevant=not relevant, **more)


def test_the_majority_settles_a_conflict_and_the_latest_label_a_tie():
    assert settle([label("a", "x"), label("b", "x"), label("c", "y")]).relevant == {"x"}
    assert settle([label("a", "x"), label("b", "y")]).relevant == {"y"}
    assert settle([label("a", "x"), label("b", unanswerable=True)]).unanswerable
    assert settle([label("a", missing=frozenset("m")), label("b")]).relevant == {"m"}
    assert settle([Label("a", notes="only a note")]) is None


def test_agreement_is_over_the_passages_of_shared_requests():
    found = agreement(
        [
            ("wxyz", [label("a", "x"), label("b", "x")]),
            ("wxyz", [label("a", "x"), label("b", "y")]),
            ("wxyz", [label("a", "x")]),
        ]
    )
    assert (found.requests, found.conflicts, found.share) == (2, 1, 0.75)
    assert found.kappa == pytest.approx(1 / 3)


@pytest.mark.parametrize("name", ["scifact", "xquad_en"])
def test_the_verdict_meets_its_targets_over_simulated_weeks(public_data, name):
    collection = Collection(public_data / name)
    figures = simulate(collection, {"default": SCENARIOS["default"]}, range(110))["default"]
    assert figures["healthy weeks judged"] >= 2000
    assert missed_targets(SCENARIOS["default"], figures) == []
