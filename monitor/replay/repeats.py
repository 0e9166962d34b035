"""Scores production requests that repeat a labelled question."""

from collections.abc import Mapping
from datetime import datetime

import pyarrow as pa
from pydantic import BaseModel

from monitor.passages.matching import Ranked, final_list, first_match, is_in_doubt
from monitor.passages.passage import Passage
from monitor.store.database import Database, Row
from monitor.store.state import known_answers as store
from monitor.store.traffic.batch import INSTANT
from monitor.store.traffic.passages import logged_passages, texts_by_hash

_WANTED = pa.schema(
    {"key": pa.string(), "text": pa.string(), "tenant": pa.string(), "since": INSTANT}
)
_LISTS = ("top", "retrieved", "hashes", "sources")


class Question(BaseModel):
    text: str
    tenant: str
    relevant: list[str]
    since: datetime
    text_hashes: dict[str, int] = {}
    sources: dict[str, str] = {}
    labelled_as_of: datetime | None = None
    """When the request was made whose results the labels name."""


def score_repeats(
    db: Database, pipeline: str, questions: Mapping[str, Question], after: int, through: int
) -> pa.Table:
    """The store's `repeats` with their recall@5, leaving out those where it cannot be told."""
    wanted = [{"key": key, **vars(question)} for key, question in questions.items()]
    repeats = store.repeats(db, pipeline, pa.Table.from_pylist(wanted, _WANTED), after, through)
    recalls: list[float | None] = []
    for batch in repeats.select(["question", "last_at", *_LISTS]).to_batches(20_000):
        rows = batch.to_pylist()
        scorer = _Scorer(db, pipeline, questions, rows)
        recalls += map(scorer.recall, rows)
    scored = repeats.drop_columns(_LISTS).append_column("recall", pa.array(recalls, pa.float64()))
    return scored.filter(scored["recall"].is_valid())


class _Scorer:
    def __init__(
        self, db: Database, pipeline: str, questions: Mapping[str, Question], rows: list[Row]
    ) -> None:
        self._questions = {key: questions[key] for key in {row["question"] for row in rows}}
        hashes = {n for row in rows for n in row["hashes"] or ()}
        hashes.update(*(question.text_hashes.values() for question in self._questions.values()))
        self._texts = texts_by_hash(db, hashes) if hashes else {}
        docs = {doc for row in rows for doc in row["top"]}
        self._in_use = store.ids_in_use(db, pipeline, docs)

    def recall(self, row: Row) -> float | None:
        question = self._questions[row["question"]]
        retrieved = logged_passages(row["retrieved"] or (), row["hashes"], row["sources"])
        for passage in retrieved:
            passage.text = self._texts.get(passage.text_hash or 0)
        results = final_list(retrieved, row["top"]) if all(row["top"]) else _ranked(row, retrieved)
        found = []
        for doc in question.relevant:
            text_hash = question.text_hashes.get(doc)
            text, source = self._texts.get(text_hash or 0), question.sources.get(doc)
            label = Passage(doc, text=text, source=source, text_hash=text_hash)
            if first_match(label, results):
                found.append(True)
            elif not is_in_doubt(label, results) and (
                (text and row["hashes"]) or self._has_the_same_ids(question, row)
            ):
                found.append(False)
        return sum(found) / len(found) if found else None

    def _has_the_same_ids(self, question: Question, row: Row) -> bool:
        """Whether a result's id shows that the index has not given out new ones in between."""
        then = question.labelled_as_of
        if not (row["top"] and then):
            return True
        spans = filter(None, map(self._in_use.get, row["top"]))
        return any(
            min(first, row["last_at"]) <= then <= max(last, row["last_at"]) for first, last in spans
        )


def _ranked(row: Row, retrieved: list[Passage]) -> Ranked:
    """A request stored under schema 1 may have a text where it has no id."""
    as_retrieved = row["retrieved"] == row["top"]
    return final_list(retrieved, None if as_retrieved else row["top"])
