"""What each way of naming a subject covers, and what it leaves."""

import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.errors import InputError
from monitor.replay.reviewed import reviewed_cases
from monitor.review.documents import import_documents
from monitor.review.history import weekly_history
from monitor.store.traffic import rollups
from monitor.store.traffic.subject_search import digest_of
from monitor.subjects import Mentions, Term, digest
from tests.support.leftovers import tables_holding
from tests.support.review import NOW, filled, queue, send, sheet_rows, week_of_requests
from tests.support.workspace import configured, record, store

REQUESTS = {
    "field": {"user_id": "ann", "session_id": "s1"},
    "number": {"user_id": 7},
    "tag": {"tags": {"user_id": "ann", "tenant": "acme"}},
    "dotted": {"tags": {"user.id": "ann"}, "pipeline": "wiki"},
    "nested": {"user": {"id": "ann"}},
    "both": {"user_id": "bob", "tags": {"user_id": "ann"}},
    "unmapped": {"who": {"login": "ann"}},
    "longer": {"user_id": "anna", "query": "who is ann", "tags": {"tenant": "acme"}},
    "sourced": {"retrieved_sources": ["a.pdf", "b.pdf"], "pipeline": "wiki"},
    "uneven": {"retrieved_sources": ["c.pdf"]},
    "objects": {"retrieved_sources": [{"file": {"name": "c.pdf", "page": 3}}]},
    "single": {"retrieved_sources": "c.pdf"},
    "ahead": {"user_id": "cy", "timestamp": NOW + timedelta(days=400)},
}


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ({"user": "ann"}, "field tag dotted nested both"),
        ({"user": ["7", "cy"]}, "number ahead"),
        ({"user": "ann", "tag:tenant": "acme"}, "tag"),
        ({"user": "ann", "pipeline": "wiki"}, "dotted"),
        ({"session": "s1"}, "field"),
        ({"request": ["longer", "absent"]}, "longer"),
        ({"tag:tenant": "acme"}, "tag longer"),
        ({"source": "b.pdf"}, "sourced"),
        ({"source": "c.pdf"}, "uneven objects single"),
        ({"source": "3"}, ""),
        ({"pipeline": "wiki"}, "dotted sourced"),
        ({"user": "' OR true --"}, ""),
    ],
)
def test_a_subject_covers_exactly_its_requests(ws, erase, subject, expected, monkeypatch):
    store(ws, [record(request_id=name, **fields) for name, fields in REQUESTS.items()], NOW)
    monkeypatch.setattr(ws.db, "compact", lambda stopping: None)  # Slow, and no part of this.
    assert erase(ws, **subject).requests == len(expected.split())
    left = ws.db.column("SELECT request_id FROM requests")
    assert set(REQUESTS) - set(left) == set(expected.split())


def test_records_stored_before_a_mapping_are_found_by_its_path(ws, erase):
    store(ws, [record(**REQUESTS["unmapped"])], NOW)
    assert erase(configured(ws, mapping={"user_id": "who.login"}), user="ann").requests == 1


@pytest.mark.parametrize("subject", [{}, {"user": ""}, {"user": " ", "pipeline": "wiki"}])
def test_an_empty_subject_erases_nothing(ws, erase, subject):
    with pytest.raises(InputError, match="erase"):
        erase(ws, **subject)


def test_it_says_when_redaction_has_hidden_the_name(ws, erase):
    ws = configured(ws, privacy={"redact": ["email"]})
    [warning] = erase(ws, user="ann@example.com", confirmed=False).warnings
    assert "cannot be found by it" in warning
    assert not erase(ws, user="ann", confirmed=False).warnings


def test_a_document_goes_with_the_requests_that_retrieved_it_under_any_id(ws, erase):
    corpus = [
        {"id": "hr-1", "text": "qx-salaries", "source": "qx-hr.pdf"},
        {"id": "qx-hr-2", "text": "qx-never-retrieved", "source": "qx-hr.pdf"},
        {"id": "idle", "text": "Imported, and never retrieved", "source": "help.md"},
    ]
    import_documents(ws, json.dumps(corpus).encode(), "corpus.json", NOW)
    queue(ws, week_of_requests(count=2))
    rows = filled(sheet_rows(ws), misses=0)
    rows[0]["missing_doc_ids"] = "qx-hr-2"
    send(ws, rows)
    by_id = record(retrieved_doc_ids=["hr-1"], answer="qx-salaries, quoted")
    by_text = record(retrieved_doc_ids=["new"], retrieved_texts=["qx-salaries"])
    another = record(retrieved_doc_ids=["hr-1"], retrieved_sources=["other.md"])
    store(ws, [by_id, by_text, another], NOW)
    history = weekly_history(ws, "default")

    found = erase(ws, source="qx-hr.pdf")

    assert (found.requests, found.passages) == (2, 3)
    assert tables_holding(ws, "qx-") == set()
    assert ws.db.column("SELECT doc_id FROM passages") == ["idle"]
    assert weekly_history(ws, "default") == history
    assert [list(case.relevant) for case in reviewed_cases(ws, "default").cases] == [["d1"]] * 2


def test_a_thumb_stays_with_another_request_of_the_same_id(ws, erase):
    both = [record(request_id="1", pipeline=name) for name in ("wiki", "shop")]
    thumbs = [{"request_id": "1", "feedback": "up", "pipeline": name} for name in ("shop", "wiki")]
    store(ws, both + thumbs, NOW)
    erase(ws, pipeline="wiki")
    assert ws.db.column("SELECT pipeline FROM late_feedback WHERE request_id = '1'") == ["shop"]
    assert [one.requests for one in rollups.pipelines(ws.db)] == [1, 1]


@pytest.mark.parametrize(
    ("field", "value", "payload", "found"),
    [
        ("user", "ann", b'{"uid": "ann", "query": ', True),
        ("user", "ann", b"\xff\xfe rubbish from ann.", True),
        ("user", "ann", '{"user_id": "ann"}'.encode("utf-16"), True),
        ("user", "ann", b'{"user_id": "anna"} ann.lee ann-2 x@ann', False),
        ("user", "josé", b'{"user_id": "jos\\u00e9"', True),
        ("user", "josé", "josé;query".encode("cp1252"), True),
        ("user", "CORP\\nina", b'{"user_id": "CORP\\\\nina"', True),
        ("user", "zoë", rb'{"message": "{\"by\": \"zo\\u00eb\"}"', True),
        ("user", "a@b.example", b"GET /ask?user=a%40b.example&q=x", True),
        ("user", "auth0|5 7", b'"{\\"sub\\": \\"auth0|5 7\\"}"', True),
        ("user", "7", b'{"user": {"id": 7}}', True),
        ("user", "7", b'["7", "a row with too many cells"]', True),
        ("user", "7", b'{"user_id": 8, "latency": 7}', False),
        ("tag:plan", "free", b'{"tags": {"plan": "free"}}', True),
        ("tag:plan", "free", b'{"tags": {"plan": "paid"}, "query": "is it free"}', False),
    ],
)
def test_a_reject_is_known_by_a_whole_mention_in_any_spelling(field, value, payload, found):
    assert Mentions([[Term.of(field, value)]]).in_payload(payload) == found


@given(st.text(min_size=1).filter(str.strip), st.booleans(), st.integers(0, 10))
def test_a_record_cut_anywhere_after_the_user_is_found(value, as_ascii, cut):
    whole = json.dumps({"user_id": value, "query": "a question"}, ensure_ascii=as_ascii).encode()
    if value.isprintable():
        assert Mentions([[Term.of("user", value)]]).in_payload(whole[: len(whole) - cut])


def test_everyday_words_are_taken_out_only_where_they_name_the_subject():
    mentions = Mentions([[Term.of("tag:plan", "free")], [Term.of("user", "7")]])
    text = "In plan=free and user_id=7: 7 of 9 free slots"
    assert mentions.removed_from(text) == "In plan=[erased] and user_id=[erased]: 7 of 9 free slots"


def test_a_digest_is_the_same_in_sql(ws):
    for value in ("ann", "josé 😀", "a\0b"):
        assert ws.db.value(f"SELECT {digest_of('?')}", [value]) == digest(value)
