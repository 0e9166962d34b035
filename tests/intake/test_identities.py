"""`user_id` and `session_id`, however they were logged."""

import io

import pytest

from monitor.ingest.tables import read_csv
from monitor.store.traffic import browsing, user_sql
from monitor.store.traffic.browsing import Place, Search
from tests.support.spans import retriever, send, span
from tests.support.workspace import configured, record, store


def sql(ws, query):
    with ws.db.session() as cursor:
        if ws.db.is_shared:
            cursor.hand_over("requests")
            cursor = cursor.duckdb
        reader, _ = user_sql.run(cursor, query)
        return [tuple(row.values()) for row in reader.read_all().to_pylist()]


def search(ws, **wanted):
    found = browsing.search(ws.db, Search(**wanted), Place(4 * 10**15), 50)
    return [row["query"] for row in found.requests]


def test_any_value_is_kept_and_found_as_a_field_or_as_a_tag(ws):
    logged = {
        "42": {"user_id": 42},
        "420": {"user_id": "420", "other": "42"},
        'ü "x" \\/': {"user_id": 'ü "x" \\/'},
        "u" * 5000: {"user_id": "u" * 5000},
        "true": {"user_id": True},
        "tagged": {"tags": {"user_id": "tagged"}, "user_id": ""},
        "traced": {"tags": {"user.id": "traced"}},
        '{"id":1}': {"user_id": {"id": 1}},
    }
    store(ws, [record(query=user, session_id="s", **fields) for user, fields in logged.items()])
    store(ws, [record(query="nobody", user_id=None)])
    assert sql(ws, "SELECT user_id FROM requests ORDER BY seq") == [*zip(logged), (None,)]
    for user in list(logged)[:-1]:
        assert search(ws, user_id=user) == [user]
    assert len(search(ws, session_id="s")) == len(logged)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT user_id, count(*) FROM requests GROUP BY user_id",
        "SELECT lower(user_id) AS user_id, count(*) FROM requests GROUP BY 1",
        "SELECT extra->>'user_id' AS user_id, count(*) FROM requests GROUP BY user_id",
    ],
)
def test_a_query_may_use_the_column_or_define_its_own(ws, query):
    store(ws, [record(user_id="u"), record(user_id="u")])
    assert sql(ws, query) == [("u", 2)]


def test_they_are_mapped_redacted_and_dropped(ws):
    mapping = {"user_id": ["who.mail", "who.phone"], "session_id": "chat"}
    privacy = {"redact": ["email", "phone"], "drop": ["session_id"]}
    records = [
        record(who={"mail": "a@example.com"}, chat="s-1"),
        record(who={"phone": "4155550123"}, session_id="s-1"),
        record(who={"mail": "u-1"}),
        record(user_id="b@example.com"),
    ]
    store(configured(ws, mapping=mapping, privacy=privacy), records)
    users = ["[email]", "[phone]", "u-1", "[email]"]
    assert sql(ws, "SELECT user_id FROM requests ORDER BY seq") == list(zip(users))
    assert sql(ws, "FROM requests WHERE contains(extra, 's-1')") == []


def test_a_table_that_has_them_in_extra_and_in_columns_is_read_back(ws):
    table = b'query,retrieved_doc_ids,extra,user_id\nq,a,"{""user_id"":7,""plan"":""pro""}",7\n'
    [block] = read_csv(io.BufferedReader(io.BytesIO(table)), "t.csv", ws.settings.mapping)
    store(ws, list(block.data))
    assert sql(ws, "SELECT user_id, extra->>'plan' FROM requests") == [("7", "pro")]


@pytest.mark.parametrize("order", [1, -1])
def test_spans_name_them_in_any_order_of_arrival(ws, order):
    spans = [
        span(1, attributes={"user.id": "u", "session.id": "outer"}),
        span(2, 1, attributes=retriever(**{"session.id": "s"}), droppedAttributesCount=3),
    ]
    for one in spans[::order]:
        send(ws, [one])
    query = "SELECT user_id, session_id, extra->>'dropped_attributes' FROM requests"
    assert sql(ws, query) == [("u", "s", "3")]


def test_a_span_gives_away_no_user_that_privacy_removes(ws):
    private = configured(ws, privacy={"drop": ["tags.user_id", "session_id"], "redact": ["email"]})
    attributes = retriever(metadata='{"user_id": "u"}', **{"session.id": "s"})
    send(private, [span(1, attributes=attributes)])
    send(private, [span(1, attributes=retriever(**{"user.id": "a@example.com"}), trace=2)])
    query = "SELECT user_id, session_id FROM requests ORDER BY seq"
    assert sql(ws, query) == [(None, None), ("[email]", None)]
