"""What thumbs and labels say of each document."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.insights.documents.rates import LEAST_FAILED, rank
from monitor.passages.passage import Passage
from monitor.store.database import Database, Row
from monitor.store.state.reviewed import Reviewed, reviewed_requests
from monitor.store.traffic import documents
from monitor.store.traffic.documents import EXAMPLES, TOP, Scope
from monitor.weeks import Week

LABELLED_WEEKS = 4
"""One week's labels are too few to say much of one document."""


@dataclass(frozen=True)
class Failing:
    key: int
    failed: int
    judged: int
    usual: float | None
    examples: list[int]
    stands_out: bool


@dataclass(frozen=True)
class LabelEvidence:
    requests: int
    irrelevant: list[Failing]
    missed: list[Failing]
    names: dict[int, Row]


def from_thumbs(db: Database, scope: Scope, only_complaints: bool) -> list[Failing]:
    """Those that stand out, the worst first."""
    found = documents.thumbs(db, scope, unrated_too=only_complaints, least_down=LEAST_FAILED)
    if not len(found):
        return []
    all_down, all_rated, tests = (
        found[n][0].as_py() for n in ("all_down", "all_requests", "tests")
    )
    ranks = rank(found["down"].to_numpy(), found["requests"].to_numpy(), all_down, all_rated, tests)
    return [
        Failing(
            row["key"],
            row["down"],
            row["requests"],
            _share(all_down - row["down"], all_rated - row["requests"]),
            row["examples"],
            stands_out=True,
        )
        for row in found.take(np.array(ranks.order)[ranks.stands_out[ranks.order]]).to_pylist()
    ]


def from_labels(db: Database, pipeline: str, week: Week) -> LabelEvidence:
    """From the random samples alone. A question that nothing can answer blames no document."""
    reviewed = [
        each
        for back in range(LABELLED_WEEKS)
        for each in reviewed_requests(db, pipeline, week.shift(-back))
        if not (each.unanswerable or each.request.erasure)
    ]
    passages = [(each, passage) for each in reviewed for passage in _judged_passages(each)]
    rows = documents.documents_of(db, pipeline, [one for _, one in passages]) if passages else []
    irrelevant: dict[tuple[int, int], bool] = {}
    missed: dict[tuple[int, int], bool] = {}
    for (each, passage), row in zip(passages, rows, strict=True):
        pair = row["key"], each.request.seq
        is_relevant = passage.id in each.relevant
        is_on_top = passage.id in each.final_doc_ids[:TOP]
        if is_on_top:
            irrelevant[pair] = irrelevant.get(pair, True) and not is_relevant
        if is_relevant:
            missed[pair] = missed.get(pair, False) or not is_on_top
    # The right document, with the wrong passage of it, is a miss alone.
    irrelevant |= dict.fromkeys(irrelevant.keys() & missed.keys(), False)
    names = {row["key"]: row for row in rows}
    return LabelEvidence(len(reviewed), _ranked(irrelevant.items()), _ranked(missed.items()), names)


def _judged_passages(reviewed: Reviewed) -> Sequence[Passage]:
    sources = {passage.id: passage.source for passage in reviewed.request.retrieved}
    ids = reviewed.relevant.union(filter(None, reviewed.final_doc_ids[:TOP]))
    return [
        Passage(doc, source=sources.get(doc), text_hash=reviewed.text_hashes.get(doc))
        for doc in sorted(ids)
    ]


def _ranked(outcomes: Iterable[tuple[tuple[int, int], bool]]) -> list[Failing]:
    """From whether each document failed in each request."""
    judged: Counter[int] = Counter()
    failures: defaultdict[int, list[int]] = defaultdict(list)
    for (key, seq), has_failed in outcomes:
        judged[key] += 1
        if has_failed:
            failures[key].append(seq)
    keys = list(failures)
    failed, tried = [len(failures[key]) for key in keys], [judged[key] for key in keys]
    all_failed, all_judged = sum(failed), judged.total()
    tests = sum(count >= LEAST_FAILED for count in judged.values())
    ranks = rank(np.array(failed), np.array(tried), all_failed, all_judged, tests)
    return [
        Failing(
            keys[n],
            failed[n],
            tried[n],
            _share(all_failed - failed[n], all_judged - tried[n]),
            sorted(failures[keys[n]], reverse=True)[:EXAMPLES],
            bool(ranks.stands_out[n]),
        )
        for n in ranks.order
    ]


def _share(part: int, whole: int) -> float | None:
    return max(part, 0) / whole if whole > 0 else None
