"""Names the known ways in which retrieval goes wrong that a run shows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import median

from monitor.evaluate.golden.cases import Case
from monitor.evaluate.runs.replies import Retrieval
from monitor.passages.chunks import document_of
from monitor.passages.passage import Passage
from monitor.passages.texts import is_near_copy, letters
from monitor.quality.diagnosis import TOP
from monitor.quality.ranking import Rankings

_COMPARED = 500  # letters of each text
_COPY_SUFFIX = re.compile(r"(?:[\W_]+(?:dup(?:licate)?|copy|rev|v)[\W_]?\d*\)?| \(\d+\))+$", re.I)


@dataclass(frozen=True)
class Pattern:
    name: str
    description: str


def find_patterns(rankings: Rankings, sample: Sequence[tuple[Case, Retrieval]]) -> list[Pattern]:
    tops = [(case, one.final_passages[:TOP]) for case, one in sample if one.final_ids]
    found = (_ranked_too_low(rankings), _dominating(tops), _near_duplicates(tops))
    return [pattern for pattern in found if pattern]


def _ranked_too_low(rankings: Rankings) -> Pattern | None:
    shallow, deep = rankings.mean(f"recall@{TOP}"), rankings.mean("recall@20")
    if shallow is None or deep is None or deep - shallow < max(0.15, (1 - shallow) / 3):
        return None
    return Pattern(
        "ranked_too_low",
        f"Found, but ranked too low: recall is {deep:.2f} at k = 20 and {shallow:.2f} at k = {TOP}."
        " The index has the passages, so look at the ordering: add or check a reranker.",
    )


def _dominating(tops: Sequence[tuple[Case, Sequence[Passage]]]) -> Pattern | None:
    strays = Counter(
        doc
        for case, passages in tops
        for doc in {passage.source or document_of(passage.id) for passage in passages if passage.id}
        - _answering(case, passages)
    )
    documents = {*strays, *(document_of(doc) for case, _ in tops for doc in case.relevant)}
    if len(documents) <= TOP or not strays:
        return None
    doc, count = min(strays.items(), key=lambda item: (-item[1], item[0]))
    # In a small corpus every document turns up often.
    usual = median([n for other, n in strays.items() if other != doc] or [0]) / len(tops)
    if count < 4 or count / len(tops) < max(0.2, min(3 * usual, 0.9)):
        return None
    return Pattern(
        "one_document_dominates",
        f"One document dominates: {doc} is in the top {TOP} of {count / len(tops):.0%} of queries "
        "without answering them. Look for boilerplate, an overlong chunk or a broken embedding.",
    )


def _answering(case: Case, results: Sequence[Passage]) -> set[str]:
    sources = {**case.relevant_sources, **{one.id: one.source for one in results if one.source}}
    return {
        sources.get(doc) or document_of(doc) for doc, grade in case.relevant.items() if grade > 0
    }


def _near_duplicates(tops: Sequence[tuple[Case, Sequence[Passage]]]) -> Pattern | None:
    pairs = [pair for _, passages in tops if (pair := _alike_pair(passages))]
    if not pairs or len(pairs) < 0.1 * len(tops):
        return None
    return Pattern(
        "near_duplicates",
        f"Near-duplicates take up the top {TOP} in {len(pairs) / len(tops):.0%} of queries, such "
        f"as {' and '.join(pairs[0])}. Remove copies when indexing, or diversify the results.",
    )


def _alike_pair(passages: Sequence[Passage]) -> tuple[str, str] | None:
    described = [
        (p.id, _COPY_SUFFIX.sub("", p.id[-200:]), letters(p.text or "")[:_COMPARED])
        for p in passages
        if p.id
    ]
    for (one, stem, text), (other, other_stem, other_text) in combinations(described, 2):
        alike = is_near_copy(text, other_text) if text and other_text else stem == other_stem
        if alike:
            return one, other
    return None
