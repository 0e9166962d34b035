"""Starts a golden set from real questions, and finds the cases that have gone stale."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from monitor.errors import InputError
from monitor.evaluate.golden.cases import Case
from monitor.passages.ids import hash_text
from monitor.quality.questions import question_key
from monitor.replay.reviewed import fingerprint, logged_case
from monitor.store.traffic import golden as store
from monitor.store.traffic import passages, rollups
from monitor.workspace import Workspace

SILENCE = timedelta(days=30)


@dataclass(frozen=True)
class Stale:
    case_id: str
    doc_id: str
    problem: str
    """changed, gone, or not_retrieved in the last 30 days of traffic."""


def draw_questions(
    ws: Workspace, pipeline: str, size: int, days: int, known: Collection[str], now: datetime
) -> list[Case]:
    """Unlabelled cases, leaving out the questions whose `question_key` is known."""
    since = now - timedelta(days=days)
    rows = store.distinct_questions(ws.db, pipeline, since, now, size + len(known))
    if not rows:
        raise InputError(f"Pipeline {pipeline} has no requests in the last {days} days (--days).")
    return [
        replace(
            logged_case(row["query"], row["tags"]),
            extra={"candidate_doc_ids": [doc for doc in row["final"] if doc]},
        )
        for row in rows
        if question_key(row["query"]) not in known
    ][:size]


def stale_in_corpus(cases: Sequence[Case], texts: Mapping[str, str | None]) -> list[Stale]:
    """Against the whole corpus, so a passage that it lacks is gone."""
    hashes = {doc: hash_text(text) for doc in _relevant(cases) if (text := texts.get(doc))}
    gone = dict.fromkeys(_relevant(cases) - texts.keys(), "gone")
    return _stale(cases, hashes, gone)


def stale_in_store(
    ws: Workspace, pipeline: str, cases: Sequence[Case], now: datetime
) -> list[Stale]:
    """Against the newest logged or imported texts, and against what was retrieved lately."""
    docs = _relevant(cases)
    newest = [one.last_at for one in rollups.pipelines(ws.db) if one.name == pipeline]
    has_texts = passages.count(ws.db, pipeline) > 0
    if not newest and not has_texts:
        raise InputError("No requests or passages are stored to check against. Give --passages.")
    current = passages.current(ws.db, docs, pipeline)
    retrieved = docs
    if newest:
        retrieved = store.retrieved_since(ws.db, pipeline, docs, min(*newest, now) - SILENCE)
    absent = dict.fromkeys(docs - retrieved, "not_retrieved")
    if has_texts:
        # A passage that is still retrieved may simply never have had its text imported.
        had_text = {doc for case in cases for doc in case.passage_hashes}
        textless = (retrieved if newest else set()) - had_text
        absent |= dict.fromkeys(docs - current.keys() - textless, "gone")
    hashes = {doc: one.text_hash for doc, one in current.items() if one.text_hash is not None}
    return _stale(cases, hashes, absent)


def _relevant(cases: Sequence[Case]) -> set[str]:
    return {doc for case in cases for doc, grade in case.relevant.items() if grade > 0}


def _stale(
    cases: Sequence[Case], hashes: Mapping[str, int], absent: Mapping[str, str]
) -> list[Stale]:
    found = []
    for case in cases:
        for doc in sorted(_relevant([case])):
            labelled = case.passage_hashes.get(doc)
            changed = labelled and doc in hashes and labelled != fingerprint(hashes[doc])
            if problem := "changed" if changed else absent.get(doc):
                found.append(Stale(case.id, doc, problem))
    return found
