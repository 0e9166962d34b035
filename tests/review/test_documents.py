import pytest

from monitor.errors import InputError
from monitor.review.documents import import_documents
from monitor.store import passages
from tests.support.review import NOW


def texts(ws):
    return {doc: each.text for doc, each in passages.current(ws.db, ["007", "7", "b"]).items()}


def test_files_add_up_unless_one_replaces_the_corpus(ws):
    import_documents(ws, b"id,content\n007,first\n7,second\nb,\n", "f", NOW)
    import_documents(ws, b'[{"doc_id": "x", "chunk_id": 7, "text": "new\\n"}]', "f", NOW)
    assert texts(ws) == {"007": "first", "7": "new\n"}
    import_documents(ws, b"id,text\nb,only\n", "f", NOW, replace=True)
    assert texts(ws) == {"b": "only"}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"id,text\nb,one\nb,two\n", "cell A3 .* came before"),
        (b"id,text\nb,one\n,two\n", "cell A3 .* has no id"),
        (b"id,words\nb,one\n", "needs a column called one of: text"),
        (b"id,text\n", "no passage"),
    ],
)
def test_a_file_with_a_problem_changes_nothing(ws, data, cause):
    import_documents(ws, b"id,text\n7,kept\n", "f", NOW)
    with pytest.raises(InputError, match=cause):
        import_documents(ws, data, "f", NOW, replace=True)
    assert texts(ws) == {"7": "kept"}
