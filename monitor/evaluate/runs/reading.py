"""Reads a run file, and puts its queries in the order of a golden set."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.errors import InputError
from monitor.evaluate.formats import headerless, trec
from monitor.evaluate.formats.columns import Columns, as_list, read_columns
from monitor.evaluate.formats.files import place_of_record, read_file
from monitor.evaluate.formats.names import CASE_ID, DOC_ID, QUESTION
from monitor.evaluate.formats.passage_lists import PassageLists
from monitor.evaluate.golden.cases import Case, GoldenSet
from monitor.evaluate.runs import replies
from monitor.evaluate.runs.parsing import by_score, parse_replies, run_of
from monitor.evaluate.runs.run import MISSING, Run
from monitor.passages.passage import Passage
from monitor.passages.presets import PRESETS
from monitor.passages.results import (
    PASSAGE_TEXT,
    SCORE,
    SOURCE,
    TENANT,
    read_result,
)
from monitor.quality.questions import question_key
from monitor.tabular import parquet
from monitor.tabular.fields import Fields, as_number
from monitor.tabular.reader import ascii_start

_OF_A_RESULT = (*DOC_ID, "rank", *SCORE, *PASSAGE_TEXT, *SOURCE, *TENANT, "metadata")
_KNOWN = ("query_id", "doc_ids", *CASE_ID, *QUESTION, "tags", *replies.FIELDS, *_OF_A_RESULT)
_UNDER = "doc_ids"


def read_run(path: Path, golden: GoldenSet, preset: str | None = None) -> Run:
    data = read_file(path)
    if lines := _in_columns(data, str(path), preset):
        return _with_abstentions(in_order(Run.of_lists(lines[1]), lines[0], golden.ids), golden)
    columns = Columns({}, 0)
    if data and not data.isspace():
        columns = read_columns(data, str(path), _KNOWN, partial(_prepared, preset=preset), _UNDER)
    try:
        return _aligned(columns, golden)
    except _Unreadable as error:
        where = place_of_record(data, str(path), _KNOWN, _UNDER, error.args[0])
        raise InputError(f"{path}, {where}: {error.args[1]}.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}.") from None


def _in_columns(
    data: bytes, name: str, preset: str | None
) -> tuple[list[str], PassageLists] | None:
    """A run that has only a query, a passage and their numbers on each line."""
    if data.startswith(parquet.MAGIC):
        return _scored_rows(parquet.read_parquet(data, name))
    start = ascii_start(data)
    if trec.RUN.matches(start):
        return trec.as_run(trec.read(data, name, trec.RUN))
    separator = headerless.separator_of(start, _KNOWN)
    run = separator and headerless.read_run(data, name, separator, PRESETS.get(preset or ""))
    if not run and trec.QRELS.matches(start):
        raise InputError(f"{name} holds TREC qrels, not a run. Are the two files swapped?")
    return run or None


def _scored_rows(table: pa.Table) -> tuple[list[str], PassageLists] | None:
    """As ranx saves them. Any other table, or one with a fault, is read row by row."""
    if tuple(table.column_names) != PRESETS["ranx"].columns or not len(table):
        return None
    queries, docs, scores = table.columns
    with suppress(pa.ArrowException):
        table.validate(full=True)
        ids = [pc.utf8_trim_whitespace(column.cast(pa.string())) for column in (queries, docs)]
        values = scores.cast(pa.float64()).to_numpy()
        is_whole = all(pc.all(pc.not_equal(one, ""), skip_nulls=False).as_py() for one in ids)
        if is_whole and np.isfinite(values).all():
            return trec.as_run(trec.Lines.of(ids[0], ids[1], values))
    return None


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


class _Unreadable(Exception):
    """A record's position, and what is wrong with it."""


def _prepared(fields: Fields, preset: str | None) -> replies.Record:
    return (
        fields.values
        if fields.name(DOC_ID) and not fields.name(replies.RESULTS)
        else replies.unwrapped(fields, preset)
    )


def _aligned(columns: Columns, golden: GoldenSet) -> Run:
    """A run file has a record for each query, or one for each result."""
    questions, tenants, keys = columns.texts(QUESTION), _tenants(columns), columns.texts(CASE_ID)
    for row in [row for row, key in enumerate(keys) if not key]:
        if not questions[row]:
            raise _Unreadable(row, "the record has neither a query_id nor a query")
        keys[row] = f"{tenants[row]}\n{question_key(questions[row])}"
    wanted: Sequence[str | None] = golden.ids
    if any(questions) and keys != wanted and not set(keys) >= set(wanted):
        wanted = _by_question(golden, list(zip(questions, tenants, keys, strict=True)))
    if columns.among(DOC_ID) and not columns.among(replies.RESULTS):
        lists = _gathered(columns, keys)
        run = run_of([{"results": passages} for passages in lists.values()])
        return _with_abstentions(in_order(run, list(lists), wanted), golden)
    run, problems = parse_replies(columns)
    for problem in problems.items():
        raise _Unreadable(*problem)
    first: dict[str, int] = {}
    for row, key in enumerate(keys if len(set(keys)) < len(keys) else ()):
        if first.setdefault(key, row) != row and run[first[key]] != run[row]:
            raise _Unreadable(row, f"the query {key.strip()[:80]!r} has two different result lists")
    return in_order(run, keys, wanted)


def _tenants(columns: Columns) -> list[str]:
    own, tags = columns.texts(TENANT), columns.first(("tags",))
    if tags is None:
        return own
    tagged = (Fields(one).text(TENANT) if isinstance(one, dict) else "" for one in as_list(tags))
    return [tenant or tag for tenant, tag in zip(own, tagged, strict=True)]


def _gathered(columns: Columns, keys: Sequence[str]) -> dict[str, list[Passage]]:
    """Each query's results, by rank or distance, else by score, else as they stand."""
    rows: dict[str, list[tuple[float, Passage]]] = {key: [] for key in keys}
    order = columns.among(("rank", "distance"))[:1]
    is_scored = not order and columns.among(SCORE)
    for row, fields in enumerate(columns.records()):
        try:
            if isinstance(fields.get(DOC_ID), list):
                raise InputError(f"{fields.name(DOC_ID)} holds a list. Call it doc_ids")
            if doc := fields.text(DOC_ID):
                passage = read_result(fields.values | {"chunk_id": doc})
                passage.score = as_number(passage.score, "score") if is_scored else passage.score
                rank = as_number(fields.get(order), order[0]) if order else row
                rows[keys[row]].append((rank, passage))
        except InputError as error:
            raise _Unreadable(row, error) from None
    ranked = {key: [one for _, one in sorted(own, key=itemgetter(0))] for key, own in rows.items()}
    return {key: by_score(own) for key, own in ranked.items()} if is_scored else ranked


def _by_question(golden: GoldenSet, queries: Sequence[tuple[str, str, str]]) -> list[str | None]:
    """A case whose id the run lacks may still be found by its question and tenant."""
    asked = {(question_key(text), tenant): key for text, tenant, key in queries if text}
    any_tenant = {question: key for (question, _), key in asked.items()}
    keys = {key for _, _, key in queries}

    def key_of(case: Case) -> str | None:
        question = question_key(case.question)
        untenanted = asked.get((question, ""))
        if case.tenant is None:
            return untenanted or any_tenant.get(question)
        return asked.get((question, case.tenant), untenanted)

    return [case.id if case.id in keys else key_of(case) for case in golden]
