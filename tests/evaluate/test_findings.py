"""Segments, should-abstain cases, tenants and patterns."""

import pytest

from monitor.evaluate import Case, Gate, evaluate

TEXT = "To reset your password open the settings page, choose security and follow the link we send"


def cases(count, **fields):
    return [Case(str(n), f"question {n}", {f"d{n}": 1}, **fields) for n in range(count)]


def others(n, count):
    return [f"other{n}x{rank}" for rank in range(count)]


def patterns(reply):
    result = evaluate(cases(30), {str(n): reply(n) for n in range(30)})
    return {pattern.name: pattern.description for pattern in result.patterns}


def test_each_tag_value_is_a_segment_with_an_interval():
    golden = [
        Case(str(n), "?", {"a": 1}, tags={"level": "ab"[n % 2], "row": str(n)}) for n in range(40)
    ]
    result = evaluate(golden, {str(n): ["a"] * (n % 2) for n in range(40)})
    recall = {(one.tag, one.value): one.metrics["recall@5"] for one in result.segments}
    assert {key: one.value for key, one in recall.items()} == {("level", "a"): 0, ("level", "b"): 1}
    assert recall["level", "b"].low == pytest.approx(0.8316, abs=1e-3)


@pytest.mark.parametrize(
    ("answered", "strong", "weak", "rule"),
    [
        ([0.8, 0.3], [0.6, 0.2], [0.4, 0.2], "0.5 or more"),
        ([14.0, 3.0], [15.0, 2.0], [6.0, 2.0], "14 or more"),
        ([0.2, 0.9], [0.1, 0.9], [0.7, 0.9], "0.2 or less"),
    ],
)
def test_confidence_is_judged_on_the_retrievers_own_scale(answered, strong, weak, rule):
    golden = cases(1) + [Case(name, "?", should_abstain=True) for name in "abcde"]
    scores = {"0": answered, "a": strong, "b": weak, "c": weak}
    run = {name: {"doc_ids": ["d0", "x"], "scores": values} for name, values in scores.items()}
    result = evaluate(golden, run | {"d": []})
    assert result["false_confidence"] == 0.25
    assert rule in result.confidence_rule
    assert (result["recall@5"], result.counts["should_abstain"], [*result.errors]) == (1, 5, ["e"])


def test_without_scores_any_result_is_confident():
    golden = [Case(name, "?", should_abstain=True) for name in "ab"]
    assert evaluate(golden, {"a": ["x"], "b": []})["false_confidence"] == 0.5


@pytest.mark.parametrize("run", ["a Q0 x 1 0.9 run\n", "query_id,doc_id\na,x\n"])
def test_in_a_file_of_one_line_a_result_silence_is_abstaining(tmp_path, run):
    (tmp_path / "run").write_text(run)
    result = evaluate([Case(name, "?", should_abstain=True) for name in "ab"], tmp_path / "run")
    assert (result["false_confidence"], result.errors) == (0.5, {})


def test_a_passage_of_another_tenant_is_found_and_fails_a_gate(tmp_path):
    golden = [Case(name, "?", {f"{name}-faq": 1}, tags={"tenant": name}) for name in ("ax", "by")]
    (tmp_path / "corpus.csv").write_text("id,tenant\nlisted,by\nterms,public\n")
    ids = ["ax-faq", "by-faq", "by/7", "ax/7", "listed", "terms", "unknown"]
    run = {"ax": [*ids, {"id": "said", "metadata": {"tenant": "cz"}}], "by": ["by-faq"]}
    result = evaluate(golden, run, passages=tmp_path / "corpus.csv")
    assert {leak.doc_id: (leak.owner, leak.certain) for leak in result.leaks} == {
        "by-faq": ("by", False),
        "by/7": ("by", True),
        "listed": ("by", True),
        "said": ("cz", True),
    }
    assert Gate().check(result).failures == ["tenant_leaks is 3, over its ceiling of 0."]
    assert Gate(ceilings={"tenant_leaks": 3}).check(result).passed


def test_a_healthy_run_shows_no_pattern_even_on_a_small_corpus():
    assert patterns(lambda n: [f"d{n}", *others(n, 19)]) == {}
    assert patterns(lambda n: [f"d{n}", *(f"d{(n + step) % 8}x" for step in range(4))]) == {}


def test_answers_that_are_found_but_ranked_low_are_named():
    assert [*patterns(lambda n: [*others(n, 9), f"d{n}"])] == ["ranked_too_low"]


def test_a_document_that_turns_up_everywhere_is_named():
    found = patterns(lambda n: [f"d{n}", "terms", *others(n, 3)])
    assert "terms is in the top 5 of 100%" in found["one_document_dominates"]
    assert "one_document_dominates" in patterns(lambda n: ["terms"])


@pytest.mark.parametrize(
    "pair",
    [
        lambda n: [f"p{n}", f"p{n}_copy"],
        lambda n: [f"p{n}", f"p{n}"],
        lambda n: [{"id": f"p{n}", "text": TEXT}, {"id": f"r{n}", "text": f"{TEXT} you."}],
    ],
)
def test_near_duplicates_are_named(pair):
    assert [*patterns(lambda n: [f"d{n}", *pair(n)])] == ["near_duplicates"]


def test_ids_spelled_differently_are_pointed_out():
    [note] = evaluate(cases(1), {"0": ["D0"]}).notes
    assert "has 'd0', the results 'D0'" in note


def test_tag_values_that_differ_in_letter_case_are_one_segment():
    golden = [Case(level, "?", ["a"], tags={"level": level}) for level in ("Easy", "easy")]
    assert [(one.value, one.cases) for one in evaluate(golden, {}).segments] == [("Easy", 2)]
