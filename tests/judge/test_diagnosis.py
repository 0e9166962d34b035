import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.passages.chunks import first_neighbour
from monitor.quality.diagnosis import STAGES, Facts, diagnose
from monitor.quality.grades import Claim, Grade

OTHERS = ["v", "w", "x", "y", "z"]
WORDS = [f"word{n}" for n in range(60)]
TEXT, NEXT_TEXT = " ".join(WORDS[:35]), " ".join(WORDS[25:])


def answered(*supports, relevance="full", agreement=None):
    return Grade("answered", tuple(Claim("the claim", s) for s in supports), relevance, agreement)


def stage(**facts):
    diagnosis = diagnose(Facts(**{"relevant": ["a"], "retrieved": ["a"]} | facts))
    return diagnosis and diagnosis.stage


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, None),
        ({"retrieved": OTHERS}, "never_retrieved"),
        ({"retrieved": []}, "never_retrieved"),
        ({"relevant": []}, "never_retrieved"),
        ({"relevant": ["a", "b"]}, "never_retrieved"),
        ({"relevant": None, "retrieved": []}, None),
        ({"retrieved": [*OTHERS, "a"]}, "lost_in_ranking"),
        ({"retrieved": [None] * 5 + ["a"]}, "lost_in_ranking"),
        ({"reranked": OTHERS}, "lost_in_ranking"),
        ({"retrieved": [*OTHERS, "a"], "reranked": ["a"]}, None),
        ({"relevant": ["guide#3"], "retrieved": ["guide#4"]}, "neighbouring_chunk"),
        ({"relevant": ["guide#3"], "retrieved": ["guide#40"]}, "never_retrieved"),
        ({"relevant": ["guide#3", "guide#4"], "retrieved": ["guide#4"]}, "never_retrieved"),
        ({"retrieved": ["b"], "texts": {"a": TEXT, "b": NEXT_TEXT}}, "neighbouring_chunk"),
        ({"retrieved": ["b"], "texts": {"a": TEXT, "b": TEXT.upper()}}, "wrong_source"),
        ({"retrieved": ["b"], "foreign": ["b"]}, "wrong_source"),
        (
            {"retrieved": ["b"], "texts": {"b": TEXT}, "reference": "word1 word2 word3"},
            "wrong_source",
        ),
        ({"retrieved": ["b"], "texts": {"b": TEXT}, "reference": "word1"}, "never_retrieved"),
        ({"unanswerable": True}, None),
    ],
)
def test_retrieval_is_diagnosed_without_a_judge(facts, expected):
    assert stage(**facts) == expected


@pytest.mark.parametrize(
    ("grade", "facts", "expected"),
    [
        (answered("supported"), {}, None),
        (answered("unsupported", "contradicted"), {}, "contradicts_passage"),
        (answered("supported", "unsupported"), {}, "unsupported_detail"),
        (answered("unsupported"), {"relevant": None}, "unsupported_detail"),
        (answered("unsupported"), {"retrieved": OTHERS}, "never_retrieved"),
        (answered("contradicted"), {"relevant": ["a", "b"]}, "contradicts_passage"),
        (answered("supported"), {"unanswerable": True}, "answers_unanswerable"),
        (answered("supported", agreement="agrees"), {"retrieved": OTHERS}, "wrong_source"),
        (answered("unsupported", agreement="agrees"), {"retrieved": OTHERS}, "never_retrieved"),
        (answered("supported", relevance="off_topic"), {}, "misses_the_question"),
        (answered("supported", agreement="disagrees"), {}, "misses_the_question"),
        (Grade("refused"), {}, "refuses_answerable"),
        (Grade("refused"), {"retrieved": OTHERS}, "never_retrieved"),
        (Grade("refused"), {"unanswerable": True}, None),
        (Grade("refused"), {"relevant": None}, None),
        (Grade("failed"), {"unanswerable": True}, None),
    ],
)
def test_a_grade_tells_generation_from_retrieval(grade, facts, expected):
    assert stage(grade=grade, **facts) == expected


def test_it_says_whether_the_reranker_or_the_cut_off_lost_the_passage():
    reranked = diagnose(Facts(relevant=["a"], retrieved=["a"], reranked=[*OTHERS, "a"]))
    cut = diagnose(Facts(relevant=["a"], retrieved=[*OTHERS, "a"]))
    assert reranked.detail == "a was retrieved at rank 1, and the reranker put it at 6."
    assert cut.detail == "a is at rank 6, past the top 5."


@pytest.mark.parametrize(
    "pattern",
    [
        "a.pdf#{}",
        "a::{}",
        "refunds_chunk_{}",
        "doc_17_{}",
        "kb/refunds:{}",
        "doc-7-c{}",
        "a#chunk-{}",
    ],
)
def test_chunks_are_recognised_by_their_numbers(pattern):
    assert first_neighbour(pattern.format(3), [pattern.format(4)])


@pytest.mark.parametrize(
    "pattern", ["{}", "d{}", "doc-{}", "acme/faq_{}", "kb_chunk{}x", "chunk_{}", "v1.{}"]
)
def test_documents_that_are_merely_numbered_are_not_neighbours(pattern):
    assert not first_neighbour(pattern.format(3), [pattern.format(4)])


ids = st.sampled_from([*OTHERS, "g#1", "g#2", "g#9"])


@given(st.sets(ids), st.lists(ids | st.none()), st.lists(ids))
def test_a_case_has_a_retrieval_stage_exactly_when_its_recall_is_under_one(relevant, first, second):
    diagnosis = diagnose(Facts(relevant=relevant, retrieved=first, reranked=second))
    passes = bool(relevant) and relevant <= set((second or first)[:5])
    assert (diagnosis is None) == passes
    assert passes or STAGES[diagnosis.stage].part == "retrieval"
