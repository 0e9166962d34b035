"""Works out the requests of one trace from the spans that have arrived.

The result depends on which spans there are and never on their order, so assembling again after a
late span gives what sending them all together would have given.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import islice, takewhile
from operator import attrgetter
from typing import Any

from monitor.ingest.otlp.trace import END, MOST_CALLS, ROLE, Round, Trace
from monitor.ingest.otlp.values import Fields
from monitor.ingest.otlp.weights import weight_of
from monitor.limits import MAX_TAGS, MIB
from monitor.passages.ids import named_as_retrieved
from monitor.records import IDENTITY_FIELDS, RESULT_FIELDS
from monitor.store.traffic.spans import RETRIEVING, Span, SpanRole

# A small span can take one answer or set of tags from its trace, and so can thousands more.
_MOST_WEIGHT = 12 * MIB
_INHERITED = ("request_id", *IDENTITY_FIELDS)
_TYPED = "original_query"
_BY_START = attrgetter("start_ns", "span_id")

JOINED = "joined_lists"
"""The field that says how many retrievers' lists a joiner made its own from."""


def assemble(trace_id: bytes, spans: list[Span]) -> dict[int, Fields]:
    """By span id, all of each request but what its retriever's span alone can say."""
    if len(spans) == 1 and spans[0].role in RETRIEVING:
        only = spans[0]
        total = only if _is_entry(only) else None
        return {only.span_id: _own(only, trace_id.hex(), total) | only.facts}
    if RETRIEVING.isdisjoint(map(ROLE, spans)):
        return {}
    return _Requests(trace_id, spans).requests()


class _Requests:
    def __init__(self, trace_id: bytes, spans: list[Span]) -> None:
        self._name, self._trace = trace_id.hex(), Trace(spans)
        self._asked = {span.query_mark for span in self._trace.below(SpanRole.RETRIEVER)} - {0}

    def requests(self) -> dict[int, Fields]:
        retrievers = self._trace.below(SpanRole.RETRIEVER)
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
            if parts := self._trace.parts.get(span.span_id):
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
        for span in self._trace.below(SpanRole.UNUSABLE):
            requests[span.span_id] = _own(span, self._name, None) | span.facts
        return requests

    def _request(self, span: Span, calls: Round, is_answered: bool, alone: bool) -> Fields:
        ancestors = self._trace.ancestors(span)
        entries = [outer for outer in (span, *ancestors) if _is_entry(outer)]
        whole = entries[-1] if entries else None
        # One trace may serve many questions, each under a span of its own.
        if not alone and calls.holder in self._trace.spans:
            whole = self._trace.spans[calls.holder]
        fields = _own(span, self._name, whole) | self._questions(span)
        if is_answered:
            fields |= self._generation(calls.spans)
            if (agent := self._agent(span)) and "answer" in agent.facts:
                fields["answer"] = agent.facts["answer"]
        elif model := _last(calls.spans, "llm_model"):
            fields["llm_model"] = model
        if embedder := self._embedder(span, "embedding_model"):
            fields["embedding_model"] = embedder.facts["embedding_model"]
        if SpanRole.RERANKER in self._trace.roles and (reranked := self._reranked(span)):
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

    def _calls_after(self, span: Span) -> tuple[Round, bool]:
        """Also whether they may give the answer, rather than lead to another search for it."""
        ancestors = self._trace.ancestors(span)
        asked = _outermost(ancestors, _is_asked)
        agent = self._agent(span)
        if not agent and asked and asked.span_id in self._trace.with_tools:
            agent = asked
        # What a model says inside an agent's tool is for the agent.
        calls = self._trace.following(agent or span, span, SpanRole.LLM)
        if calls.is_last:
            return calls, True
        lineage = self._trace.lineage(span)
        turn = agent or asked
        is_one_turn = turn and calls.holder in lineage[: lineage.index(turn.span_id) + 1]
        only_tools = _last(calls.spans, "calls_tool") and not _last(calls.spans, "answer")
        return calls, not (is_one_turn or only_tools)

    def _questions(self, span: Span) -> Fields:
        """The query where the retriever's span has none, and what was typed where that differs."""
        ancestors = self._trace.ancestors(span)
        typed = _outermost(ancestors, _is_asked)
        if self._trace.with_tools and (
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
        has_one = SpanRole.AGENT in self._trace.roles
        return _outermost(self._trace.ancestors(span), _is_agent) if has_one else None

    def _first_tool_call(self, span: Span) -> Span | None:
        """Of those that led to the retrieval. Its prompt ends with the user's question."""
        for holder in self._trace.lineage(span)[1:]:
            calls = self._trace.below(SpanRole.LLM, holder)
            if stop := bisect_left(calls, span.end_ns, key=END):
                before = reversed(calls[max(stop - MOST_CALLS, 0) : stop])
                steps = list(takewhile(lambda call: "answer" not in call.facts, before))
                return _outermost(steps, _is_asked)
        return None

    def _generation(self, calls: list[Span]) -> Fields:
        """From the last call that gave text. Wrappers report one call as several nested spans."""
        if not calls:
            return {}
        last = next((call for call in reversed(calls) if "answer" in call.facts), calls[-1])
        inner = self._trace.below(SpanRole.LLM, last.span_id)[-MOST_CALLS:]
        model = _last(inner, "llm_model") or _last(self._trace.ancestors(last), "llm_model")
        return {
            "answer": last.facts.get("answer"),
            "llm_model": model,
            "generation_latency_ms": _duration(last),
        }

    def _reranked(self, span: Span) -> Any:
        later = self._trace.following(span, span, SpanRole.RERANKER).spans
        same_query = [reranker for reranker in later if reranker.query_mark == span.query_mark]
        # One that was given another retriever's question ordered that retriever's results.
        unclaimed = [reranker for reranker in later if reranker.query_mark not in self._asked]
        inside = self._trace.rerankers_in[span.span_id]
        return _last(same_query or unclaimed or inside, "reranked_doc_ids")

    def _embedder(self, span: Span, fact: str) -> Span | None:
        for holder in self._trace.lineage(span) if SpanRole.EMBEDDING in self._trace.roles else ():
            calls = self._trace.below(SpanRole.EMBEDDING, holder)
            before = (
                len(calls) if holder == span.span_id else bisect_right(calls, span.end_ns, key=END)
            )
            latest = calls[max(before - MOST_CALLS, 0) : before]
            if found := [call for call in latest if fact in call.facts]:
                return found[-1]
        return None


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
