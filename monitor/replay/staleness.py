"""Finds the labels of a golden set whose passages have changed or gone."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.errors import InputError
from monitor.evaluate.golden.cases import Case
from monitor.passages.corpus import find_in_corpus
from monitor.passages.ids import logged_id
from monitor.passages.matching import hash_of
from monitor.passages.passage import Passage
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


def stale_in_corpus(cases: Sequence[Case], corpus: Collection[Passage]) -> list[Stale]:
    """Against the whole corpus, so a passage that it lacks is gone."""
    ids = {passage.id for passage in corpus}
    return [
        Stale(case.id, label.id, "changed" if logged_id(label.id) in ids else "gone")
        for case, label, found in _search(cases, corpus)
        if not found
    ]


def stale_in_store(
    ws: Workspace, pipeline: str, cases: Sequence[Case], now: datetime
) -> list[Stale] | None:
    """Against the newest logged or imported texts, and against what was retrieved lately.

    None where nothing is stored, and the cases need nothing since they carry their texts.
    """
    newest = [one.last_at for one in rollups.pipelines(ws.db) if one.name == pipeline]
    docs = {doc for case in cases for doc in case.relevant}
    named = passages.current(ws.db, docs, pipeline)
    corpus = [*named.values(), *passages.every(ws.db, pipeline)]
    searched = list(_search(cases, corpus))
    if not newest and not corpus:
        if all(label.text for _, label, _ in searched):
            return None
        raise InputError("No requests or passages are stored to check against. Give --passages.")
    wanted = [one for _, label, found in searched for one in (label, *found)]
    since = min([*newest, now]) - SILENCE
    retrieved = store.retrieved_since(ws.db, pipeline, wanted, since) if newest else set()
    stale = []
    for case, label, found in searched:
        if any(one.id in retrieved or hash_of(one) in retrieved for one in found or [label]):
            # A passage that is still retrieved may simply never have had its text imported.
            problem = None if found or not (corpus and hash_of(label)) else "gone"
        else:
            problem = "gone" if corpus and not found else "not_retrieved" if newest else None
        if not found and label.id in named:
            problem = "changed"
        if problem:
            stale.append(Stale(case.id, label.id, problem))
    return stale


def _search(
    cases: Sequence[Case], corpus: Collection[Passage]
) -> Iterator[tuple[Case, Passage, list[Passage]]]:
    labels = [
        (case, label)
        for case in cases
        for label in sorted(case.passages, key=lambda label: label.id)
        if case.relevant[label.id] > 0
    ]
    found = find_in_corpus([label for _, label in labels], list(corpus))
    return ((case, label, some) for (case, label), some in zip(labels, found, strict=True))
