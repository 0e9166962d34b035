"""An empty list of results under a team's own name, before any full one has been seen."""

import json

import pytest

from monitor.config.settings import Settings
from monitor.ingest.parsing import RecordParser
from monitor.ingest.posted import Post, store_posts
from tests.support import tools


def reader(**settings):
    parser = RecordParser(Settings(**settings))
    return lambda record: parser.record_in(json.dumps(record).encode())


def test_the_first_post_can_be_a_miss(ws):
    post = Post("test", [b'{"query": "q", "docs": []}'], 0)
    assert store_posts(ws, RecordParser(ws.settings), [post])[0].stored == 1
    assert ws.db.rows("SELECT retrieved_doc_ids, extra FROM requests") == [
        {"retrieved_doc_ids": [], "extra": None}
    ]


@pytest.mark.parametrize(
    "logged",
    [
        {"question": "q", "Top Chunks": "[]", "num_docs": 0},
        {"input": "q", "context": [], "chat": [{"role": "user", "content": "q"}]},
        {"search": "q", "value": [], "vector": [0.1, 0.2]},
        {"query": "q", "hits": [], "sources": [], "context": "", "tags": {"teams": ["a"]}},
    ],
)
def test_a_miss_is_known_by_its_name(logged):
    record = reader()(logged)
    assert (record.query, record.retrieved_doc_ids) == ("q", [])


@pytest.mark.parametrize(
    "logged",
    [
        {"errors": []},
        {"docs": None},
        {"reranked_docs": []},
        {"sources": [], "context": "The text that was found."},
        {"sources": [], "found": [7, 8]},
        {"sources": [], "reply": {"found": '[{"key": "a"}]'}},
    ],
)
def test_unknown_is_never_a_miss(logged):
    read = reader()
    assert read({"query": "q", "sources": []})
    assert read({"query": "q", **logged}) is None


def test_a_mapping_says_where_the_results_are():
    assert reader(mapping={"results": "found"})({"query": "q", "docs": []}) is None
    assert reader(mapping={"query": "asked"})({"asked": "q", "docs": []}).query == "q"


def test_misses_wait_with_the_full_lists_that_need_a_mapping():
    read = reader()
    assert read({"query": "q", "docs": ["an id, or a text"]}) is None
    assert read({"query": "q", "docs": []}) is None
    assert read({"query": "q", "docs": tools.azure()})
    assert read({"query": "q", "docs": []})
