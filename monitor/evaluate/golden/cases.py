"""What a golden set is: questions, each with the passages that answer it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from monitor.errors import InputError
from monitor.evaluate.formats.id_lists import IdLists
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

    def __post_init__(self) -> None:
        # Callers write a list of ids, and numbers for ids, as they would in a file.
        given = [self.relevant] if isinstance(self.relevant, str) else self.relevant
        grades = given.items() if isinstance(given, Mapping) else ((doc, 1) for doc in given)
        object.__setattr__(self, "id", str(self.id))
        object.__setattr__(self, "relevant", {str(doc): grade for doc, grade in grades})

    @property
    def tenant(self) -> str | None:
        return self.tags.get("tenant")


@dataclass(frozen=True)
class GoldenSet:
    ids: Sequence[str]
    labels: IdLists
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
        return cls(ids, IdLists.of([list(case.relevant) for case in listed], grades), listed)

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
