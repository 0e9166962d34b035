"""Many requests are validated as columns, and a few one by one. Both give the same."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor.config.settings import Settings
from monitor.ingest import batching
from monitor.ingest.otlp import log_records
from monitor.ingest.otlp.reading import read_in_parts
from monitor.ingest.otlp.storing import as_log_records
from monitor.ingest.parsing import RecordParser
from tests.support.spans import START, as_json, llm, reranker, retriever, span

VALUES = st.sampled_from(
    ["a", "b", "", "-1", "0.5", "é\0", "x" * 3000, "<Doc x>", 7, 2**62, 0.5, math.inf, True, ["a"]]
)
PARTS = ("id", "score", "content", "metadata")
KEYS = st.sampled_from(
    [
        *(f"retrieval.documents.{rank}.document.{part}" for rank in (0, 1, 3) for part in PARTS),
        *("input.value", "user.id", "request_id", "ragmon.tags.a", "ragmon.pipeline"),
    ]
)
ODDITIES = st.sampled_from(
    [{}, {}, {"status": {"code": 2}}, {"droppedAttributesCount": 3}, {"startTimeUnixNano": "5"}]
)
TRACES = st.tuples(st.dictionaries(KEYS, VALUES, max_size=4), ODDITIES, st.booleans(), VALUES)
PARSER = RecordParser(Settings())


def batch(spans, fewest_for_columns):
    (part,) = read_in_parts(as_json(spans), "a test", Settings())
    PARSER.batches_without_columns = 0
    with pytest.MonkeyPatch.context() as patch:
        for module in (batching, log_records):
            patch.setattr(module, "FEWEST_FOR_COLUMNS", fewest_for_columns)
        built = batching.build_batch(as_log_records(part.arrivals), PARSER, START)
    passages = built.passages.sort_by([("doc_id", "ascending"), ("text_hash", "ascending")])
    return built.requests.to_pylist(), built.rejects.to_pylist(), passages.to_pylist()


@settings(max_examples=60)
@given(st.lists(TRACES, min_size=1, max_size=4))
def test_columns_give_what_records_give(traces):
    spans = []
    for trace, (attributes, more, is_answered, ranked) in enumerate(traces, 1):
        spans.append(span(2, 1, attributes=retriever() | attributes, trace=trace, **more))
        if is_answered:
            spans += [span(3, 1, (10, 20), reranker([ranked]), trace)]
            spans += [span(4, 1, (20, 30), llm("Yes."), trace)]
    assert batch(spans, 1) == batch(spans, math.inf)


def test_a_request_that_is_too_large_only_as_json_is_a_reject_among_columns_too(monkeypatch):
    for module in (batching, log_records):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 8000)
    monkeypatch.setattr(log_records, "_SURELY_FITS", 1000)
    spans = [span(1, attributes=retriever("\0" * size), trace=size) for size in (900, 1400)]
    requests, rejects, _ = batch(spans, 1)
    assert ([len(one["query"]) for one in requests], len(rejects)) == ([900], 1)
