from datetime import timedelta

import pytest

from monitor.drift import marks, operations
from tests.drift.scenes import backfill, changed, live, only_alert, traffic, when


def test_an_incident_names_the_mark_just_before_it_on_its_page_too(ws, tenants, serve):
    site, deployed = serve(), tenants.now - timedelta(minutes=5)
    marks.add(ws, "Long ago", deployed - timedelta(hours=9))
    marks.add(ws, "Elsewhere", tenants.now, "other")
    live(ws, tenants.records(0.2, "lost20"))

    for _ in range(2):
        posted = {"text": "Deployed <b>4.2", "at": deployed.isoformat()}
        assert site.http.post("/v1/marks", json=posted).json()["text"] == posted["text"]

    incident = only_alert(operations.list_incidents(ws))
    assert (incident.mark.at, "Deployed <b>4.2" in incident.summary) == (deployed, True)
    assert len(marks.list_marks(ws, "default")) == 2
    page = site.open(f"/incidents/{incident.id}").text
    assert ('class="line mark"' in page, "Deployed &lt;b&gt;4.2" in page) == (True, True)


@pytest.mark.parametrize(
    "body", ["", "[]", '{"text": " "}', '{"text": "a", "at": "soon"}', '{"text": "a", "txet": 1}']
)
def test_a_bad_mark_is_refused(ws, serve, body):
    assert serve().http.post("/v1/marks", content=body).status_code == 400
    assert marks.list_marks(ws) == []


def test_the_command_marks_and_lists(ragmon):
    assert ragmon("mark", "Re-indexed", "--at", "2026-01-19T09:30", "--pipeline", "faq").status == 0
    assert ragmon("mark", "Re-indexed", "--at", "noon").status == 2

    (mark,) = ragmon("drift", "marks", "--json").json
    assert (mark["text"], mark["pipeline"], mark["at"][:16]) == (
        "Re-indexed",
        "faq",
        "2026-01-19T09:30",
    )


@pytest.mark.parametrize("texts", [True, False])
def test_new_ids_and_a_new_version_are_marked_by_themselves(ws, texts):
    def renamed(record, _):
        return {"retrieved_doc_ids": [f"v2-{doc}" for doc in record["retrieved_doc_ids"]]}

    stream = traffic(texts=texts)
    old = list(stream.records(2, tags={"index_version": "1", "plan": "free"}))
    new = changed(stream.records(1, tags={"index_version": "2", "plan": "paid"}), renamed)

    incidents = backfill(ws, old, new)

    found = marks.list_marks(ws)
    assert {mark.text for mark in found} == {
        "First requests with index_version=2",
        "Passages got new ids",
    }
    assert [abs(mark.at - when(new[0])) < timedelta(minutes=30) for mark in found] == [True] * 2
    assert [one.severity for one in incidents] == ([] if texts else ["notice"])
