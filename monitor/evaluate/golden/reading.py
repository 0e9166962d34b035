"""Reads a golden set from JSON Lines, JSON, CSV, Parquet, a workbook, a BEIR folder or qrels."""

import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

from monitor.errors import InputError
from monitor.evaluate.formats import headerless, trec
from monitor.evaluate.formats.files import for_each_record, read_file
from monitor.evaluate.formats.names import CASE_ID, QUESTION
from monitor.evaluate.golden import labels
from monitor.evaluate.golden.cases import Case, GoldenSet, case_id
from monitor.evaluate.golden.labels import ONE_PASSAGE, RELEVANT, Graded, read_labels
from monitor.passages.presets import PRESETS, preset_named, recognised
from monitor.passages.results import TENANT
from monitor.quality.questions import question_key
from monitor.tabular.fields import Fields, Names, as_collection, as_flag, as_text
from monitor.tabular.reader import ascii_start
from monitor.tabular.rows import column_name

ANSWER = (
    *("reference_answer", "expected_answer", "gold_answer", "reference", "ground_truth"),
    *("expected_output", "answer"),
)
ABSTAIN = ("should_abstain", "unanswerable", "abstain", "is_impossible", "no_answer")
_NOTES = ("notes", "note", "comment", "comments", "candidate_doc_ids", "retrieval_context")
_NOT_TAGS = ("tags", "metadata", "answerable", "passage_hashes", "text", "passage", "rank")
KNOWN = dict.fromkeys(
    ("id", "question", "relevant_doc_ids", "reference_answer", "should_abstain", "tags")
    + (CASE_ID + QUESTION + RELEVANT + ONE_PASSAGE + ANSWER + ABSTAIN + _NOT_TAGS)
    + (labels.GRADE + labels.GRADES + labels.TEXTS[:-1] + labels.SOURCES)
)
_BEIR_QRELS = ("qrels.tsv", "qrels/test.tsv", "qrels/dev.tsv", "qrels/train.tsv")


def read_golden(path: str | PathLike[str], preset: str | None = None) -> GoldenSet:
    """The golden set in a file of any supported format, or in a BEIR folder."""
    file = Path(path)
    if file.is_dir():
        file = _beir_qrels(file)
    data = read_file(file)
    start, named = ascii_start(data), preset_named(preset) if preset else None
    if trec.QRELS.matches(start):
        return GoldenSet(*trec.as_qrels(trec.read(data, str(file), trec.QRELS), str(file)))
    if trec.RUN.matches(start):
        raise InputError(f"{file} is a TREC run, not a golden set. Are the two files swapped?")
    if separator := headerless.separator_of(start, KNOWN):
        golden = GoldenSet(*headerless.read_qrels(data, str(file), separator, named))
        has_queries = _beir_queries(file).is_file()
        return GoldenSet.of(_with_beir_queries(list(golden), file)) if has_queries else golden
    cases = parse_cases(data, str(file), preset)
    if not cases:
        raise InputError(f"{file} has no cases.")
    if not any(case.question for case in cases):
        cases = _with_beir_queries(cases, file)
    return GoldenSet.of(cases)


def parse_cases(data: bytes, name: str, preset: str | None = None) -> list[Case]:
    """Rows about the same case add up, so a file may have a row for each passage."""
    cases: dict[str, Case] = {}
    graded: dict[str, dict[str, Graded]] = {}
    columns: set[str] = set()

    def add_row(first: Case, case: Case) -> None:
        if case.question and question_key(case.question) != question_key(first.question):
            raise InputError(f"the id {case.id!r} is used for two different questions")
        if case.id not in graded:
            graded[case.id] = _by_id(first)
        for doc, label in _by_id(case).items():
            if graded[case.id].setdefault(doc, label)[1] != label[1]:
                raise InputError(f"passage {doc!r} has two different grades for this question")
        if case.should_abstain:
            cases[case.id] = replace(first, should_abstain=True)

    def take(fields: Fields) -> None:
        fields, unused = _by_preset(fields, preset)
        columns.update(fields.values)
        case = _case(fields, unused)
        if not (
            case.question or case.relevant or case.should_abstain or fields.get(RELEVANT) == []
        ):
            return  # A footer or a row of totals.
        first = cases.setdefault(case.id, case)
        if first is not case:
            add_row(first, case)
        if cases[case.id].should_abstain and any(
            grade > 0 for _, grade in (graded.get(case.id) or _by_id(case)).values()
        ):
            raise InputError("a case that should abstain cannot have a relevant passage")

    for_each_record(data, name, KNOWN, take, under="relevant_doc_ids")
    if columns and columns.isdisjoint((*labels.NAMES, *ABSTAIN)):
        raise InputError(
            f"{name} does not say which passages are relevant. Call that field relevant_doc_ids, "
            f"or relevant_texts. It has: {', '.join(sorted(columns)[:20])}."
        )
    cases |= {key: cases[key].with_passages(known.values()) for key, known in graded.items()}
    return list(cases.values())


def _by_id(case: Case) -> dict[str, Graded]:
    return {passage.id: (passage, case.relevant[passage.id]) for passage in case.passages}


def _by_preset(fields: Fields, named: str | None) -> tuple[Fields, Names]:
    """With a tool's fields under the usual names, and those of them that are no tags."""
    name = named or recognised("case", fields.values)
    if not name:
        return fields, ()
    shape = PRESETS[name].case
    # RAGAS saves NaN for an answer that it could not write.
    given = {key: None if value != value else value for key, value in fields.values.items()}
    found = shape.read(dict(given))
    usual = {key: value for key, value in found.items() if key != "unused" and value}
    return Fields(usual | given), shape.paths.get("unused", ())


def _case(fields: Fields, unused: Names = ()) -> Case:
    question = fields.text(QUESTION)
    if not question and not fields.name(ONE_PASSAGE):
        question = fields.text(("text",))
    graded = read_labels(fields)
    others = {name: value for name, value in fields.values.items() if name not in KNOWN}
    if any(passage.text for passage, _ in graded):
        others.pop(fields.name((*labels.TEXTS, *labels.CONTEXT)) or "", None)
    tags = _tags(fields, {name: value for name, value in others.items() if name not in unused})
    given_id = fields.text(CASE_ID)
    if not given_id and not question:
        raise InputError("the case has neither a question nor an id")
    return Case(
        id=given_id or case_id(question, tags.get("tenant")),
        question=question,
        reference_answer=fields.text(ANSWER) or None,
        should_abstain=_should_abstain(fields),
        tags=tags,
        extra={
            name: value
            for name, value in others.items()
            if value and (name in unused or _is_extra(name, value))
        },
    ).with_passages(graded)


def _is_extra(name: str, value: object) -> bool:
    return name in _NOTES or isinstance(value, list | dict)


def _should_abstain(fields: Fields) -> bool:
    if not fields.name((*ABSTAIN, "answerable")):
        return False
    inverted = fields.get(ABSTAIN) is None and fields.get(("answerable",)) is not None
    value = fields.get(("answerable",) if inverted else ABSTAIN)
    flag = as_flag(value)
    if flag is None:
        raise InputError(f"should_abstain must be yes or no, not {as_text(value)[:40]!r}")
    return flag != inverted


def _tags(fields: Fields, others: Mapping[str, object]) -> dict[str, str]:
    """Those under `tags` and `metadata`, and every plain field that means nothing else."""
    given = dict(others)
    for name in fields.among(("metadata", "tags")):
        items = as_collection(fields.values[name])
        if not isinstance(items, dict):
            words = [as_text(item) for item in items if not isinstance(item, dict)]
            parts = [re.split(r"\s*[=:]\s*", word, maxsplit=1) for word in words]
            items = {part[0]: part[1] if len(part) > 1 else "yes" for part in parts}
        for key, value in items.items():
            if isinstance(value, list) and all(isinstance(item, str) for item in value):
                value = ", ".join(value)
            given[column_name(key)] = value
    return {
        "tenant" if key in TENANT else key: text
        for key, value in given.items()
        if not _is_extra(key, value) and (text := as_text(value))
    }


def _beir_qrels(folder: Path) -> Path:
    for name in _BEIR_QRELS:
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"{folder} is a folder without BEIR's qrels.tsv or qrels/test.tsv.")


def _beir_queries(qrels: Path) -> Path:
    """BEIR keeps the questions beside the qrels file or its folder."""
    folder = qrels.absolute().parent
    return (folder.parent if folder.name == "qrels" else folder) / "queries.jsonl"


def _with_beir_queries(cases: list[Case], qrels: Path) -> list[Case]:
    file = _beir_queries(qrels)
    if not file.is_file():
        return cases
    by_id = {case.id: case for case in cases}

    def take(fields: Fields) -> None:
        if case := by_id.get(fields.text(CASE_ID)):
            query = _case(fields)
            tags = {key: value for key, value in query.tags.items() if key not in ANSWER}
            answer = Fields(query.tags).text(ANSWER) or None
            by_id[case.id] = replace(
                case, question=query.question, tags=tags, reference_answer=answer
            )

    for_each_record(read_file(file), str(file), KNOWN, take, under="text")
    return list(by_id.values())
