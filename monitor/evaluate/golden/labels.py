"""Reads which passages a record of a golden set labels: their ids, grades, texts and sources."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from monitor.errors import InputError
from monitor.evaluate.formats.names import DOC_ID
from monitor.evaluate.golden.cases import read_fingerprint
from monitor.passages.ids import distinct_ids, hash_text
from monitor.passages.passage import Passage
from monitor.passages.presets import PRESETS
from monitor.passages.results import DOCUMENT_ID, read_metadata, read_result, read_texts, tool_of
from monitor.tabular.fields import Fields, as_collection, as_flag, as_id, as_number, as_text
from monitor.tabular.lists import split_passages
from monitor.tabular.rows import cell_text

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
TEXTS = ("relevant_texts", "relevant_text", "reference_contexts")
CONTEXT = ("context", "contexts")
"""DeepEval's name and RAGAS's old one. Beside ids, they may as well be what was retrieved."""
SOURCES = ("relevant_sources", "relevant_source")
NAMES = (*RELEVANT, *ONE_PASSAGE, *TEXTS, *CONTEXT)
"""A file with none of these labels no passage."""
NO_PASSAGE = ("none", "n/a", "-")

Graded = tuple[Passage, float]


def read_labels(fields: Fields) -> list[Graded]:
    graded = _graded(fields)
    texts = _texts(fields)
    sources = _sources(fields, 0 if graded else len(texts))
    if not graded:
        graded = [(Passage(), 1.0) for _ in texts]
    passages = [passage for passage, _ in graded]
    if isinstance(hashes := as_collection(fields.values.get("passage_hashes")), dict):
        by_id = {as_text(doc): read_fingerprint(as_text(text)) for doc, text in hashes.items()}
        for passage in passages:
            passage.text_hash = by_id.get(passage.id)
    if len(texts) != len(passages) and fields.name(TEXTS) == "reference_contexts":
        texts = []
    if len(sources) == 1 or not sources:
        sources = [*sources, fields.text(("source_file",)) or None][:1] * max(
            len(texts), len(passages)
        )
    for passage, place in zip(passages, _places(passages, texts, sources), strict=True):
        if place is not None:
            passage.text = (texts[place] if texts else None) or passage.text
            passage.source = sources[place] or passage.source
    own = [hash_text(passage.text) if passage.text else None for passage in passages]
    ids = distinct_ids([passage.id for passage in passages], own)
    for passage, doc in zip(passages, ids, strict=True):
        passage.id = doc or ""
    return [(passage, grade) for passage, grade in graded if passage.id]


def _places(
    passages: Sequence[Passage], texts: Sequence[str | None], sources: Sequence[str | None]
) -> list[int | None]:
    """Where each id's text and source stand. Hashes tell, once someone has edited only the ids."""
    by_hash = {hash_text(text): place for place, text in enumerate(texts) if text}
    exported = [by_hash.get(passage.text_hash or 0) for passage in passages]
    if any(place is not None for place in exported) and len(texts) == len(sources):
        if len(texts) != len(passages):
            return exported
        return [
            place if place is not None else None if own in exported else own
            for own, place in enumerate(exported)
        ]
    for name, values in (("texts", texts or passages), ("sources", sources)):
        if len(values) != len(passages):
            raise InputError(f"{len(passages)} relevant ids have {len(values)} relevant_{name}")
    return list(range(len(passages)))


def _texts(fields: Fields) -> list[str | None]:
    value, preset = fields.get(TEXTS), PRESETS["ragas"]
    if value is None and not fields.name((*RELEVANT, *ONE_PASSAGE, *TEXTS)):
        value, preset = fields.get(CONTEXT), PRESETS["deepeval"]
    return [passage.text for passage in read_texts(value, preset)] if value is not None else []


def _sources(fields: Fields, count: int) -> list[str | None]:
    """RAGAS once listed each context's metadata."""
    if (sources := fields.get(SOURCES)) is not None or not count:
        return _listed(sources)
    about = as_collection(fields.values.get("metadata"))
    if len(about) == count and all(isinstance(one, dict) for one in about):
        return [read_metadata(one).source for one in about if isinstance(one, dict)]
    return []


def _listed(value: object) -> list[str | None]:
    """Prose and paths hold every separator, so a cell that is not a list is one item."""
    items = split_passages(value) if isinstance(value, str) else value
    if isinstance(items, Mapping):
        raise InputError("relevant_sources is a list, in the order of the ids")
    return [text if (text := cell_text(item)).strip() else None for item in as_collection(items)]


def _graded(fields: Fields) -> list[Graded]:
    if isinstance(several := fields.get(ONE_PASSAGE), list):
        return list(map(_graded_item, several))
    if doc := as_id(fields.get(ONE_PASSAGE)):
        listed = fields.get(tuple(name for name in fields.among(RELEVANT) if name not in GRADE))
        if listed is None:
            document = fields.text(DOCUMENT_ID)
            source = document if document not in ("", doc) else None
            return [(Passage(doc, source=source), _grade(fields))]
    elif fields.name(ONE_PASSAGE) and fields.name(GRADE):
        return []
    items = as_collection(fields.first(RELEVANT))
    if isinstance(items, dict):
        return list(map(_graded_item, map(list, items.items())))
    graded = list(map(_graded_item, items))
    if len(graded) == 1 and graded[0][0].id.lower() in NO_PASSAGE:
        return []
    grades = as_collection(fields.get(GRADES))
    if isinstance(grades, dict):
        by_id = {as_text(doc): _as_grade(grade) for doc, grade in grades.items()}
        graded = [(passage, by_id.pop(passage.id, grade)) for passage, grade in graded]
        graded += [(Passage(doc), grade) for doc, grade in by_id.items()]
    elif grades and grades != items:
        graded = graded or [(Passage(), 1.0) for _ in _texts(fields)]
        if len(grades) != len(graded):
            raise InputError(f"{len(graded)} relevant ids have {len(grades)} grades")
        graded = [(one, _as_grade(grade)) for (one, _), grade in zip(graded, grades, strict=True)]
    return graded


def _graded_item(item: object) -> Graded:
    if tool_of(item):
        # Its score is a retriever's, and no grade.
        about = Fields(item if isinstance(item, dict) else {}).values
        grade = _grade(Fields({name: about[name] for name in about if name != "score"}))
        return replace(read_result(item), score=None), grade
    if isinstance(item, list) and len(item) == 2:
        return Passage(as_text(item[0])), _as_grade(item[1])
    if not isinstance(item, dict):
        return Passage(as_text(item)), 1.0
    # A score here is a grade, which may be a yes.
    fields = Fields(item)
    return read_result(fields.values | {"score": None}), _grade(fields)


def _grade(fields: Fields) -> float:
    name = fields.name(GRADE)
    if name is None:
        return 1.0
    # An empty tick box is a no, where an empty grade is an oversight.
    return _as_grade(fields.get(GRADE) or 0 if name == "relevant" else fields.get(GRADE))


def _as_grade(value: object) -> float:
    flag = None if value is None or isinstance(value, int | float) else as_flag(value)
    return as_number(value, "grade") if flag is None else float(flag)
