import hashlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.config.judge import JudgeSettings
from monitor.judge import prompts
from monitor.judge.grading import grade_answers, passage_texts
from monitor.judge.series import same_model, series_of
from monitor.judge.summary import summarise
from monitor.quality.grades import HIGHER_IS_BETTER, Answer, Claim, Grade

PASSAGES = ("Refunds take five days.", "Shipping is free.")
GOOD = "Refunds take five days."


def summary_of(judge, *answers):
    return grade_answers(JudgeSettings(**judge.settings()), answers).summary


def means(summary):
    return {metric: estimate.value for metric, estimate in summary.metrics.items()}


def test_contradicted_and_unsupported_claims_are_reported_apart(judge):
    text = "Refunds take five days. Shipping is not free. We ship to Mars. Mars is red."
    assert means(summary_of(judge, Answer("q", text, PASSAGES))) == {
        "faithfulness": 0.25,
        "contradicted": 0.25,
        "unsupported": 0.5,
        "relevance": 1,
        "false_refusal": 0,
    }


def test_a_refusal_is_its_own_outcome_and_has_no_faithfulness(judge):
    summary = summary_of(judge, Answer("q", "I don't know.", PASSAGES), Answer("q", " ", PASSAGES))
    assert (summary.refused, means(summary)) == (2, {"false_refusal": 1})


def test_abstention_counts_only_unanswerable_questions(judge):
    texts = ["I don't know.", GOOD, "It is 42.", "It is 43."]
    unanswerable = [Answer("q", text, PASSAGES, unanswerable=True) for text in texts]
    summary = summary_of(judge, *unanswerable, Answer("q", GOOD, PASSAGES))
    assert (summary.metrics["abstention"].value, summary.metrics["abstention"].count) == (0.25, 4)
    assert summary.metrics["false_refusal"].count == 1


def test_relevance_and_agreement_with_the_reference(judge):
    texts = [GOOD, "The weather is fine.", "I don't know."]
    found = means(summary_of(judge, *(Answer("q", t, PASSAGES, "five days") for t in texts)))
    assert (found["relevance"], found["reference_agreement"]) == (0.5, pytest.approx(1 / 3))


def test_unknown_passages_give_no_faithfulness_but_no_passages_give_none_supported(judge):
    unknown = summary_of(judge, Answer("q", GOOD, None))
    assert "faithfulness" not in unknown.metrics
    assert "text of a passage is missing" in unknown.notes[0]
    assert means(summary_of(judge, Answer("q", GOOD, ())))["faithfulness"] == 0


def test_an_answer_is_checked_against_the_top_of_the_list_only_if_all_of_it_is_known():
    settings, texts = JudgeSettings(passages=2), {"a": "A", "b": "B"}
    assert passage_texts(settings, ["b", "a", "c"], texts) == ("B", "A")
    assert passage_texts(settings, ["a", "c"], texts) is None
    assert passage_texts(settings, ["a", None], texts) is None


claims = st.builds(Claim, st.just("c"), st.sampled_from(["supported", "unsupported"]))
grades = st.just(Grade("refused")) | st.builds(
    Grade,
    st.just("answered"),
    st.lists(claims, max_size=3).map(tuple),
    st.sampled_from(["full", "partial", "off_topic"]),
    st.sampled_from(["agrees", "partial", "disagrees"]),
)
cases = st.builds(Answer, *map(st.just, ("q", "a", (), "reference")), st.booleans())


@given(st.lists(st.tuples(cases, grades), min_size=2, max_size=8))
def test_a_failed_verdict_never_raises_a_mean(graded):
    settings = JudgeSettings()
    with_failure = [(graded[0][0], Grade("failed", error="Cut off.")), *graded[1:]]
    before, after = (summarise(settings, series_of(settings), g) for g in (graded, with_failure))
    assert after.failed == 1
    for metric in set(HIGHER_IS_BETTER) & set(before.metrics):
        assert after.metrics[metric].value <= before.metrics[metric].value + 1e-12


@pytest.mark.parametrize(("missing", "enough"), [(1, True), (2, False)])
def test_nine_in_ten_must_be_scored(judge, missing, enough):
    texts = [None] * missing + [GOOD] * (10 - missing)
    assert summary_of(judge, *(Answer("q", t, PASSAGES) for t in texts)).enough_scored is enough


def test_a_faithfulness_from_a_few_of_the_answers_is_not_enough(judge):
    unchecked = [Answer("q", GOOD, None)] * 8
    assert summary_of(judge, *unchecked).enough_scored
    summary = summary_of(judge, *unchecked, Answer("q", GOOD, PASSAGES))
    assert not summary.enough_scored
    assert "1 of 9" in summary.scored_detail


def test_it_says_when_the_judge_wrote_the_answers(judge):
    assert summary_of(judge, Answer("q", GOOD, PASSAGES, llm_model="other")).notes == []
    [note] = summary_of(judge, Answer("q", GOOD, PASSAGES, llm_model="acme/Stand-In")).notes
    assert "The judge is the model that wrote 1 of these" in note


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("openai/GPT-4o", "gpt-4o-2024-08-06", True),
        ("llama3.1:latest", "llama-3.1", True),
        ("gpt-4o", "gpt-4o-mini", False),
        ("llama3:8b", "llama3:70b", False),
    ],
)
def test_spellings_of_one_model_are_recognised(one, other, same):
    assert same_model(one, other) is same


def test_a_model_that_changes_behind_its_alias_is_another_series(judge):
    before = summary_of(judge, Answer("q", GOOD, PASSAGES)).series
    judge.served_as = "stand-in-2"
    after = summary_of(judge, Answer("another", GOOD, PASSAGES)).series
    assert before == "stand-in, prompts v1, top 10"
    assert after == "stand-in (served as stand-in-2), prompts v1, top 10"


def test_the_prompts_cannot_change_without_their_version():
    answer = Answer("q", "a", ("p",), "r")
    sent = [
        (p.instructions, p.data)
        for p in (prompts.claims_prompt(answer), prompts.response_prompt(answer))
    ]
    digest = hashlib.sha256(json.dumps(sent).encode()).hexdigest()[:12]
    assert (prompts.VERSION, digest) == (1, "d0f196542a45")
