"""The read API, against the commands and against its own OpenAPI document."""

import re
from datetime import UTC, datetime

import pytest
from jsonschema import Draft202012Validator

from monitor.control import serving_operations
from monitor.review import marking
from monitor.store.state.review_queue import sampled_requests
from monitor.store.traffic import browsing
from monitor.web.access.roles import Role
from monitor.web.access.tokens import create_token
from monitor.web.api.openapi import document
from tests.docs import references
from tests.docs.test_docs import blocks
from tests.insights.test_documents import load, rated, requests, text_of
from tests.support.review import NOW, WEEK, filled, queue, send, sheet_rows, week_of_requests
from tests.support.workspace import store
from tests.web.test_looks import open_incident

SAME = {
    "/v1/status": "status",
    "/v1/incidents": "drift",
    "/v1/incidents?open=true&pipeline=default": "drift --open --pipeline default",
    "/v1/incidents/1": "drift show 1",
    "/v1/reports/latest": "report",
    f"/v1/reports/{WEEK.shift(5)}": f"report --week {WEEK.shift(5)}",
    "/v1/gaps": "gaps",
    "/v1/documents": "documents",
    "/v1/comparisons?tag=variant&value=b&value=a&baseline=b&until=2026-03-07": "compare "
    "--tag variant --value b --value a --baseline b --until 2026-03-07",
    "/v1/requests?limit=3&only=down&document=kb/3.md": "requests --limit 3 --only down "
    "--document kb/3.md",
    "/v1/requests/4": "requests show 4",
}


def strict(schema):
    """So that a key which the document leaves out fails too."""
    if isinstance(schema, list):
        return list(map(strict, schema))
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if "required" in schema and "type" in schema else {}
    return closed | {key: strict(value) for key, value in schema.items()}


def described(reply):
    """The reply's JSON, once the document is known to describe it. Returns its route too."""
    paths = document()["paths"]
    [path] = [p for p in paths if re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", p), reply.url.path)]
    content = paths[path]["get"]["responses"][str(reply.status_code)]["content"]
    schema = content[reply.headers["content-type"]]["schema"]
    Draft202012Validator(strict(schema | {"components": document()["components"]})).validate(
        reply.json()
    )
    return reply.json(), path


@pytest.fixture
def site(serve, ws):
    """A reviewed week with a drop, an incident and a bad document, as a viewer sees it."""

    def logged(n):
        lists = {"retrieved_doc_ids": ["d1", f"{n % 10}-a", "copy"], "reranked_doc_ids": ["d1"]}
        lists |= {"retrieved_texts": [text_of(n % 10)] * 3, "retrieval_scores": [0.9, 0.5, None]}
        about = {"retrieved_sources": [f"kb/{n % 10}.md"] * 3, "tags": {"variant": "ab"[n % 2]}}
        about |= {"query": "ship a zeppelin", "answer": "I don't know."} if n % 4 == 1 else {}
        return (
            rated(n)
            | {"answer": "Yes."}
            | lists
            | about
            | {"user_id": "u", "note": {"a": [1]}, "answer_scores": {"helpful": n % 3}}
        )

    for back in (2, 1):
        queue(ws, week_of_requests(WEEK.shift(-back), 50), WEEK.shift(-back))
        send(ws, filled(sheet_rows(ws, WEEK.shift(-back)), 1))
    queue(ws, requests(200, logged))
    open_incident(ws, "default")
    send(ws, filled(sheet_rows(ws), 30))
    marking.mark_unanswerable(ws, sampled_requests(ws.db, "default", WEEK)[0].seq, "b", True, NOW)
    load(ws, [{"id": doc, "text": doc} for doc in ("d1", "unused")])
    site = serve(http={"require_tokens": True})
    site.token = create_token(ws, "notebook", Role.VIEWER, NOW).token
    site.http.headers["Authorization"] = f"Bearer {site.token}"
    return site


@pytest.mark.embedded_only
def test_each_reply_is_what_its_command_prints_and_what_the_document_says(site, ragmon):
    routes, data_dir = set(), site.ws.settings.data_dir
    with serving_operations(site.ws):
        for address, command in SAME.items():
            printed = ragmon("--data-dir", data_dir, *command.split(), "--json").json
            commits = site.ws.db.commits
            sent, route = described(site.http.get(address))
            assert site.ws.db.commits == commits, address
            for changing in ("disk_free_bytes", "next_runs") if route == "/v1/status" else ():
                del sent[changing], printed[changing]
            assert sent
            assert sent == printed, address
            routes.add(route)
    weeks, route = described(site.http.get("/v1/reports"))
    assert weeks == site.http.get("/v1/reports/latest").json()["history"]
    assert [week["verdict"] for week in weeks] == ["learning", "ok", "drop"]
    assert routes | {route} == document()["paths"].keys()
    served = site.http.get("/v1/openapi.json").json()
    assert served == document() == site.http.get("/openapi.json").json()
    for schema in served["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)
        assert schema.get("properties") or schema.get("type") == "string", schema


def test_the_notebook_example_runs(serve, ws, monkeypatch, capsys):
    queue(ws, requests(200, lambda n: rated(n) | {"retrieved_texts": [text_of(n % 10), "b"]}))
    send(ws, [row | {"relevant": 1} for row in sheet_rows(ws)])
    site, names = serve(http={"require_tokens": True}), {}
    monkeypatch.setenv("RAGMON_TOKEN", create_token(ws, "notebook", Role.VIEWER, NOW).token)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    [example] = blocks(references.DOCS / "api.md", "python")
    exec(example.replace("http://127.0.0.1:8741", site.url), names)
    names["ragmon"].close()
    assert names["recall"] == {str(WEEK): 1}
    assert capsys.readouterr().out == f"kb/3.md 20 question 193 of {WEEK} {text_of(3)}\n"


def test_a_request_comes_with_its_passages(serve, ws):
    lists = {"retrieved_doc_ids": ["a", "b"], "retrieved_texts": ["A", "B"], "more": [1]}
    store(ws, [{"query": "q", "reranked_doc_ids": ["b"], "retrieval_scores": [2, 1]} | lists])
    request, _ = described(serve().http.get("/v1/requests/1"))
    [kept], [dropped] = request["passages"], request["dropped"]
    assert (kept["doc_id"], kept["rank"], kept["score"], kept["text"]) == ("b", 2, 1, "B")
    assert (dropped["text"], request["extra"]) == ("A", {"more": [1]})


def test_paging_gives_each_request_of_the_days_once(serve, ws, monkeypatch):
    monkeypatch.setattr(browsing, "STRETCH", 20)
    at = datetime(2026, 3, 4, tzinfo=UTC)
    store(ws, week_of_requests(count=140) + week_of_requests(WEEK.shift(1), 30, timestamp=at))
    site, seen = serve(), []
    search = {"since": "2026-03-04", "until": "2026-03-06", "limit": 25, "before": ""}
    while search["before"] is not None:
        page, _ = described(site.http.get("/v1/requests", params=search))
        seen += [request["seq"] for request in page["requests"]]
        search["before"] = page["next"]
    assert seen == [*range(100, 41, -1), *range(170, 140, -1), 41]


def test_an_error_is_json_that_names_its_cause_whoever_asks(serve, ws):
    store(ws, [*week_of_requests(count=1), *week_of_requests(count=1, pipeline="other")])
    site = serve()
    for address, status, cause in [
        ("/v1/reports/soon", 400, "'soon' is not a week"),
        ("/v1/documents", 400, "one of: default, other"),
        ("/v1/incidents?pipeline=typo", 400, "no pipeline 'typo'"),
        ("/v1/incidents?pipline=other", 400, "pipline"),
        ("/v1/comparisons", 400, "tag"),
        ("/v1/incidents/7", 404, "no incident 7"),
        (f"/v1/requests/{10**30}", 404, "no request"),
        ("/v1/requests?limit=1001", 400, "limit"),
        ("/v1/requests?since=0001-01-01", 400, "since"),
        ("/v1/requests?before=x", 400, "before"),
        ("/v1/requests?tag=acme", 400, "key=value"),
    ]:
        reply = site.open(address)
        assert (reply.status_code, cause in described(reply)[0]["error"]) == (status, True), address
    signed_out = serve(http={"require_tokens": True}).open("/v1/status")
    assert "--role viewer" in described(signed_out)[0]["error"]
    assert site.open("/v1/nothing").json() == {"error": "There is nothing at this address."}
