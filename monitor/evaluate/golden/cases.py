"""What a golden set is: questions, each with the passages that answer it."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from monitor.errors import InputError
from monitor.evaluate.formats.passage_lists import PassageLists
from monitor.passages.ids import derived_id, hash_text
from monitor.passages.passage import Passage
from monitor.quality.questions import question_key


@dataclass(frozen=True)
class Case:
    """One question of a golden set."""

    id: str
    question: str = ""
    """Empty in TREC qrels, which hold no text."""
    relevant: Mapping[str, float] = field(default_factory=dict)
    """The grade of each passage id. Above 0 is relevant."""
    reference_answer: str | None = None
    should_abstain: bool = False
    tags: Mapping[str, str] = field(default_factory=dict)
    passage_hashes: Mapping[str, str] = field(default_factory=dict)
    """A fingerprint of each passage's text when it was labelled."""
    extra: Mapping[str, object] = field(default_factory=dict)
    """Notes and whatever else the file held, kept for when it is written again."""
    relevant_texts: Mapping[str, str] = field(default_factory=dict)
    """By id. A list will do: one for each id, or in place of the ids."""
    relevant_sources: Mapping[str, str] = field(default_factory=dict)
    """The document that each passage is from, likewise."""

    def __post_init__(self) -> None:
        # Callers write a list of ids, and numbers for ids, as they would in a file.
        given = [self.relevant] if isinstance(self.relevant, str) else self.relevant
        grades = given.items() if isinstance(given, Mapping) else ((doc, 1) for doc in given)
        object.__setattr__(self, "id", str(self.id))
        relevant = {str(doc): grade for doc, grade in grades}
        docs = list(relevant) or _ids_from(self.relevant_texts)
        object.__setattr__(self, "relevant", relevant or dict.fromkeys(filter(None, docs), 1.0))
        for name in ("relevant_texts", "relevant_sources"):
            if not isinstance(values := getattr(self, name), Mapping):
                object.__setattr__(self, name, _by_id(name, docs, values))

    @property
    def passages(self) -> list[Passage]:
        """The labelled ones, in the order of `relevant`."""
        return [
            Passage(
                doc,
                text=self.relevant_texts.get(doc),
                source=self.relevant_sources.get(doc),
                text_hash=read_fingerprint(self.passage_hashes.get(doc, "")),
            )
            for doc in self.relevant
        ]

    def with_passages(self, graded: Iterable[tuple[Passage, float]]) -> "Case":
        """With these labels in place of its own."""
        labels = {passage.id: (passage, grade) for passage, grade in graded}
        passages = [passage for passage, _ in labels.values()]
        return replace(
            self,
            relevant={doc: grade for doc, (_, grade) in labels.items()},
            relevant_texts={one.id: one.text for one in passages if one.text},
            relevant_sources={one.id: one.source for one in passages if one.source},
            passage_hashes={
                one.id: fingerprint(one.text_hash) for one in passages if one.text_hash
            },
        )

    @property
    def tenant(self) -> str | None:
        return self.tags.get("tenant")


@dataclass(frozen=True)
class GoldenSet:
    ids: Sequence[str]
    labels: PassageLists
    described: Sequence[Case] = ()
    """Every case, or none where the file holds nothing but ids and grades."""

    @classmethod
    def of(cls, cases: Iterable[Case]) -> Self:
        listed = list(cases)
        if not listed or not all(isinstance(case, Case) for case in listed):
            raise InputError("A golden set is a file, or a list of one or more `Case`.")
        ids = [case.id for case in listed]
        if len(set(ids)) < len(ids):
            raise InputError("Two cases have the same id.")
        grades = [grade for case in listed for grade in case.relevant.values()]
        return cls(ids, PassageLists.of([list(case.relevant) for case in listed], grades), listed)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> Case:
        if self.described:
            return self.described[index]
        return Case(self.ids[index], relevant=dict(zip(*self.labels.row(index), strict=True)))

    def __iter__(self) -> Iterator[Case]:
        return (self[index] for index in range(len(self)))


def case_id(question: str, tenant: str | None) -> str:
    """The id of a case that has none. The same words are another question for another tenant."""
    text = f"{tenant or ''}\n{question_key(question)}"
    return "q-" + hashlib.blake2b(text.encode(), digest_size=6).hexdigest()


def fingerprint(text_hash: int) -> str:
    # The prefix keeps a spreadsheet from reading it as a number.
    return f"xxh3:{text_hash:016x}"


def read_fingerprint(text: str) -> int | None:
    return int(text[5:], 16) if text and re.fullmatch(r"xxh3:[0-9a-f]{16}", text, re.I) else None


def _ids_from(texts: Mapping[str, str] | Sequence[str | None]) -> list[str]:
    if isinstance(texts, Mapping):
        return list(texts)
    return [derived_id(hash_text(text)) if text else "" for text in _listed(texts)]


def _by_id(name: str, docs: Sequence[str], values: Sequence[str | None] | None) -> dict[str, str]:
    values = _listed(values)
    if values and len(values) != len(docs):
        raise InputError(f"{len(docs)} relevant ids have {len(values)} {name}")
    return {doc: value for doc, value in zip(docs, values, strict=False) if doc and value}


def _listed(values: Sequence[str | None] | None) -> Sequence[str | None]:
    return [values] if isinstance(values, str) else values or ()
