"""Works out the requests of one trace from the spans that have arrived.

The result depends on which spans there are and never on their order, so assembling again after a
late span gives what sending them all together would have given.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, islice, takewhile
from operator import attrgetter
from typing import Any, NamedTuple

from monitor.limits import MAX_TAGS, MIB
from monitor.passages.ids import named_as_retrieved
from monitor.records import IDENTITY_FIELDS, RESULT_FIELDS
from monitor.store.traffic.spans import REQUESTING, RETRIEVING, Span, SpanRole

Fields = dict[str, Any]

# Also ends the walk where spans name each other as parents.
_MOST_ANCESTORS = 100
# Of the calls after a retrieval, only the last ones are weighed, to keep a wide trace linear.
_MOST_CALLS = 100
# A small span can take one answer or set of tags from its trace, and so can thousands more.
_MOST_WEIGHT = 12 * MIB
_ENTRY_WEIGHT = 32
_WHOLE_TRACE = 0
_INHERITED = ("request_id", *IDENTITY_FIELDS)
_TYPED = "original_query"
_STEPS = (SpanRole.EMBEDDING, SpanRole.LLM, SpanRole.RERANKER, SpanRole.UNUSABLE)
_ID, _ROLE, _END = attrgetter("span_id"), attrgetter("role"), attrgetter("end_ns")
_BY_END = attrgetter("end_ns", "span_id")
_BY_START = attrgetter("start_ns", "span_id")
# A model called inside one of these rewrites the query or checks the answer.
_NOT_ANSWERING = (*RETRIEVING, SpanRole.RERANKER, SpanRole.CHECK)

JOINED = "joined_lists"
"""The field that says how many retrievers' lists a joiner made its own from."""


class _Round(NamedTuple):
    """The spans of one role that follow a retrieval."""

    holder: int
    """The nearest span that holds them and the retrieval."""
    spans: list[Span]
    is_last: bool
    """Whether no further retrieval follows them there."""


def assemble(trace_id: bytes, spans: list[Span]) -> dict[int, Fields]:
    """By span id, all of each request but what its retriever's span alone can say."""
    if len(spans) == 1 and spans[0].role in RETRIEVING:
        only = spans[0]
        total = only if _is_entry(only) else None
        return {only.span_id: _own(only, trace_id.hex(), total) | only.facts}
    if RETRIEVING.isdisjoint(map(_ROLE, spans)):
        return {}
    return _Trace(trace_id, spans).requests()


def weight_of(value: Any) -> int:
    """Roughly its bytes in memory."""
    if type(value) is str:
        return len(value)
    if type(value) is dict:
        return (
            _ENTRY_WEIGHT * len(value) + sum(map(len, value)) + sum(map(weight_of, value.values()))
        )
    if type(value) is list:
        return _ENTRY_WEIGHT * len(value) + sum(map(weight_of, value))
    return 0


class _Trace:
    def __init__(self, trace_id: bytes, spans: list[Span]) -> None:
        self._name = trace_id.hex()
        self._spans = {span.span_id: span for span in spans}
        self._above: dict[int, list[Span]] = {}
        """By the id of a parent, it and the spans above it."""
        self._lineages: dict[int, list[int]] = {}
        self._below: defaultdict[tuple[SpanRole, int], list[Span]] = defaultdict(list)
        """By role and span id, the spans that count at or under that span, by their end."""
        self._rerankers_in: defaultdict[int, list[Span]] = defaultdict(list)
        self._roles = set(map(_ROLE, spans))
        """Most traces lack most roles, which then need not be looked for."""
        self._wrappers: set[int] = set()
        """The spans that hold a retriever with known results."""
        for span in spans if SpanRole.FALLBACK in self._roles else ():
            if span.role is SpanRole.RETRIEVER:
                self._wrappers.update(map(_ID, self._ancestors(span)))
        self._with_tools: set[int] = set()
        self._parts: dict[int, list[Span]] = {}
        """By joiner, the retrievers whose lists it joins."""
        ordered = sorted(spans, key=_BY_END)
        for span in ordered:
            if span.role is SpanRole.RERANKER and (retriever := self._retriever_around(span)):
                self._rerankers_in[retriever.span_id].append(span)
            elif span.role in _STEPS and self._counts(span):
                self._add(span.role, span)
                if "calls_tool" in span.facts:
                    self._with_tools.update(self._lineage(span))
        outermost = [span for span in ordered if span.role in REQUESTING and self._counts(span)]
        for span in self._joined(outermost) if SpanRole.JOINER in self._roles else outermost:
            self._add(SpanRole.RETRIEVER, span)
        self._asked = {
            span.query_mark for span in self._below[SpanRole.RETRIEVER, _WHOLE_TRACE]
        } - {0}

    def requests(self) -> dict[int, Fields]:
        retrievers = self._below[SpanRole.RETRIEVER, _WHOLE_TRACE]
        requests, unanswered = {}, set()
        weight = 0
        for span in sorted(retrievers, key=_BY_START):
            if weight > _MOST_WEIGHT:
                fields = _own(span, self._name, None) | span.facts
            else:
                calls, is_answered = self._calls_after(span)
                fields = self._request(span, calls, is_answered, alone=len(retrievers) == 1)
                weight += weight_of(fields) if len(retrievers) > 1 else 0
                unanswered |= set() if is_answered else {span.span_id}
            if parts := self._parts.get(span.span_id):
                began = min(part.start_ns for part in parts)
                fields["retrieval_latency_ms"] = _duration(span._replace(start_ns=began))
                fields[JOINED] = len(parts)
            requests[span.span_id] = fields
        # A thumb is for the answer, so the plain id goes to a request that has it.
        taken = set()
        for span_id in sorted(requests, key=unanswered.__contains__):
            if requests[span_id]["request_id"] in taken:
                requests[span_id]["request_id"] += f"-{span_id:016x}"
            taken.add(requests[span_id]["request_id"])
        for span in self._below[SpanRole.UNUSABLE, _WHOLE_TRACE]:
            requests[span.span_id] = _own(span, self._name, None) | span.facts
        return requests

    def _request(self, span: Span, calls: _Round, is_answered: bool, alone: bool) -> Fields:
        ancestors = self._ancestors(span)
        entries = [outer for outer in (span, *ancestors) if _is_entry(outer)]
        whole = entries[-1] if entries else None
        # One trace may serve many questions, each under a span of its own.
        if not alone and calls.holder in self._spans:
            whole = self._spans[calls.holder]
        fields = _own(span, self._name, whole) | self._questions(span)
        if is_answered:
            fields |= self._generation(calls.spans)
            if (agent := self._agent(span)) and "answer" in agent.facts:
                fields["answer"] = agent.facts["answer"]
        elif model := _last(calls.spans, "llm_model"):
            fields["llm_model"] = model
        if embedder := self._embedder(span, "embedding_model"):
            fields["embedding_model"] = embedder.facts["embedding_model"]
        if SpanRole.RERANKER in self._roles and (reranked := self._reranked(span)):
            split = span.facts.get("retrieved_doc_ids", ())
            fields["reranked_doc_ids"] = [
                named_as_retrieved(doc, split) if type(doc) is str else doc for doc in reranked
            ]
        # Some instrumentors name the user and the session only on calls of a model.
        tags: Fields = {}
        for other in (*calls.spans, *reversed(ancestors), span):
            if facts := other.facts:
                tags |= facts.get("tags", ())
                for name in facts.keys() & _INHERITED:
                    fields[name] = facts[name]
        fields |= span.facts | ({"tags": dict(islice(tags.items(), MAX_TAGS))} if tags else {})
        return fields | _results_in_prompt(span, calls.spans)

    def _calls_after(self, span: Span) -> tuple[_Round, bool]:
        """Also whether they may give the answer, rather than lead to another search for it."""
        ancestors = self._ancestors(span)
        asked = _outermost(ancestors, _is_asked)
        agent = self._agent(span)
        if not agent and asked and asked.span_id in self._with_tools:
            agent = asked
        # What a model says inside an agent's tool is for the agent.
        calls = self._following(agent or span, span, SpanRole.LLM)
        if calls.is_last:
            return calls, True
        lineage = self._lineage(span)
        turn = agent or asked
        is_one_turn = turn and calls.holder in lineage[: lineage.index(turn.span_id) + 1]
        only_tools = _last(calls.spans, "calls_tool") and not _last(calls.spans, "answer")
        return calls, not (is_one_turn or only_tools)

    def _questions(self, span: Span) -> Fields:
        """The query where the retriever's span has none, and what was typed where that differs."""
        ancestors = self._ancestors(span)
        typed = _outermost(ancestors, _is_asked)
        if self._with_tools and (
            not typed or any(map(_is_agent, ancestors[ancestors.index(typed) + 1 :]))
        ):
            typed = self._first_tool_call(span) or typed
        fields, mark = {}, span.query_mark
        if not mark:
            wrapper = next((outer for outer in ancestors if "query" in outer.facts), None)
            if source := self._embedder(span, "query") or wrapper or typed:
                fields["query"] = source.facts.get("query") or source.facts.get(_TYPED, "")
                mark = source.query_mark
        if typed and typed.query_mark != mark:
            fields[_TYPED] = typed.facts[_TYPED]
        return fields

    def _agent(self, span: Span) -> Span | None:
        has_one = SpanRole.AGENT in self._roles
        return _outermost(self._ancestors(span), _is_agent) if has_one else None

    def _first_tool_call(self, span: Span) -> Span | None:
        """Of those that led to the retrieval. Its prompt ends with the user's question."""
        for holder in self._lineage(span)[1:]:
            calls = self._below.get((SpanRole.LLM, holder), [])
            if stop := bisect_left(calls, span.end_ns, key=_END):
                before = reversed(calls[max(stop - _MOST_CALLS, 0) : stop])
                steps = list(takewhile(lambda call: "answer" not in call.facts, before))
                return _outermost(steps, _is_asked)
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
                inner = (self._parts.pop(one.span_id, [one]) for one in before)
                parts = next(inner)
                parts += chain.from_iterable(inner)
                self._parts[span.span_id] = parts
                before.clear()
            before.append(span)
        return sorted(chain(kept, *waiting.values()), key=_BY_END)

    def _is_used(self, earlier: Span, later: Span) -> bool:
        calls = self._below.get((SpanRole.LLM, later.parent_id), [])
        return bisect_left(calls, earlier.end_ns, key=_END) < bisect_left(
            calls, later.end_ns, key=_END
        )

    def _generation(self, calls: list[Span]) -> Fields:
        """From the last call that gave text. Wrappers report one call as several nested spans."""
        if not calls:
            return {}
        last = next((call for call in reversed(calls) if "answer" in call.facts), calls[-1])
        inner = self._below[SpanRole.LLM, last.span_id][-_MOST_CALLS:]
        model = _last(inner, "llm_model") or _last(self._ancestors(last), "llm_model")
        return {
            "answer": last.facts.get("answer"),
            "llm_model": model,
            "generation_latency_ms": _duration(last),
        }

    def _reranked(self, span: Span) -> Any:
        later = self._following(span, span, SpanRole.RERANKER).spans
        same_query = [reranker for reranker in later if reranker.query_mark == span.query_mark]
        # One that was given another retriever's question ordered that retriever's results.
        unclaimed = [reranker for reranker in later if reranker.query_mark not in self._asked]
        inside = self._rerankers_in[span.span_id]
        return _last(same_query or unclaimed or inside, "reranked_doc_ids")

    def _embedder(self, span: Span, fact: str) -> Span | None:
        for holder in self._lineage(span) if SpanRole.EMBEDDING in self._roles else ():
            calls: list[Span] = self._below.get((SpanRole.EMBEDDING, holder), [])
            before = (
                len(calls) if holder == span.span_id else bisect_right(calls, span.end_ns, key=_END)
            )
            latest = calls[max(before - _MOST_CALLS, 0) : before]
            if found := [call for call in latest if fact in call.facts]:
                return found[-1]
        return None

    def _following(self, start: Span, span: Span, role: SpanRole) -> _Round:
        """At or above `start`, the nearest span that holds spans of this role that are later than
        `span`, and those of them that end before another round of retrieval does."""
        for holder in self._lineage(start)[start is span :]:
            calls = self._below.get((role, holder), [])
            first = bisect_left(calls, span.end_ns, key=_END)
            if first == len(calls):
                continue
            retrievers = self._below[SpanRole.RETRIEVER, holder]
            next_round = bisect_right(retrievers, calls[first].end_ns, key=_END)
            is_last, stop = next_round == len(retrievers), len(calls)
            if not is_last:
                stop = bisect_left(calls, retrievers[next_round].end_ns, key=_END)
            return _Round(holder, calls[max(first, stop - _MOST_CALLS) : stop], is_last)
        return _Round(_WHOLE_TRACE, [], True)

    def _add(self, role: SpanRole, span: Span) -> None:
        for holder in self._lineage(span):
            self._below[role, holder].append(span)

    def _counts(self, span: Span) -> bool:
        if span.role is SpanRole.EMBEDDING:
            return bool(span.facts)
        around = set(map(_ROLE, self._ancestors(span)))
        if span.role is SpanRole.LLM:
            return around.isdisjoint(_NOT_ANSWERING)
        if span.role is SpanRole.FALLBACK and (
            span.span_id in self._wrappers or SpanRole.FALLBACK in around
        ):
            return False
        return SpanRole.RETRIEVER not in around

    def _retriever_around(self, span: Span) -> Span | None:
        for outer in self._ancestors(span):
            stands_in = outer.role is SpanRole.FALLBACK and outer.span_id not in self._wrappers
            if outer.role is SpanRole.RETRIEVER or stands_in:
                return outer
        return None

    def _lineage(self, span: Span) -> list[int]:
        """The span's id, then those above it. The last known parent counts even before it comes."""
        if (ids := self._lineages.get(span.span_id)) is None:
            known = [span, *self._ancestors(span)]
            ids = list(dict.fromkeys([*map(_ID, known), known[-1].parent_id, _WHOLE_TRACE]))
            self._lineages[span.span_id] = ids
        return ids

    def _ancestors(self, span: Span) -> list[Span]:
        """The innermost first."""
        if (found := self._above.get(span.parent_id)) is None:
            found = self._above[span.parent_id] = []
            outer = self._spans.get(span.parent_id)
            while outer and len(found) < _MOST_ANCESTORS:
                found.append(outer)
                outer = self._spans.get(outer.parent_id)
        if len(found) < _MOST_ANCESTORS:
            return found
        return list(takewhile(lambda outer: outer is not span, found))


def _results_in_prompt(span: Span, calls: list[Span]) -> Fields:
    """For a list of unknown results, one as long that the next call of a model was given."""
    listed = span.facts.get("retrieved_doc_ids")
    if span.role is not SpanRole.FALLBACK or not listed or any(listed) or not calls:
        return {}
    given = calls[0].facts
    if len(given.get("retrieved_doc_ids", ())) != len(listed):
        return {}
    return {name: given[name] for name in RESULT_FIELDS if name in given}


def _outermost(ancestors: list[Span], test: Callable[[Span], bool]) -> Span | None:
    return next(filter(test, reversed(ancestors)), None)


def _is_asked(span: Span) -> bool:
    return bool(span.facts.get(_TYPED))


def _is_agent(span: Span) -> bool:
    return span.role is SpanRole.AGENT


def _own(span: Span, name: str, whole: Span | None) -> Fields:
    return {
        "request_id": name,
        "timestamp": span.start_ns,
        "retrieval_latency_ms": _duration(span),
        "total_latency_ms": _duration(whole) if whole else None,
    }


def _is_entry(span: Span) -> bool:
    """The root, or where the trace entered a service whose caller may never report to us."""
    return not span.parent_id or span.parent_is_remote


def _duration(span: Span) -> float | None:
    return (span.end_ns - span.start_ns) / 1e6 if 0 < span.start_ns <= span.end_ns else None


def _last(spans: list[Span], fact: str) -> Any:
    for span in reversed(spans):
        if fact in span.facts:
            return span.facts[fact]
    return None
