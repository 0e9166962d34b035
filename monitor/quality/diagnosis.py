"""Puts a failing case under the stage that most likely caused it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from monitor.passages import chunks, texts
from monitor.quality.grades import Grade

TOP = 5


@dataclass(frozen=True)
class Stage:
    title: str
    part: str
    """Retrieval or generation."""
    inspect: str
    """The first thing to look at."""


STAGES = {
    "answers_unanswerable": Stage(
        "Answers the unanswerable",
        "generation",
        "Check that the prompt allows a refusal, and that weak passages are held back by a "
        "score threshold.",
    ),
    "wrong_source": Stage(
        "Right answer from the wrong document or tenant",
        "retrieval",
        "Check the tenant and metadata filters, then look for copies and old versions.",
    ),
    "never_retrieved": Stage(
        "Never retrieved",
        "retrieval",
        "Check that the passage is in the index, then the filters and the embedding of the query.",
    ),
    "lost_in_ranking": Stage(
        "Retrieved, but lost by the reranker or the cut-off",
        "retrieval",
        "Compare its rank before and after reranking, and check how many passages are kept.",
    ),
    "neighbouring_chunk": Stage(
        "A neighbouring chunk was retrieved instead",
        "retrieval",
        "Look at where the document was cut: the chunk size and overlap, or adding neighbours.",
    ),
    "contradicts_passage": Stage(
        "Contradicts its passage",
        "generation",
        "Read the claim beside the passage, then check the prompt and the model that answers.",
    ),
    "unsupported_detail": Stage(
        "Adds unsupported detail",
        "generation",
        "Check that the prompt holds the model to the passages, and that all of them reach it.",
    ),
    "refuses_answerable": Stage(
        "Refuses an answerable question",
        "generation",
        "Check the prompt's rule for refusing, and that the passage is not cut from the context.",
    ),
    "misses_the_question": Stage(
        "Does not answer what was asked",
        "generation",
        "Check how the question is rewritten and placed in the prompt, then the reference answer.",
    ),
}
"""The most severe first, then in the order of the pipeline."""


@dataclass(slots=True)
class Diagnosis:
    stage: str
    """A key of STAGES."""
    detail: str
    """What points to it in this case. It can hold ids and words of the answer."""

    @property
    def title(self) -> str:
        return STAGES[self.stage].title

    @property
    def inspect(self) -> str:
        return STAGES[self.stage].inspect


# Not frozen, and with nothing lazy: a large run has one for each failing case.
@dataclass(slots=True, kw_only=True)
class Facts:
    """What is known about one case. Each optional fact makes the diagnosis sharper."""

    relevant: Collection[str] | None
    """Empty for a miss whose right passage nobody named. None where nobody has labelled it."""
    retrieved: Sequence[str | None]
    reranked: Sequence[str | None] | None = None
    unanswerable: bool = False
    texts: Mapping[str, str] = field(default_factory=dict)
    foreign: Collection[str] = ()
    """Passages that belong to another tenant."""
    reference: str | None = None
    grade: Grade | None = None
    missed: list[str] = field(init=False)
    found_any: bool = field(init=False)

    def __post_init__(self) -> None:
        relevant = set(self.relevant or ())
        self.missed = sorted(relevant.difference((self.reranked or self.retrieved)[:TOP]))
        self.found_any = len(self.missed) < len(relevant)

    @property
    def strays(self) -> list[str]:
        """The top results that are not relevant."""
        top = (self.reranked or self.retrieved)[:TOP]
        return [doc for doc in top if doc and doc not in (self.relevant or ())]

    def letters(self, doc: str) -> bytes:
        return texts.letters(self.texts.get(doc, ""))


def diagnose(facts: Facts) -> Diagnosis | None:
    """None for a case that passes. Retrieval is blamed first, since the answer depends on it."""
    if facts.unanswerable:
        if facts.grade and facts.grade.outcome == "answered":
            return Diagnosis("answers_unanswerable", "It answered where it should have declined.")
        return None
    generation = _generation(facts)
    if facts.relevant is None or (facts.found_any and not facts.missed):
        return generation
    # With a right passage in hand, the missing ones do not explain a contradiction.
    if facts.found_any and generation and generation.stage == "contradicts_passage":
        return generation
    return _wrong_source(facts) or _lost(facts) or _neighbour(facts) or _never_retrieved(facts)


def _wrong_source(facts: Facts) -> Diagnosis | None:
    if not (facts.foreign or facts.texts or facts.grade):
        return None
    strays = facts.strays
    if foreign := [doc for doc in strays if doc in facts.foreign]:
        return Diagnosis("wrong_source", f"{foreign[0]} belongs to another tenant.")

    def is_elsewhere(stray: str) -> bool:
        return not any(_same_document(facts, stray, doc) for doc in facts.missed)

    missed = [(doc, facts.letters(doc)) for doc in facts.missed if facts.texts.get(doc)]
    for stray in strays if missed else ():
        own = facts.letters(stray)
        for doc, text in missed:
            if texts.is_near_copy(own, text) and is_elsewhere(stray):
                return Diagnosis("wrong_source", f"{stray} is nearly the same text as {doc}.")
    if not (facts.grade or facts.reference):
        return None
    # Where the right passage or its document was in reach, the answer may have come from there.
    if facts.found_any or _lost(facts) or not all(map(is_elsewhere, strays)):
        return None
    if facts.grade and facts.grade.agreement == "agrees" and facts.grade.faithful:
        return Diagnosis("wrong_source", "The answer is right, but rests on other passages.")
    reference = texts.letters(facts.reference or "")
    for stray in strays:
        # A word or two, such as "yes" or a year, turns up anywhere.
        if texts.holds(facts.letters(stray), reference):
            return Diagnosis("wrong_source", f"{stray} holds the reference answer.")
    return None


def _lost(facts: Facts) -> Diagnosis | None:
    reranked = facts.reranked or ()
    for doc in facts.missed:
        if doc not in facts.retrieved and doc not in reranked:
            continue
        before, after = _rank(doc, facts.retrieved), _rank(doc, reranked)
        if before and reranked:
            fate = f"put it at {after}" if after else "dropped it"
            detail = f"{doc} was retrieved at rank {before}, and the reranker {fate}."
            return Diagnosis("lost_in_ranking", detail)
        return Diagnosis(
            "lost_in_ranking", f"{doc} is at rank {before or after}, past the top {TOP}."
        )
    return None


def _neighbour(facts: Facts) -> Diagnosis | None:
    for doc in facts.missed:
        stray = None if doc.isalnum() else chunks.first_neighbour(doc, facts.strays)
        if facts.texts.get(doc) and not stray:
            stray = next((one for one in facts.strays if _overlap(facts, one, doc)), None)
        if stray:
            return Diagnosis("neighbouring_chunk", f"{stray} was retrieved in place of {doc}.")
    return None


def _never_retrieved(facts: Facts) -> Diagnosis:
    if not (facts.reranked or facts.retrieved):
        detail = "The retriever found nothing."
    elif not facts.missed:
        detail = "No result is relevant, and nobody named the right passage."
    else:
        detail = f"{facts.missed[0]} is not among the results."
    return Diagnosis("never_retrieved", detail)


def _generation(facts: Facts) -> Diagnosis | None:
    grade = facts.grade
    if grade is None:
        return None
    if claims := grade.claims_that_are("contradicted"):
        return Diagnosis("contradicts_passage", f"The passages say otherwise: {claims[0]}")
    if claims := grade.claims_that_are("unsupported"):
        return Diagnosis("unsupported_detail", f"No passage says this: {claims[0]}")
    if grade.outcome == "refused" and facts.found_any:
        return Diagnosis(
            "refuses_answerable", f"It declined with a right passage in the top {TOP}."
        )
    if grade.relevance == "off_topic":
        return Diagnosis("misses_the_question", "The answer is off-topic.")
    if grade.agreement == "disagrees":
        return Diagnosis("misses_the_question", "The answer disagrees with the reference.")
    return None


def _same_document(facts: Facts, one: str, other: str) -> bool:
    return chunks.document_of(one) == chunks.document_of(other) or _overlap(facts, one, other)


def _overlap(facts: Facts, one: str, other: str) -> bool:
    ours, theirs = facts.letters(one), facts.letters(other)
    at_edge = texts.runs_into(ours, theirs) or texts.runs_into(theirs, ours)
    return at_edge and not texts.is_near_copy(ours, theirs)


def _rank(doc: str, docs: Sequence[str | None]) -> int | None:
    return docs.index(doc) + 1 if doc in docs else None
