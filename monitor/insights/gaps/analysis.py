"""From a week's evidence to its gaps. It needs no store."""

from collections import Counter
from typing import Any

import numpy as np

from monitor.insights.gaps import grouping, titles
from monitor.insights.gaps.evidence import WeekEvidence
from monitor.insights.gaps.failure import FailureModel, Failures
from monitor.insights.gaps.grouping import Numbers, SubjectGraph
from monitor.insights.gaps.reasons import reasons
from monitor.insights.gaps.results import (
    MOST_GAPS,
    GapGroup,
    GapQuestion,
    NearestDocument,
    WeekGaps,
)
from monitor.insights.gaps.terms import STOP_TERMS, terms
from monitor.insights.gaps.trends import EarlierWeeks
from monitor.quality.diagnosis import TOP
from monitor.quality.questions import question_key

MOST_QUESTIONS, MOST_EXAMPLES, MOST_DOCUMENTS = 20, 10, 3
LEAST_SHARE = 0.2
"""A group of which fewer fail is no gap."""
STRAYS = "Questions with no subject in common"
_FRAGMENT, _TITLED_FROM = 12, 200
_COMMON, _REWORDING = 0.1, 0.7


def find_gaps(evidence: WeekEvidence) -> WeekGaps:
    pipeline, week = evidence.context.pipeline, evidence.context.week
    if not len(evidence.requests):
        return WeekGaps(pipeline, week, 0, 0, [], [])
    analysis = _Analysis(evidence)
    weight, signals = analysis.model.weight, analysis.model.signals
    return WeekGaps(pipeline, week, round(weight.sum()), len(weight), signals, analysis.gaps())


class _Analysis:
    def __init__(self, evidence: WeekEvidence) -> None:
        shown = ["seq", "request_id", "query", "ids", "sources"]
        self._rows: list[dict[str, Any]] = evidence.requests.select(shown).to_pylist()
        self._models = np.array(evidence.requests["model"].to_pylist(), object)
        earlier = [row for _, rows in evidence.earlier for row in rows]
        queries = [row["query"] for row in (*self._rows, *earlier)]
        termed = {query: dict.fromkeys(terms(query), 1.0) for query in set(queries)}
        asked = [termed[query] for query in queries]
        own = len(self._rows)
        words, self._names = grouping.vectors(asked, own)
        self._words = words[:own]
        self._overall = np.bincount(self._words.indices, minlength=len(self._names)) / own
        self.model = FailureModel(evidence, np.array(list(map(len, asked))))
        self._suspicion = self.model.suspicion()

        passages, _ = grouping.vectors([_by_rank(row["ids"]) for row in self._rows])
        firsts = {frozenset(one): place for place, one in reversed(list(enumerate(asked[:own])))}
        graph = SubjectGraph(self._words, passages, np.array(sorted(firsts.values())))
        self._groups, self._strays = self._grouped(graph)
        self._typical = grouping.likeness_to_others(graph.features, self._groups)
        sizes = [(stored, len(rows)) for stored, rows in evidence.earlier]
        self._earlier = EarlierWeeks(words, self._groups, self.model.weight, sizes)

    def gaps(self) -> list[GapGroup]:
        failures = self.model.by_group(self._groups)
        found = (self._describe(failures, one) for one in _failing(failures)[:MOST_GAPS].tolist())
        return [gap for gap in found if gap.reasons]

    def _grouped(self, graph: SubjectGraph) -> tuple[Numbers, Numbers]:
        """Each request's group, and whether that is the one of those without a subject."""
        groups = graph.split(self._suspicion)
        sizes = np.bincount(groups)
        # Too small to be judged alone, unless it shows as a gap all the same.
        small = np.setdiff1d(
            np.flatnonzero(sizes < _FRAGMENT), _failing(self.model.by_group(groups))
        )
        groups = graph.absorbed(groups, small, self._suspicion)
        # A question that is hardly like the others of its group would only mislead there.
        strays = grouping.likeness_to_others(graph.features, groups) < grouping.LEAST_LIKENESS
        groups = grouping.renumbered(np.where(strays, groups.max() + 1, groups))
        topical = [name not in STOP_TERMS for name in self._names] & (self._overall < _COMMON)
        for _ in range(2):
            failing = _failing(self.model.by_group(groups))
            groups = graph.merged(groups, np.setdiff1d(failing, groups[strays]), topical)
        return groups, strays

    def _describe(self, failures: Failures, group: int) -> GapGroup:
        is_member = self._groups == group
        members = np.flatnonzero(is_member)
        merit = _standardised(self._typical[members]) / 2 + _standardised(self._suspicion[members])
        rows = [self._rows[one] for one in self._varied(members[np.argsort(-merit, kind="stable")])]
        questions = [
            GapQuestion(row["seq"], row["request_id"], row["query"])
            for row in _repeats_last(rows)[:MOST_QUESTIONS]
        ]
        trend, earlier = self._earlier.of(group)
        title = titles.title(
            titles.key_terms(self._words, members, self._names, self._overall),
            [self._rows[one]["query"] for one in members[:_TITLED_FROM]],
        )
        if self._strays[members[0]] and len(members) > 1:
            title, trend = STRAYS, None
        return GapGroup(
            title,
            round(failures.requests[group]),
            round(failures.failing[group]),
            bool(_is_confirmed(failures)[group]),
            trend,
            earlier,
            reasons(self.model, failures, group, is_member, self._models),
            [question.request_id for question in questions[:MOST_EXAMPLES]],
            questions,
            self._documents(members),
        )

    def _varied(self, ranked: Numbers) -> Numbers:
        """Among the better half, outliers and mere rewordings of a better one move to the end."""
        best = ranked[: min(max(len(ranked) // 2, MOST_EXAMPLES), _TITLED_FROM)]
        alike = np.tril((self._words[best] @ self._words[best].T).toarray(), -1)
        outlying = self._typical[best] < 0.75 * np.median(self._typical[ranked])
        order = np.argsort(2 * outlying + (alike.max(axis=1) >= _REWORDING), kind="stable")
        return np.append(best[order], ranked[len(best) :])

    def _documents(self, members: Numbers) -> list[NearestDocument]:
        reach: dict[tuple[str | None, str], float] = {}
        passages: dict[tuple[str | None, str], Counter[str]] = {}
        for place in members:
            row = self._rows[place]
            own: dict[tuple[str | None, str], str] = {}
            for doc, source in zip(row["ids"] or (), row["sources"] or (), strict=True):
                if doc:
                    own.setdefault((source, "" if source else doc), doc)
            for rank, (key, doc) in enumerate(own.items()):
                reach[key] = reach.get(key, 0) + self.model.weight[place]
                passages.setdefault(key, Counter())[doc] += 2 * TOP - rank
        total = self.model.weight[members].sum()
        nearest = sorted(reach, key=lambda key: -passages[key].total())[:MOST_DOCUMENTS]
        return [
            NearestDocument(
                passages[key].most_common(1)[0][0], key[0], round(float(reach[key] / total), 3)
            )
            for key in nearest
        ]


def _failing(failures: Failures) -> Numbers:
    """The groups that are gaps, with the most failing requests first."""
    order = np.argsort(-failures.failing, kind="stable")
    # Every week has some corner with the lowest scores, so a small one needs proof.
    week = failures.requests.sum()
    fewest = np.where(_is_confirmed(failures), np.clip(week / 100, 1, 3), max(2, week / 2_000))
    is_gap = failures.failing >= np.maximum(LEAST_SHARE * failures.requests, fewest)
    return np.asarray(order[is_gap[order]])


def _is_confirmed(failures: Failures) -> Numbers:
    return np.asarray(failures.proven >= LEAST_SHARE * failures.requests)


def _by_rank(ids: list[str | None] | None) -> dict[str, float]:
    return {doc: 1 / (1 + 0.3 * rank) for rank, doc in enumerate(ids or ()) if doc}


def _standardised(values: Numbers) -> Numbers:
    return np.asarray((values - values.mean()) / (values.std() + 1e-6))


def _repeats_last(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    firsts = {question_key(row["query"]): row["seq"] for row in reversed(rows)}
    distinct = set(firsts.values())
    return sorted(rows, key=lambda row: row["seq"] not in distinct)
