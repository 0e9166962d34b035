"""A retriever's results for each case of a golden set, and how they are read from a file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from monitor.errors import InputError
from monitor.evaluate.formats import trec
from monitor.evaluate.formats.files import ascii_start, for_each_record, read_file
from monitor.evaluate.formats.id_lists import IdLists
from monitor.evaluate.formats.names import CASE_ID, DOC_ID, QUESTION
from monitor.evaluate.golden.cases import Case, GoldenSet
from monitor.evaluate.runs import retrieval
from monitor.evaluate.runs.plain_runs import read_plain_run
from monitor.evaluate.runs.retrieval import Passage, Retrieval
from monitor.passages.results import TENANT
from monitor.quality.questions import question_key
from monitor.tabular.fields import Fields, as_number

MISSING = "missing from the run"
_LISTS = (*retrieval.RESULTS, *retrieval.RERANKED, "error")
_KNOWN = ("query_id", "doc_ids", *CASE_ID, *QUESTION, *_LISTS, *DOC_ID, "rank", *retrieval.SCORE)


@dataclass(frozen=True)
class Run:
    """One entry for each case, in the golden set's order."""

    final: IdLists
    errors: Mapping[int, str]
    """Why a case has no results, by its position."""
    described: Sequence[Retrieval] = ()
    """Every retrieval, or none where the file holds nothing but ids and scores."""
    unused: Sequence[str] = ()
    """Queries in the file that the golden set does not have."""

    @classmethod
    def of(cls, retrievals: Sequence[Retrieval], unused: Sequence[str] = ()) -> Self:
        errors = {index: one.error for index, one in enumerate(retrievals) if one.error}
        final = IdLists.of([() if one.error else one.final_ids for one in retrievals])
        return cls(final, errors, retrievals, unused)

    @property
    def has_answers(self) -> bool:
        return any(one.answer is not None for one in self.described)

    def __getitem__(self, index: int) -> Retrieval:
        if self.described:
            return self.described[index]
        docs, scores = self.final.row(index)
        known = [score if math.isfinite(score) else None for score in scores]
        return Retrieval(list(map(Passage, docs, known)), error=self.errors.get(index))


def read_run(path: Path, golden: GoldenSet) -> Run:
    data = read_file(path)
    if trec.RUN.matches(ascii_start(data)):
        run = _by_id(*trec.read_run(data, str(path)), golden)
        # A line for each result leaves no way but silence to say that nothing was found.
        abstains = {index for index, case in enumerate(golden.described) if case.should_abstain}
        return replace(run, errors={n: why for n, why in run.errors.items() if n not in abstains})
    if trec.QRELS.matches(ascii_start(data)):
        raise InputError(f"{path} holds TREC qrels, not a run. Are the two files swapped?")
    if plain := read_plain_run(data):
        run = _by_id(plain.ids, plain.results, golden)
        # A case whose id is missing may still be found by its question.
        if not (run.errors and plain.has_questions):
            return run
    entries = _Entries()
    if data.strip():
        for_each_record(data, str(path), _KNOWN, entries.add, under="doc_ids")
    try:
        return entries.align(golden)
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None


def _by_id(ids: list[str], lists: IdLists, golden: GoldenSet) -> Run:
    if ids == golden.ids:
        return Run(lists, {})
    position = {query: index for index, query in enumerate(ids)}
    rows = np.array([position.get(query, -1) for query in golden.ids], np.int64)
    errors = dict.fromkeys(np.flatnonzero(rows < 0).tolist(), MISSING)
    return Run(lists.take(rows), errors, unused=sorted(position.keys() - set(golden.ids)))


class _Entries:
    """The queries of a run file, which has a record for each query or one for each result."""

    def __init__(self) -> None:
        self._whole: dict[str, Retrieval] = {}
        self._rows: dict[str, list[tuple[float | None, Passage]]] = {}
        self._by_question: dict[tuple[str, str | None], str] = {}
        self._any_tenant: dict[str, str] = {}

    def add(self, fields: Fields) -> None:
        question = question_key(fields.text(QUESTION))
        tags = fields.get(("tags",))
        tenant = fields.text(TENANT) or Fields(tags if isinstance(tags, dict) else {}).text(TENANT)
        key = fields.text(CASE_ID) or (question and f"{tenant}\n{question}")
        if not key:
            raise InputError("the record has neither a query_id nor a query")
        if question:
            self._by_question[question, tenant or None] = key
            self._any_tenant[question] = key
        if fields.name(DOC_ID) and not fields.name(retrieval.RESULTS):
            self._add_result(key, fields)
        elif fields.name(_LISTS):
            entry = retrieval.parse_record(fields)
            if self._whole.setdefault(key, entry) != entry:
                raise InputError(f"the query {key.strip()[:80]!r} has two different result lists")
        else:
            raise InputError(retrieval.no_results_message(fields))

    def _add_result(self, key: str, fields: Fields) -> None:
        rows = self._rows.setdefault(key, [])
        if isinstance(fields.get(DOC_ID), list):
            raise InputError(f"{fields.name(DOC_ID)} holds a list. Call it doc_ids")
        if doc := fields.text(DOC_ID):
            passage = replace(retrieval.parse_passage(fields.values), id=doc)
            rank: float | None = len(rows)
            if order := fields.name(("rank", "distance")):
                rank = as_number(fields.get((order,)), order)
            elif fields.name(retrieval.SCORE):
                rank, passage = None, replace(passage, score=as_number(passage.score, "score"))
            rows.append((rank, passage))

    def align(self, golden: GoldenSet) -> Run:
        for key, rows in self._rows.items():
            if any(rank is None for rank, _ in rows):
                passages = retrieval.by_score([passage for _, passage in rows])
            else:
                passages = [passage for _, passage in sorted(rows, key=lambda row: row[0] or 0)]
            self._whole[key] = Retrieval(passages)
        keys = [self._key(case) for case in golden]
        found = [
            self._whole[key]
            if key
            else Retrieval(error=None if case.should_abstain and self._rows else MISSING)
            for case, key in zip(golden, keys, strict=True)
        ]
        return Run.of(found, unused=sorted(self._whole.keys() - set(keys)))

    def _key(self, case: Case) -> str | None:
        if case.id in self._whole:
            return case.id
        question = question_key(case.question)
        untenanted = self._by_question.get((question, None))
        if case.tenant is None:
            return untenanted or self._any_tenant.get(question)
        return self._by_question.get((question, case.tenant), untenanted)
