"""A retriever's results for each case of a golden set, as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from monitor.evaluate.formats.passage_lists import DETAILS, PassageLists
from monitor.evaluate.runs.replies import Retrieval
from monitor.passages.passage import Passage
from monitor.quality.ranking import Ints

MISSING = "missing from the run"


@dataclass(frozen=True)
class Run:
    """One entry for each case, in the golden set's order."""

    retrieved: PassageLists
    reranked: PassageLists
    errors: Mapping[int, str] = field(default_factory=dict)
    """Why a case has no results, by its position."""
    answers: Mapping[int, tuple[str, str | None]] = field(default_factory=dict)
    """Each with the model that wrote it."""
    unused: Sequence[str] = ()
    """Queries in the file that the golden set does not have."""

    @classmethod
    def of_lists(cls, lists: PassageLists) -> Self:
        return cls(lists, lists.first(0))

    @cached_property
    def final(self) -> PassageLists:
        return self.reranked.or_else(self.retrieved)

    @property
    def has_texts(self) -> bool:
        return "texts" in self.retrieved.details

    def __getitem__(self, index: int) -> Retrieval:
        reranked = self.reranked.row(index)[0] if self.reranked.counts[index] else []
        answer, model = self.answers.get(index, (None, None))
        passages = self.retrieved.passages(index)
        return Retrieval(passages, reranked, answer, model, self.errors.get(index))

    def take(self, rows: Ints, unused: Sequence[str]) -> "Run":
        """These entries in this order. -1 is one that is missing."""
        places = list(enumerate(rows.tolist())) if self.errors or self.answers else []
        errors = dict.fromkeys(np.flatnonzero(rows < 0).tolist(), MISSING)
        errors |= {index: self.errors[row] for index, row in places if row in self.errors}
        answers = {index: self.answers[row] for index, row in places if row in self.answers}
        lists = self.retrieved.take(rows), self.reranked.take(rows)
        return Run(*lists, dict(sorted(errors.items())), answers, unused)

    def with_details(self, corpus: Mapping[str, Passage]) -> "Run":
        """What the retriever itself said about a passage stands."""
        encoded = self.retrieved.docs.dictionary_encode()
        known = [corpus.get(doc) or Passage() for doc in encoded.dictionary.to_pylist()]
        lists = self.retrieved
        for part in DETAILS:
            values = np.array([getattr(passage, part[:-1]) for passage in known], object)
            lists = lists.filled(part, values[encoded.indices.to_numpy()])
        return replace(self, retrieved=lists)
