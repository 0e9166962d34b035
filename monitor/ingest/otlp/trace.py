"""The tree of one trace's spans: which of them count, what is above each, and what follows it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from itertools import chain, takewhile
from operator import attrgetter
from typing import NamedTuple

from monitor.store.traffic.spans import REQUESTING, RETRIEVING, Span, SpanRole

MOST_CALLS = 100
"""Of the calls after a retrieval, only the last ones are weighed, to keep a wide trace linear."""
ROLE, END = attrgetter("role"), attrgetter("end_ns")

# Also ends the walk where spans name each other as parents.
_MOST_ANCESTORS = 100
_WHOLE_TRACE = 0
_STEPS = (SpanRole.EMBEDDING, SpanRole.LLM, SpanRole.RERANKER, SpanRole.UNUSABLE)
_ID, _BY_END = attrgetter("span_id"), attrgetter("end_ns", "span_id")
# A model called inside one of these rewrites the query or checks the answer.
_NOT_ANSWERING = (*RETRIEVING, SpanRole.RERANKER, SpanRole.CHECK)


class Round(NamedTuple):
    """The spans of one role that follow a retrieval."""

    holder: int
    """The nearest span that holds them and the retrieval."""
    spans: list[Span]
    is_last: bool
    """Whether no further retrieval follows them there."""


class Trace:
    def __init__(self, spans: list[Span]) -> None:
        self.spans = {span.span_id: span for span in spans}
        self._above: dict[int, list[Span]] = {}
        """By the id of a parent, it and the spans above it."""
        self._lineages: dict[int, list[int]] = {}
        self._below: defaultdict[tuple[SpanRole, int], list[Span]] = defaultdict(list)
        self.rerankers_in: defaultdict[int, list[Span]] = defaultdict(list)
        self.roles = set(map(ROLE, spans))
        """Most traces lack most roles, which then need not be looked for."""
        self._wrappers: set[int] = set()
        """The spans that hold a retriever with known results."""
        for span in spans if SpanRole.FALLBACK in self.roles else ():
            if span.role is SpanRole.RETRIEVER:
                self._wrappers.update(map(_ID, self.ancestors(span)))
        self.with_tools: set[int] = set()
        self.parts: dict[int, list[Span]] = {}
        """By joiner, the retrievers whose lists it joins."""
        ordered = sorted(spans, key=_BY_END)
        for span in ordered:
            if span.role is SpanRole.RERANKER and (retriever := self._retriever_around(span)):
                self.rerankers_in[retriever.span_id].append(span)
            elif span.role in _STEPS and self._counts(span):
                self._add(span.role, span)
                if "calls_tool" in span.facts:
                    self.with_tools.update(self.lineage(span))
        outermost = [span for span in ordered if span.role in REQUESTING and self._counts(span)]
        for span in self._joined(outermost) if SpanRole.JOINER in self.roles else outermost:
            self._add(SpanRole.RETRIEVER, span)

    def below(self, role: SpanRole, holder: int = _WHOLE_TRACE) -> list[Span]:
        """The spans of this role that count at or under that span, by their end."""
        return self._below.get((role, holder), [])

    def following(self, start: Span, span: Span, role: SpanRole) -> Round:
        """At or above `start`, the nearest span that holds spans of this role that are later than
        `span`, and those of them that end before another round of retrieval does."""
        for holder in self.lineage(start)[start is span :]:
            calls = self.below(role, holder)
            first = bisect_left(calls, span.end_ns, key=END)
            if first == len(calls):
                continue
            retrievers = self.below(SpanRole.RETRIEVER, holder)
            next_round = bisect_right(retrievers, calls[first].end_ns, key=END)
            is_last, stop = next_round == len(retrievers), len(calls)
            if not is_last:
                stop = bisect_left(calls, retrievers[next_round].end_ns, key=END)
            return Round(holder, calls[max(first, stop - MOST_CALLS) : stop], is_last)
        return Round(_WHOLE_TRACE, [], True)

    def lineage(self, span: Span) -> list[int]:
        """The span's id, then those above it. The last known parent counts even before it comes."""
        if (ids := self._lineages.get(span.span_id)) is None:
            known = [span, *self.ancestors(span)]
            ids = list(dict.fromkeys([*map(_ID, known), known[-1].parent_id, _WHOLE_TRACE]))
            self._lineages[span.span_id] = ids
        return ids

    def ancestors(self, span: Span) -> list[Span]:
        """The innermost first."""
        if (found := self._above.get(span.parent_id)) is None:
            found = self._above[span.parent_id] = []
            outer = self.spans.get(span.parent_id)
            while outer and len(found) < _MOST_ANCESTORS:
                found.append(outer)
                outer = self.spans.get(outer.parent_id)
        if len(found) < _MOST_ANCESTORS:
            return found
        return list(takewhile(lambda outer: outer is not span, found))

    def _add(self, role: SpanRole, span: Span) -> None:
        for holder in self.lineage(span):
            self._below[role, holder].append(span)

    def _counts(self, span: Span) -> bool:
        if span.role is SpanRole.EMBEDDING:
            return bool(span.facts)
        around = set(map(ROLE, self.ancestors(span)))
        if span.role is SpanRole.LLM:
            return around.isdisjoint(_NOT_ANSWERING)
        if span.role is SpanRole.FALLBACK and (
            span.span_id in self._wrappers or SpanRole.FALLBACK in around
        ):
            return False
        return SpanRole.RETRIEVER not in around

    def _retriever_around(self, span: Span) -> Span | None:
        for outer in self.ancestors(span):
            stands_in = outer.role is SpanRole.FALLBACK and outer.span_id not in self._wrappers
            if outer.role is SpanRole.RETRIEVER or stands_in:
                return outer
        return None

    def _joined(self, retrievers: list[Span]) -> list[Span]:
        """A joiner takes the place of the retrievers before it that have its parent."""
        waiting: defaultdict[int, list[Span]] = defaultdict(list)
        kept = []
        for span in retrievers:
            before = waiting[span.parent_id]
            if span.role is SpanRole.JOINER:
                # A joiner whose list a model has answered from belongs to an earlier round.
                if before and before[0].role is SpanRole.JOINER and self._is_used(before[0], span):
                    kept.append(before.pop(0))
                if not (before and span.parent_id):
                    continue
                inner = (self.parts.pop(one.span_id, [one]) for one in before)
                parts = next(inner)
                parts += chain.from_iterable(inner)
                self.parts[span.span_id] = parts
                before.clear()
            before.append(span)
        return sorted(chain(kept, *waiting.values()), key=_BY_END)

    def _is_used(self, earlier: Span, later: Span) -> bool:
        calls = self.below(SpanRole.LLM, later.parent_id)
        return bisect_left(calls, earlier.end_ns, key=END) < bisect_left(
            calls, later.end_ns, key=END
        )
