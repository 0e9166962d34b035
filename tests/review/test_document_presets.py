"""`docs import` of a corpus as the field's tools save it."""

import json

import pytest

from monitor.passages.files import passage_records
from monitor.passages.results import read_result
from tests.support import tools


def docstore():
    from llama_index.core.storage.docstore import SimpleDocumentStore

    (store := SimpleDocumentStore()).add_documents([one.node for one in tools.llamaindex()])
    return store.to_dict()


SAVED = {
    "docstore": docstore,
    "wrapped": lambda: {"chunks": tools.azure(), "model": "m"},
    "under any name": lambda: {"export": tools.bedrock()},
    "langchain": lambda: [document.model_dump() for document, _ in tools.langchain()],
    "chroma get": lambda: {name: column and column[0] for name, column in tools.chroma().items()},
    **{name: tools.AS_JSON[name] for name in ("llamaindex", "haystack", "bedrock by langchain")},
}


@pytest.mark.parametrize("tool", SAVED)
def test_ids_texts_and_sources(tool):
    records = passage_records(json.dumps(SAVED[tool]()).encode(), "corpus")
    found = [(one.id, one.text, one.source) for one in (read_result(r) for _, r in records)]
    assert found == [(doc, text, source) for doc, _, text, source in tools.PASSAGES]


@pytest.mark.parametrize(("ids", "said"), [("ab", "ids in metadata"), ("aa", "from their texts")])
def test_an_id_in_the_metadata_is_used_unless_passages_share_it(ragmon, tmp_path, ids, said):
    chunks = [{"page_content": f"Text {n}", "metadata": {"id": doc}} for n, doc in enumerate(ids)]
    (path := tmp_path / "corpus.json").write_text(json.dumps({"chunks": chunks}))
    assert said in ragmon("docs", "import", path).out
