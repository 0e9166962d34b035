"""A retriever's results for each case of a golden set, as columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, repeat
from typing import Self

import numpy as np
import pyarrow as pa

from monitor.evaluate.formats.passage_lists import DETAILS, PassageLists
from monitor.evaluate.runs.replies import Reply, Retrieval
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
    def of(cls, replies: Iterable[Reply]) -> Self:
        listed = [Reply(error=one.error) if one.error else one for one in replies]
        results = [one.results for one in listed]
        counts = [len(one.ids) for one in results]

        def column(part: str) -> list[object]:
            given = [getattr(one, part) for one in results]
            filled = (some or repeat(None, n) for some, n in zip(given, counts, strict=True))
            return list(chain.from_iterable(filled)) if any(given) else []

        retrieved = PassageLists(
            np.array(counts, np.int64),
            pa.array(column("ids"), pa.string()).fill_null(""),
            np.array(column("scores") or np.full(sum(counts), np.nan), np.float64),
            {part: np.array(some, object) for part in DETAILS if any(some := column(part))},
        )
        return cls(
            retrieved,
            PassageLists.of([one.reranked for one in listed]),
            {index: one.error for index, one in enumerate(listed) if one.error},
            {
                index: (one.answer, one.llm_model)
                for index, one in enumerate(listed)
                if one.answer is not None
            },
        )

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
        details = dict(self.retrieved.details)
        for part in DETAILS:
            if any(values := [getattr(passage, part[:-1]) for passage in known]):
                lent = np.array(values, object)[encoded.indices.to_numpy()]
                own = details.get(part, lent)
                details[part] = np.where(own.astype(bool), own, lent)
        return replace(self, retrieved=replace(self.retrieved, details=details))
