import html
import re
from datetime import UTC, datetime, timedelta

import pytest

from monitor.store.traffic import browsing, rollups
from monitor.store.traffic.browsing import Place, Search
from tests.support import spans
from tests.support.workspace import record, store

START = datetime(2026, 3, 2, tzinfo=UTC)


def questions(reply):
    assert reply.status_code == 200
    return re.findall(r'<a href="/requests/\d+">(.*?)</a>', re.sub("</?mark>", "", reply.text))


def test_each_filter_finds_its_requests(serve, ws):
    records = [
        record(query="Übergröße 100% wool", request_id="r-1"),
        record(query="passage", retrieved_doc_ids=["kb-7"]),
        record(query="tagged", tags={"tenant": "a=b"}),
        record(query="disliked", request_id="r-2"),
        record(query="nothing", retrieved_doc_ids=[]),
        record(query="known", user_id=7, session_id="s-1"),
        record(query="elsewhere", pipeline="other"),
    ]
    store(ws, [r | {"timestamp": START + timedelta(days=n)} for n, r in enumerate(records)])
    store(ws, [{"request_id": "r-2", "feedback": "down"}])
    site = serve()
    for params, found in [
        ({"q": "WOOL übergröße"}, "Übergröße 100% wool"),
        ({"q": "%"}, "Übergröße 100% wool"),
        ({"until": "2026-03-02"}, "Übergröße 100% wool"),
        ({"q": " r-2 ", "until": ""}, "disliked"),
        ({"only": "down"}, "disliked"),
        ({"passage": "kb-7"}, "passage"),
        ({"tag": "tenant = a=b"}, "tagged"),
        ({"only": "empty"}, "nothing"),
        ({"user": "7"}, "known"),
        ({"session": "s-1"}, "known"),
        ({"pipeline": "other"}, "elsewhere"),
    ]:
        assert questions(site.open("/requests", **params)) == [found]


def test_a_search_starts_at_a_time_of_day_in_the_teams_zone(serve, ws):
    times = ["13:04:00", "13:05:59", "13:06:00"]
    store(ws, [record(query=at, timestamp=f"2026-03-02T{at}Z") for at in times])
    earlier = datetime.now(UTC) - timedelta(hours=23)
    store(ws, [record(query=f"{n} later", timestamp=earlier + timedelta(hours=n)) for n in (0, 1)])
    site = serve(schedule={"timezone": "Asia/Tokyo"})
    assert questions(site.open("/requests", until="2026-03-02", time="22:05")) == times[1::-1]
    assert questions(site.open("/requests", time=f"{earlier:%H:%M}Z", q="later")) == ["0 later"]


def test_paging_lists_every_request_once_though_many_share_a_time(serve, ws):
    times = [START + timedelta(hours=n // 70) for n in range(120)]
    store(ws, [record(query=f"q{n}", timestamp=at) for n, at in enumerate(times)])
    site, path, seen = serve(), "/requests", []
    while path:
        page = site.open(path)
        seen += questions(page)
        further = re.search(r'href="([^"]*)">Look further back', page.text)
        path = further and html.unescape(further[1])
    assert seen == [f"q{n}" for n in reversed(range(120))]
    assert "Searched back to the oldest stored request" in page.text


def test_a_search_out_of_time_says_where_it_stopped_and_goes_on_from_there(ws):
    count = 2 * browsing.STRETCH + 1000
    records = [
        record(query="rare" if n % 1000 == 0 else "usual", timestamp=START + timedelta(minutes=n))
        for n in range(count)
    ]
    # The newer half arrives first, as when history is loaded afterwards.
    store(ws, records[count // 2 :])
    rollups.roll_up(ws.db)
    store(ws, records[: count // 2])
    place, rounds = Place(4 * 10**15), []
    while place:
        found = browsing.search(ws.db, Search(text="rare"), place, limit=50, seconds=0)
        rounds.append([row["timestamp"] for row in found.requests])
        place = found.stopped_at
    assert len(rounds) == 3
    expected = [r["timestamp"] for r in reversed(records) if r["query"] == "rare"]
    assert [at for times in rounds for at in times] == expected


def test_a_request_is_shown_with_its_final_list_and_what_the_reranker_left_out(serve, ws):
    logged = record(
        retrieved_doc_ids=["a", "b", "c"],
        retrieval_scores=[0.2, None, 0.7],
        retrieved_texts=["About a", None, "About c"],
        reranked_doc_ids=["c", "new"],
        trace="t-1",
    )
    store(ws, [logged])
    final, dropped = serve().open("/requests/1").text.split("Left out by the reranker")
    assert re.findall(r"<code>(\w+)</code>", final) == ["c", "new"]
    assert "distance 0.7" in final and "retrieved at 3" in final and "About c" in final
    assert "About a" in dropped and "t-1" in dropped


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("/requests/7", 404, "Retention may have removed it"),
        (f"/requests/{10**30}", 404, "There is no request"),
        ("/requests?tag=acme", 400, "key=value"),
        ("/requests?until=soon", 400, '"until" cannot be used'),
        ("/requests?before=x", 400, '"before" cannot be used'),
        (f"/incidents/{10**30}", 404, "There is no incident"),
        ("/reports/last", 400, "Write it like 2026-W50"),
        ("/?span=1y", 400, '"span" cannot be used'),
        ("/static/..%2Fapp.py", 404, "nothing at this address"),
    ],
)
def test_a_wrong_address_gets_a_page_that_names_the_cause(serve, path, status, cause):
    reply = serve().open(path)
    assert reply.status_code == status
    assert cause in html.unescape(reply.text) and "<h1>" in reply.text


def test_long_text_opens_and_keeps_its_indentation_direction_and_score(page, serve, ws):
    question = "第1条 " + "この規約は利用条件を定めるものです。" * 80 + "返品の送料は?"
    code = "if late:\n    refund()\n" * 100 + "# the end"
    arabic = "VPN لا يعمل منذ أمس"
    scores = [0.99961234, 1234.5678]
    store(ws, [record(query=question, retrieved_texts=[code, arabic], retrieval_scores=scores)])
    page.goto(f"{serve().url}/requests?q=送料")
    assert page.locator("td mark").inner_text() == "送料"
    page.locator("td a").click()
    page.wait_for_url("**/requests/1")
    shown = page.locator("main").inner_text()
    assert "0.99961234" in shown and "1234.5678" in shown
    assert question[:900] in shown and question not in shown and code not in shown
    for rest in page.get_by_text("Show all").all():
        rest.click()
    shown = page.locator("main").inner_text()
    assert question in shown and code in shown
    assert page.get_by_text(arabic).evaluate("(node) => getComputedStyle(node).direction") == "rtl"


def test_a_traced_request_is_found_by_its_id(serve, ws):
    named = spans.retriever("named by the app") | {"request_id": "order-7"}
    spans.send(ws, [spans.span(1, attributes=spans.retriever("named by its trace"))])
    spans.send(ws, [spans.span(1, attributes=named, trace=2)])
    site = serve()
    assert questions(site.open("/requests", q=f"{1:032x}")) == ["named by its trace"]
    assert questions(site.open("/requests", q="order-7")) == ["named by the app"]


def test_ids_of_any_length_and_script_are_found(ws):
    ids = ["7", "12345678", "заказ-7", "x" * 200]
    store(ws, [record(request_id=one) for one in ids])
    ws.db.compact()
    assert [row["request_id"] for one in ids for row in browsing.with_id(ws.db, one, 5)] == ids
