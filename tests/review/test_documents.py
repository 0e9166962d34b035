import pytest

from monitor.errors import InputError
from monitor.review.documents import import_documents
from monitor.store.traffic import passages
from tests.support.review import NOW, queue, sheet_rows
from tests.support.workspace import record, store


def texts(ws, pipeline="default"):
    known = passages.current(ws.db, ["007", "7", "b"], pipeline)
    return {doc: each.text for doc, each in known.items()}


def test_each_pipelines_sheet_shows_its_own_corpus_though_the_ids_are_the_same(ws):
    import_documents(ws, b"id,text\nd1,Leave\n", "f", NOW, pipeline="hr")
    for pipeline in ("hr", "shop"):
        queue(ws, pipeline=pipeline)
    import_documents(ws, b"id,text\nd1,Refunds\n", "f", NOW, replace=True)
    for pipeline, text in {"hr": "Leave", "shop": "Refunds"}.items():
        rows = sheet_rows(ws, pipeline=pipeline)
        assert {row["passage"] for row in rows if row["doc_id"] == "d1"} == {text}


def test_a_file_for_the_only_pipeline_takes_the_place_of_its_logged_texts(ws):
    store(
        ws,
        [
            record(
                retrieved_doc_ids=["7", "b"],
                retrieval_scores=None,
                retrieved_texts=["old", "logged"],
            )
        ],
    )
    import_documents(ws, b"id,text\n7,new\n", "f", NOW)
    assert texts(ws) == {"7": "new", "b": "logged"}
    import_documents(ws, b"id,text\n7,new\n", "f", NOW, replace=True)
    assert texts(ws) == {"7": "new"}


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
