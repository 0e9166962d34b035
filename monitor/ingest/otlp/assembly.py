"""Works out the requests of one trace from the spans that have arrived.

The result depends on which spans there are and never on their order, so assembling again after a
late span gives what sending them all together would have given.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from operator import attrgetter
from typing import Any

from monitor.limits import MAX_TAGS, MIB
from monitor.passages.ids import named_as_retrieved
from monitor.records import IDENTITY_FIELDS
from monitor.store.traffic.spans import Span, SpanRole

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
_END = attrgetter("end_ns")
_BY_END = attrgetter("end_ns", "span_id")
_BY_START = attrgetter("start_ns", "span_id")
# A model called inside one of these rewrites the query or checks the answer.
_NOT_ANSWERING = (SpanRole.RETRIEVER, SpanRole.UNUSABLE, SpanRole.RERANKER, SpanRole.CHECK)


def assemble(trace_id: bytes, spans: list[Span]) -> dict[int, Fields]:
    """By span id of each outermost retriever, all of its request but the question and results."""
    if len(spans) == 1 and spans[0].role is SpanRole.RETRIEVER:
        only = spans[0]
        total = only if _is_entry(only) else None
        return {only.span_id: _own(only, trace_id.hex(), total) | only.facts}
    if not any(span.role in (SpanRole.RETRIEVER, SpanRole.UNUSABLE) for span in spans):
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
        self._below: defaultdict[tuple[SpanRole, int], list[Span]] = defaultdict(list)
        """By role and span id, the spans that count at or under that span, by their end."""
        self._rerankers_in: defaultdict[int, list[Span]] = defaultdict(list)
        for span in sorted(spans, key=_BY_END):
            if span.role is SpanRole.RERANKER and (retriever := self._retriever_around(span)):
                self._rerankers_in[retriever.span_id].append(span)
            if span.role not in (SpanRole.OTHER, SpanRole.CHECK) and self._counts(span):
                for holder in self._lineage(span):
                    self._below[span.role, holder].append(span)
        self._asked = {
            span.query_mark for span in self._below[SpanRole.RETRIEVER, _WHOLE_TRACE]
        } - {0}

    def requests(self) -> dict[int, Fields]:
        retrievers = self._below[SpanRole.RETRIEVER, _WHOLE_TRACE]
        requests = {}
        taken = set()
        weight = 0
        for span in sorted(retrievers, key=_BY_START):
            if weight > _MOST_WEIGHT:
                fields = _own(span, self._name, None) | span.facts
            else:
                fields = self._request(span, alone=len(retrievers) == 1)
                weight += weight_of(fields) if len(retrievers) > 1 else 0
            requests[span.span_id] = fields
            if fields["request_id"] in taken:
                fields["request_id"] += f"-{span.span_id:016x}"
            taken.add(fields["request_id"])
        for span in self._below[SpanRole.UNUSABLE, _WHOLE_TRACE]:
            requests[span.span_id] = _own(span, self._name, None) | span.facts
        return requests

    def _request(self, span: Span, alone: bool) -> Fields:
        ancestors = self._ancestors(span)
        holder, calls = self._following(span, SpanRole.LLM)
        entries = [outer for outer in (span, *ancestors) if _is_entry(outer)]
        whole = entries[-1] if entries else None
        # One trace may serve many questions, each under a span of its own.
        if not alone and holder in self._spans:
            whole = self._spans[holder]
        fields = _own(span, self._name, whole) | self._generation(calls)
        if model := self._embedding_model(span):
            fields["embedding_model"] = model
        if reranked := self._reranked(span):
            split = span.facts.get("retrieved_doc_ids", ())
            fields["reranked_doc_ids"] = [
                named_as_retrieved(doc, split) if type(doc) is str else doc for doc in reranked
            ]
        tags: Fields = {}
        for outer in (*reversed(ancestors), span):
            tags |= outer.facts.get("tags", {})
            fields |= {name: outer.facts[name] for name in _INHERITED if name in outer.facts}
        return (
            fields | span.facts | ({"tags": dict(islice(tags.items(), MAX_TAGS))} if tags else {})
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
        later = self._following(span, SpanRole.RERANKER)[1]
        same_query = [reranker for reranker in later if reranker.query_mark == span.query_mark]
        # One that was given another retriever's question ordered that retriever's results.
        unclaimed = [reranker for reranker in later if reranker.query_mark not in self._asked]
        inside = self._rerankers_in[span.span_id]
        return _last(same_query or unclaimed or inside, "reranked_doc_ids")

    def _embedding_model(self, span: Span) -> Any:
        for holder in self._lineage(span):
            calls = self._below.get((SpanRole.EMBEDDING, holder), [])
            before = (
                len(calls) if holder == span.span_id else bisect_right(calls, span.end_ns, key=_END)
            )
            if before:
                return calls[before - 1].facts["embedding_model"]
        return None

    def _following(self, span: Span, role: SpanRole) -> tuple[int, list[Span]]:
        """The nearest span that holds later spans of this role, and those of them that end before
        another round of retrieval does."""
        for holder in self._lineage(span)[1:]:
            calls = self._below.get((role, holder), [])
            first = bisect_left(calls, span.end_ns, key=_END)
            if first == len(calls):
                continue
            retrievers = self._below[SpanRole.RETRIEVER, holder]
            next_round = bisect_right(retrievers, calls[first].end_ns, key=_END)
            stop = len(calls)
            if next_round < len(retrievers):
                stop = bisect_left(calls, retrievers[next_round].end_ns, key=_END)
            return holder, calls[max(first, stop - _MOST_CALLS) : stop]
        return _WHOLE_TRACE, []

    def _counts(self, span: Span) -> bool:
        if span.role is SpanRole.EMBEDDING:
            return "embedding_model" in span.facts
        if span.role is SpanRole.LLM:
            return not any(outer.role in _NOT_ANSWERING for outer in self._ancestors(span))
        return not self._retriever_around(span)

    def _retriever_around(self, span: Span) -> Span | None:
        return next((one for one in self._ancestors(span) if one.role is SpanRole.RETRIEVER), None)

    def _lineage(self, span: Span) -> list[int]:
        """The span's id, then those above it. The last known parent counts even before it comes."""
        known = [span, *self._ancestors(span)]
        ids = [*(outer.span_id for outer in known), known[-1].parent_id, _WHOLE_TRACE]
        return list(dict.fromkeys(ids))

    def _ancestors(self, span: Span) -> list[Span]:
        found: list[Span] = []
        outer = self._spans.get(span.parent_id)
        while outer and outer is not span and len(found) < _MOST_ANCESTORS:
            found.append(outer)
            outer = self._spans.get(outer.parent_id)
        return found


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


def _last(spans: Iterable[Span], fact: str) -> Any:
    return next((span.facts[fact] for span in reversed(list(spans)) if fact in span.facts), None)
