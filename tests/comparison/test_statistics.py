"""Seeded simulations. `benchmarks/comparisons.py` runs more of them."""

import numpy as np
import pytest

from benchmarks.comparisons import SCENARIOS, Scenario, rates, settled_by_the_labels_asked_for
from monitor.quality.differences import Side, mean_gap, quantile_gap
from monitor.quality.overlap import overlap_weights


def side(values, *clusters):
    even = np.full(len(values), 1 / len(values))
    return Side(np.array(values, float), even, [np.array(each) for each in clusters])


@pytest.mark.parametrize(
    ("name", "gain"),
    [
        ("Assigned by user, 300 users", 0),
        ("200 repeated questions", 1),
        ("B is paused during a fault", 0),
        ("B grows from 5% to 80%", 1),
    ],
)
def test_all_intervals_hold_where_plain_ones_do_not(name, gain):
    held, plainly, given = rates(SCENARIOS[name], gain, runs=60)
    assert held >= 0.9
    assert plainly < 0.25
    assert given > 0.9


def test_many_values_and_measures_bring_no_more_false_calls():
    held, plainly, _ = rates(Scenario(requests=1_000, values=4, scores=8), 0, runs=40)
    assert held >= 0.9
    assert plainly < 0.4


def test_the_labels_that_are_asked_for_usually_settle_it():
    found, _ = settled_by_the_labels_asked_for(Scenario(requests=1_500, labels=50), runs=60)
    assert 0.65 <= found <= 0.92


def test_one_users_complaints_prove_nothing_and_many_users_do():
    quiet, complaints = side([0] * 500, range(500)), [1] * 40 + [0] * 460
    one_user = [500] * 40 + list(range(501, 961))
    assert mean_gap(quiet, side(complaints, one_user), 0.025).low < 0
    assert mean_gap(quiet, side(complaints, range(500, 1_000)), 0.025).low > 0.04


def test_one_user_a_side_gives_no_interval_but_a_placeholder_on_both_is_no_user():
    first, second = [0, 0, 0, 1] * 100, [0, 1, 1, 1] * 100
    assert mean_gap(side(first, [0] * 400), side(second, [1] * 400), 0.025).low is None
    assert mean_gap(side(first, [0] * 400), side(second, [0] * 400), 0.025).low > 0.4


@pytest.mark.parametrize("value", [0, 1, 7, -1e100])
def test_values_that_never_vary_give_an_interval_around_0(value):
    for gap in (
        mean_gap(side([value] * 30), side([value] * 40), 0.025),
        quantile_gap(side([value] * 30), side([value] * 40), 0.5, 0.025),
    ):
        assert gap.low <= gap.second - gap.first == 0 <= gap.high


def test_a_high_quantile_of_few_values_has_no_interval():
    assert quantile_gap(side(range(50)), side(range(50)), 0.95, 0.025).low is None


def test_a_steady_split_weighs_all_alike_even_in_bursts_and_a_pause_is_left_out():
    random = np.random.default_rng(0)
    first, second = 10.0 * random.poisson(0.4, (2, 1_000))
    assert all(len(set(own[first + second > 0])) == 1 for own in overlap_weights(first, second))
    first, second = 1.0 + random.poisson(2, (2, 1_000))
    second[400:413] = 0
    assert np.flatnonzero(overlap_weights(first, second)[0] == 0).tolist() == [*range(400, 413)]


def test_a_hand_over_is_no_overlap():
    assert overlap_weights(np.array([900.0, 400, 0]), np.array([0.0, 500, 900])) is None
    assert overlap_weights(np.array([400.0]), np.array([500.0])) is not None
