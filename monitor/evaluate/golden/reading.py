"""Reads a golden set from JSON Lines, JSON, CSV, a workbook, a BEIR folder or TREC qrels."""

import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path

from monitor.errors import InputError
from monitor.evaluate.formats import trec
from monitor.evaluate.formats.files import ascii_start, for_each_record, read_file
from monitor.evaluate.formats.names import CASE_ID, DOC_ID, QUESTION
from monitor.evaluate.golden.cases import Case, GoldenSet, case_id
from monitor.passages.results import TENANT
from monitor.quality.questions import question_key
from monitor.tabular.fields import Fields, as_collection, as_flag, as_number, as_text
from monitor.tabular.rows import column_name

_ID_LISTS = ("doc_ids", "chunk_ids", "passage_ids", "document_ids", "context_ids", "ids")
_PASSAGES = (*_ID_LISTS, "docs", "chunks", "passages", "documents", "sources")
_KINDS = ("relevant", "expected", "gold", "golden", "reference", "ground_truth", "positive")
RELEVANT = (
    *(f"{kind}_{passages}" for passages in _PASSAGES for kind in _KINDS),
    *("relevant", "qrels", "relevance", "labels", "positives", "source_ids", *_ID_LISTS[:-1]),
)
ONE_PASSAGE = (*DOC_ID, *(f"{kind}_{doc}" for kind in _KINDS for doc in (*DOC_ID[:3], "id")))
GRADE = ("grade", "relevance", "score", "rel", "label", "relevant")
GRADES = ("grades", "relevance_grades", "relevance_scores", "relevance", "grade")
ANSWER = (
    *("reference_answer", "expected_answer", "gold_answer", "reference", "ground_truth"),
    *("expected_output", "answer"),
)
ABSTAIN = ("should_abstain", "unanswerable", "abstain", "is_impossible", "no_answer")
_NOTES = ("notes", "note", "comment", "comments", "candidate_doc_ids")
_NOT_TAGS = ("tags", "metadata", "answerable", "passage_hashes", "text", "passage", "rank")
KNOWN = dict.fromkeys(
    ("id", "question", "relevant_doc_ids", "reference_answer", "should_abstain", "tags")
    + (CASE_ID + QUESTION + RELEVANT + ONE_PASSAGE + GRADE + GRADES + ANSWER + ABSTAIN + _NOT_TAGS)
)
_BEIR_QRELS = ("qrels.tsv", "qrels/test.tsv", "qrels/dev.tsv", "qrels/train.tsv")


def read_golden(path: str | PathLike[str]) -> GoldenSet:
    """The golden set in a file of any supported format, or in a BEIR folder."""
    file = Path(path)
    if file.is_dir():
        file = _beir_qrels(file)
    data = read_file(file)
    if trec.QRELS.matches(ascii_start(data)):
        return GoldenSet(*trec.read_qrels(data, str(file)))
    if trec.RUN.matches(ascii_start(data)):
        raise InputError(f"{file} is a TREC run, not a golden set. Are the two files swapped?")
    cases = parse_cases(data, str(file))
    if not cases:
        raise InputError(f"{file} has no cases.")
    if not any(case.question for case in cases):
        cases = _with_beir_queries(cases, file)
    return GoldenSet.of(cases)


def parse_cases(data: bytes, name: str) -> list[Case]:
    """Rows about the same case add up, so a file may have a row for each passage."""
    cases: dict[str, Case] = {}
    grades: dict[str, dict[str, float]] = {}
    columns: set[str] = set()

    def add_row(first: Case, case: Case) -> None:
        if case.question and question_key(case.question) != question_key(first.question):
            raise InputError(f"the id {case.id!r} is used for two different questions")
        if case.id not in grades:
            grades[case.id] = dict(first.relevant)
        for doc, grade in case.relevant.items():
            if grades[case.id].setdefault(doc, grade) != grade:
                raise InputError(f"passage {doc!r} has two different grades for this question")
        if case.should_abstain:
            cases[case.id] = replace(first, should_abstain=True)

    def take(fields: Fields) -> None:
        columns.update(fields.values)
        case = _case(fields)
        if not (
            case.question or case.relevant or case.should_abstain or fields.get(RELEVANT) == []
        ):
            return  # A footer or a row of totals.
        first = cases.setdefault(case.id, case)
        if first is not case:
            add_row(first, case)
        known = grades.get(case.id, case.relevant)
        if cases[case.id].should_abstain and any(grade > 0 for grade in known.values()):
            raise InputError("a case that should abstain cannot have a relevant passage")

    for_each_record(data, name, KNOWN, take, under="relevant_doc_ids")
    if columns and columns.isdisjoint((*RELEVANT, *ONE_PASSAGE, *ABSTAIN)):
        raise InputError(
            f"{name} does not say which passages are relevant. Call that field relevant_doc_ids. "
            f"It has: {', '.join(sorted(columns)[:20])}."
        )
    cases |= {key: replace(cases[key], relevant=known) for key, known in grades.items()}
    return list(cases.values())


def _case(fields: Fields) -> Case:
    question = fields.text(QUESTION)
    if not question and not fields.name(ONE_PASSAGE):
        question = fields.text(("text",))
    others = {name: value for name, value in fields.values.items() if name not in KNOWN}
    tags = _tags(fields, others)
    given_id = fields.text(CASE_ID)
    if not given_id and not question:
        raise InputError("the case has neither a question nor an id")
    hashes = as_collection(fields.values.get("passage_hashes"))
    return Case(
        id=given_id or case_id(question, tags.get("tenant")),
        question=question,
        relevant=_relevant(fields),
        reference_answer=fields.text(ANSWER) or None,
        should_abstain=_should_abstain(fields),
        tags=tags,
        passage_hashes=_text_map(hashes) if isinstance(hashes, dict) else {},
        extra={name: value for name, value in others.items() if value and _is_extra(name, value)},
    )


def _is_extra(name: str, value: object) -> bool:
    return name in _NOTES or isinstance(value, list | dict)


def _relevant(fields: Fields) -> dict[str, float]:
    if isinstance(several := fields.get(ONE_PASSAGE), list):
        return dict(map(_graded_item, several))
    if doc := fields.text(ONE_PASSAGE):
        listed = fields.get(tuple(name for name in fields.among(RELEVANT) if name not in GRADE))
        if listed is None:
            return {doc: _grade(fields)}
    elif fields.name(ONE_PASSAGE) and fields.name(GRADE):
        return {}
    items = as_collection(fields.first(RELEVANT))
    if isinstance(items, dict):
        return {as_text(doc): _as_grade(grade) for doc, grade in items.items()}
    pairs = [_graded_item(item) for item in items]
    if len(pairs) == 1 and pairs[0][0].lower() in ("none", "n/a", "-"):
        return {}
    grades = as_collection(fields.get(GRADES))
    if isinstance(grades, dict):
        pairs += [(as_text(doc), _as_grade(grade)) for doc, grade in grades.items()]
    elif grades and grades != items:
        if len(grades) != len(pairs):
            raise InputError(f"{len(pairs)} relevant ids have {len(grades)} grades")
        pairs = [(doc, _as_grade(grade)) for (doc, _), grade in zip(pairs, grades, strict=True)]
    return {doc: grade for doc, grade in pairs if doc}


def _graded_item(item: object) -> tuple[str, float]:
    if isinstance(item, list) and len(item) == 2:
        return as_text(item[0]), _as_grade(item[1])
    if not isinstance(item, dict):
        return as_text(item), 1.0
    fields = Fields(item)
    if not (doc := fields.text((*DOC_ID, "id"))):
        raise InputError("a relevant passage has no id")
    return doc, _grade(fields)


def _grade(fields: Fields) -> float:
    name = fields.name(GRADE)
    if name is None:
        return 1.0
    # An empty tick box is a no, where an empty grade is an oversight.
    return _as_grade(fields.get(GRADE) or 0 if name == "relevant" else fields.get(GRADE))


def _as_grade(value: object) -> float:
    flag = None if value is None or isinstance(value, int | float) else as_flag(value)
    return as_number(value, "grade") if flag is None else float(flag)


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
            parts = [re.split(r"\s*[=:]\s*", as_text(item), maxsplit=1) for item in items]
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


def _text_map(items: Mapping[str, object]) -> dict[str, str]:
    return {as_text(key): text for key, value in items.items() if (text := as_text(value))}


def _beir_qrels(folder: Path) -> Path:
    for name in _BEIR_QRELS:
        if (folder / name).is_file():
            return folder / name
    raise InputError(f"{folder} is a folder without BEIR's qrels.tsv or qrels/test.tsv.")


def _with_beir_queries(cases: list[Case], qrels: Path) -> list[Case]:
    """BEIR keeps the questions in queries.jsonl, beside the qrels file or its folder."""
    folder = qrels.absolute().parent
    file = (folder.parent if folder.name == "qrels" else folder) / "queries.jsonl"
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
