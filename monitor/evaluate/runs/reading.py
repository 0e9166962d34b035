"""Reads a run file, and puts its queries in the order of a golden set."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from monitor.errors import InputError
from monitor.evaluate.formats import trec
from monitor.evaluate.formats.files import ascii_start, for_each_record, read_file
from monitor.evaluate.formats.names import CASE_ID, DOC_ID, QUESTION
from monitor.evaluate.golden.cases import Case, GoldenSet
from monitor.evaluate.runs import replies
from monitor.evaluate.runs.replies import Reply
from monitor.evaluate.runs.run import MISSING, Run
from monitor.passages.passage import Passage
from monitor.passages.results import SCORE, TENANT, Results, completed, read_result
from monitor.quality.questions import question_key
from monitor.tabular.fields import Fields, as_number

_KNOWN = ("query_id", "doc_ids", *CASE_ID, *QUESTION, *replies.LISTS, *DOC_ID, "rank", *SCORE)


def read_run(path: Path, golden: GoldenSet) -> Run:
    data = read_file(path)
    if trec.RUN.matches(ascii_start(data)):
        ids, lists = trec.read_run(data, str(path))
        return _with_abstentions(in_order(Run.of_lists(lists), ids, golden.ids), golden)
    if trec.QRELS.matches(ascii_start(data)):
        raise InputError(f"{path} holds TREC qrels, not a run. Are the two files swapped?")
    entries = _Entries()
    if data and not data.isspace():
        for_each_record(data, str(path), _KNOWN, entries.add, under="doc_ids")
    try:
        return entries.align(golden)
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None


def in_order(run: Run, queries: Sequence[str], wanted: Sequence[str | None]) -> Run:
    if queries == wanted:
        return run
    position: dict[str | None, int] = {query: index for index, query in enumerate(queries)}
    rows = np.array([position.get(query, -1) for query in wanted], np.int64)
    return run.take(rows, unused=sorted(set(queries).difference(wanted)))


def _with_abstentions(run: Run, golden: GoldenSet) -> Run:
    """A line for each result leaves no way but silence to say that nothing was found."""
    silent = {(n, MISSING) for n, case in enumerate(golden.described) if case.should_abstain}
    return replace(run, errors=dict(one for one in run.errors.items() if one not in silent))


class _Entries:
    """The queries of a run file, which has a record for each query or one for each result."""

    def __init__(self) -> None:
        self._whole: dict[str, Reply] = {}
        self._rows: dict[str, list[tuple[float | None, Passage]]] = {}
        self._asked: list[tuple[str, str | None, str]] = []

    def add(self, fields: Fields) -> None:
        key = fields.text(CASE_ID)
        if question := fields.text(QUESTION):
            tags = fields.get(("tags",))
            tenant = fields.text(TENANT) or (isinstance(tags, dict) and Fields(tags).text(TENANT))
            key = key or f"{tenant or ''}\n{question_key(question)}"
            self._asked.append((question, tenant or None, key))
        if not key:
            raise InputError("the record has neither a query_id nor a query")
        if fields.name(DOC_ID) and not fields.name(replies.RESULTS):
            self._add_result(key, fields)
        elif fields.name(replies.LISTS):
            entry = replies.parse_record(fields)
            if (first := self._whole.setdefault(key, entry)) is not entry and first != entry:
                raise InputError(f"the query {key.strip()[:80]!r} has two different result lists")
        else:
            raise InputError(replies.no_results_message(fields))

    def _add_result(self, key: str, fields: Fields) -> None:
        rows = self._rows.setdefault(key, [])
        if isinstance(fields.get(DOC_ID), list):
            raise InputError(f"{fields.name(DOC_ID)} holds a list. Call it doc_ids")
        if doc := fields.text(DOC_ID):
            passage = read_result(fields.values | {"chunk_id": doc})
            rank: float | None = len(rows)
            if order := fields.name(("rank", "distance")):
                rank = as_number(fields.get((order,)), order)
            elif fields.name(SCORE):
                rank, passage.score = None, as_number(passage.score, "score")
            rows.append((rank, passage))

    def align(self, golden: GoldenSet) -> Run:
        for key, rows in self._rows.items():
            if any(rank is None for rank, _ in rows):
                passages = replies.by_score([passage for _, passage in rows])
            else:
                passages = [passage for _, passage in sorted(rows, key=lambda row: row[0] or 0)]
            self._whole[key] = Reply(completed(Results.of(passages)))
        keys: Sequence[str | None] = golden.ids
        if self._asked and not self._whole.keys() >= set(golden.ids):
            keys = self._by_question(golden)
        run = in_order(Run.of(self._whole.values()), list(self._whole), keys)
        return _with_abstentions(run, golden) if self._rows else run

    def _by_question(self, golden: GoldenSet) -> list[str | None]:
        """A case whose id the run lacks may still be found by its question and tenant."""
        asked = {(question_key(question), tenant): key for question, tenant, key in self._asked}
        any_tenant = {question: key for (question, _), key in asked.items()}

        def key_of(case: Case) -> str | None:
            question = question_key(case.question)
            untenanted = asked.get((question, None))
            if case.tenant is None:
                return untenanted or any_tenant.get(question)
            return asked.get((question, case.tenant), untenanted)

        return [case.id if case.id in self._whole else key_of(case) for case in golden]
