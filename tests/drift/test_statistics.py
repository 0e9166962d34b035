"""Each statistic by itself, on values that can be checked by hand."""

from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import binom

from monitor.drift.detect import averages, cusum
from monitor.drift.detect.cooccurrence import Absences, Exposure, Graph, nearest_lists
from monitor.drift.detect.word_match import word_match
from monitor.drift.identity import Identities

approx = pytest.approx


def lists(*rows):
    return np.array([[*row, *[0] * (10 - len(row))] for row in rows], np.uint32)


def test_the_cumulative_sum_restarts_from_zero():
    climb = cusum.heights(np.array([1.0, -5, 2, 3]), 2)
    assert (climb.tolist(), cusum.run_start(climb)) == ([3, 0, 2, 5], 2)


def test_the_log_ratio_is_the_binomial_one():
    low, high = cusum.level(0.1), cusum.level(0.3)
    ratio = binom.logpmf(4, 10, 0.3) - binom.logpmf(4, 10, 0.1)
    assert 10 * cusum.log_ratio(0.4, low, high - low) == approx(ratio)


def test_a_share_at_the_edge_of_tolerance_seldom_climbs_high():
    hits = np.random.default_rng(0).random((200, 1_000)) < 0.1
    peaks = cusum.heights(cusum.log_ratio(hits, cusum.level(0.1), 0.15)).max(axis=1)
    assert (peaks >= 10).mean() <= 0.01


def test_onsets_and_steps_are_found():
    values = np.repeat([0.0, 1, 0.5], [60, 30, 40])
    assert cusum.rises_since(values, np.full(130, 0.1)).argmax() == 60
    assert (cusum.last_step(values, 5), cusum.last_step(values[90:], 5)) == (90, 0)


def test_effects_are_kept_where_they_are_real_and_dropped_where_they_are_noise():
    tenant, known = np.arange(2_000) % 2, np.ones(2_000, bool)
    noise = np.random.default_rng(1).normal(size=2_000)
    real = averages.additive_effects(noise + 4 * tenant - 2, known, [tenant])
    assert real[:2] == approx([-2, 2], abs=0.1)
    assert not averages.additive_effects(noise, known, [np.arange(2_000) % 24]).any()


def test_a_passages_effect_leaves_the_request_itself_out():
    known, passages = np.array([True, True, False, False]), np.array([[1], [1], [1], [2]])
    effects = averages.PassageEffects(known, passages)
    assert effects.of(np.array([5.0, 2, 9, 9])) == approx([2 / 2.5, 5 / 2.5, 7 / 3.5, 0])
    assert effects.guessed[-1] == 1


def test_the_deviation_between_days_leaves_out_sampling_noise():
    random, days = np.random.default_rng(2), np.arange(40_000) // 100
    values = random.normal(0, 0.3, 400)[days] + random.normal(size=40_000)
    assert averages.between_group_deviation(values, days) == approx(0.3, abs=0.03)
    assert averages.trailing_mean(np.array([2.0, 4, 6]), 2).tolist() == [1, 3, 5]


def test_fishers_z_leaves_out_unknown_pairs_and_is_zero_for_a_constant():
    one, other = np.array([1.0, 2, 3, 4, 5, np.nan]), np.array([2.0, 1, 4, 3, 5, 9])
    assert averages.fisher_z(one, other) == approx(np.arctanh(0.8))
    assert averages.fisher_z(one, np.ones(6)) == 0


def test_strangers_are_known_passages_that_never_met():
    graph = Graph(lists(*[[1, 2], [3, 4]] * 3))
    found = graph.strangers(graph.codes(lists([1, 2], [1, 3], [1, 2, 3], [1, 9])))
    assert found == approx([0, 1, 2 / 3, np.nan], nan_ok=True)
    assert nearest_lists(lists([4, 3, 9]), lists([1, 2], [3, 4], [5, 6])).tolist() == [1]


def test_an_absence_grows_while_companions_are_retrieved_and_ends_at_a_sighting():
    graph = Graph(lists(*[[1, 2], [3, 4]] * 3))
    codes, everyone = graph.codes(lists([1], [1], [1, 2], [1])), np.ones(4, bool)
    exposure = Exposure(graph, codes, everyone, {0: everyone}, Absences())
    each = (3 - 0.75) / 3 / 4
    entries, missed = exposure.missed(0)
    assert missed[exposure.passage[entries] == 2] == approx([each, 2 * each, 0, each])
    assert exposure.row[exposure.missed(1.5 * each)[0]].tolist() == [1]
    assert exposure.after(2).of([0], np.array([2, 4]))[0] == approx([2 * each, 0])


@pytest.mark.parametrize("others", [0, 70_000])
def test_company_and_absences_are_as_when_counted_one_by_one(others):
    """Lists are short, empty or hold a passage twice. The `others` make pairs need 64 bits."""
    random = np.random.default_rng(others)

    def drawn(count):
        return lists(*(random.integers(1, 25, random.integers(8)) + 10**6 for _ in range(count)))

    earlier, new, inside = drawn(60), drawn(80), random.random(80) < 0.5
    graph = Graph(np.vstack([np.arange(1, others + 1, dtype=np.uint32).reshape(-1, 10), earlier]))
    codes, size = graph.codes(new), len(graph.passages)
    met = Counter(pair for row in graph.codes(earlier) for pair in product(row[row > 0], repeat=2))
    expected, strangers = np.zeros((len(new), size)), []
    for place, row in enumerate(codes[:, :5]):
        for one in row[row > 0]:
            ranked = sorted((-n, b) for (a, b), n in met.items() if a == one and b != one)
            for times, other in ranked[:6]:
                chance = (-times - 0.75) / met[one, one]
                expected[place, other] += chance / 4 * (chance >= 0.03)
        unmet = [not met[a, b] for a, b in combinations(row, 2) if min(met[a, a], met[b, b]) >= 3]
        strangers.append(np.mean(unmet) if unmet else np.nan)
    absent, longest = np.zeros((2, size)), np.zeros(expected.shape)
    for place, row in enumerate(codes):
        for own in absent[: 1 + inside[place]]:
            own += expected[place]
            own[row] = 0
            longest[place] = np.maximum(longest[place], own * (expected[place] > 0))

    everyone = np.ones(len(new), bool)
    exposure = Exposure(graph, codes, everyone, {0: everyone, 1: inside}, Absences())
    entries, missed = exposure.missed(0.3)
    assert graph.strangers(codes) == approx(strangers, nan_ok=True)
    assert np.allclose(graph.expected(codes).toarray(), expected)
    assert len(entries) == (longest.round(4) >= 0.3).sum() > 0
    assert missed == approx(longest[exposure.row[entries], exposure.passage[entries]], abs=1e-4)
    assert np.allclose(exposure.after(len(new)).missed, absent)


def test_word_match_goes_by_stems_and_needs_no_spaces():
    assert word_match("resetting passwords", ["reset a password", "billing"]) == 0.75
    assert word_match("重置密码", ["如何重置密码"]) == 1
    assert np.isnan(word_match("?", ["anything"]))


def test_a_passage_outlasts_a_new_id_or_a_light_edit_and_not_another_text():
    text = "Refunds reach your account within five working days of the request."
    stored = {1 << 40: text, 2 << 40: text.replace("five", "ten"), 3 << 40: "403 Forbidden"}
    ids, texts = np.array([[7], [8], [7], [7]]), np.array([[1], [1], [2], [3]], np.uint64) << 40
    first = Identities().keys(ids[:1], texts[:1], None)

    keys = Identities().updated(ids[:1], texts[:1], first).keys(ids, texts, lambda _: stored)

    assert (keys == first).ravel().tolist() == [True, True, True, False]
