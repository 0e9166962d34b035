"""No incident hides another, whatever was done about it."""

from datetime import timedelta

import numpy as np
import pytest

from monitor.alerts.events import history
from monitor.drift import operations
from tests.drift.scenes import (
    alerts,
    broken,
    changed,
    corpus,
    live,
    only_alert,
    sent,
    traffic,
    when,
)
from tests.support.workspace import record, store

HOUR = 1 / 24


def nothing(*_):
    return {"retrieved_doc_ids": [], "retrieval_scores": []}


def lost(record, _):
    ranking = corpus().run("lost20")[record["query_id"]]
    return {"retrieved_doc_ids": ranking.doc_ids[:10], "retrieval_scores": ranking.scores[:10]}


def hub(record, _):
    ids = record["retrieved_doc_ids"]
    return {"retrieved_doc_ids": ids and ["boilerplate", *ids[:-1]]}


def slow(*_):
    return {"total_latency_ms": 5_000}


def still_open(ws):
    return [(i.signal, i.segment) for i in alerts(operations.list_incidents(ws, open_only=True))]


def respond(ws, action, incident, now):
    until = {"until": now + timedelta(weeks=1)} if action == "silence" else {}
    getattr(operations, action)(ws, incident.id, by="on-call", now=now, **until)


@pytest.mark.parametrize("action", ["silence", "acknowledge"])
def test_empty_results_are_sent_during_an_answered_incident(ws, tenants, action):
    now = live(ws, tenants.records(2 * HOUR, "lost20"))
    respond(ws, action, only_alert(operations.list_incidents(ws)), now)
    live(ws, tenants.records(6 * HOUR, "lost20"))

    live(ws, changed(tenants.records(HOUR), nothing))

    assert still_open(ws) == [("silent_passages", None), ("empty_results", None)]
    assert sent(ws) == ["firing", "firing"]


def test_each_tenants_outage_has_its_own_incident_and_its_own_times(ws, tenants):
    start = tenants.now
    live(ws, broken(tenants.records(6 * HOUR), nothing, 0))
    live(ws, broken(broken(tenants.records(4 * HOUR), nothing, 0), nothing, 1))
    now = live(ws, broken(tenants.records(2 * HOUR), nothing, 1))
    assert [one.status(now) for one in operations.list_incidents(ws)] == ["recovering", "open"]

    live(ws, broken(tenants.records(2.5), nothing, 1))

    first, second = operations.list_incidents(ws)
    assert (first.segment, second.segment) == ("tenant=tenant-0", "tenant=tenant-1")
    hours = [(at - start) / timedelta(hours=1) for at in (first.ended_at, second.began_at)]
    assert hours == pytest.approx([10, 6], abs=0.5)
    assert (first.ended_at - first.began_at) / timedelta(hours=1) == pytest.approx(10, abs=0.7)
    assert (second.ended_at, sent(ws)) == (None, ["firing", "firing", "resolved"])


@pytest.mark.parametrize("fault", [nothing, lost])
def test_accepting_a_tenants_fault_leaves_the_others_watched(ws, tenants, fault):
    now = live(ws, broken(tenants.records(0.5), fault, 0))
    respond(ws, "accept", only_alert(operations.list_incidents(ws)), now)
    live(ws, broken(tenants.records(0.05), fault, 0))

    live(ws, broken(tenants.records(0.3, "lost20"), fault, 0))

    assert still_open(ws) == [("silent_passages", None)]
    assert sent(ws) == ["firing", "resolved", "firing"]


def test_a_tenants_empty_results_stay_accepted_as_it_grows(ws, tenants):
    now = live(ws, broken(tenants.records(3 * HOUR), nothing, 0))
    respond(ws, "accept", only_alert(operations.list_incidents(ws)), now)

    live(ws, broken(tenants.records(5), nothing, 0))
    larger = changed(tenants.records(2), lambda *_: {"tags": {"tenant": "tenant-0"}}, 0.4)
    now = live(ws, broken(larger, nothing, 0))

    assert only_alert(operations.list_incidents(ws)).status(now) == "accepted"


@pytest.mark.parametrize("action", [None, "silence", "accept"])
def test_a_fault_that_grows_is_news_again_with_its_present_figures(ws, tenants, action):
    now = live(ws, changed(tenants.records(0.5), nothing, 0.15))
    if action:
        respond(ws, action, only_alert(operations.list_incidents(ws)), now)
    live(ws, changed(tenants.records(3), nothing, 0.15))
    before = len(sent(ws))
    assert before == 1 + (action == "accept")

    for _ in range(2):
        now = live(ws, changed(tenants.records(HOUR), nothing))

    (incident,) = operations.list_incidents(ws, open_only=True)
    assert (incident.status(now), len(sent(ws))) == ("open", before + 1)
    assert ("Getting worse" in history(ws)[0].message.title) == (action != "accept")
    assert incident.findings[0].evidence.observed > 0.95
    assert now - incident.findings[0].evidence.series[-1].at < timedelta(hours=2)


FAULTS = {"empty_results": nothing, "silent_passages": lost, "crowding": hub, "latency": slow}


@pytest.mark.parametrize("seed", range(4))
def test_every_fault_that_would_alert_alone_is_reported(ws, tenants, seed):
    """Faults pile up in random tenants or in all, and each is answered in a random way."""
    random, active = np.random.default_rng(seed), []
    # Where nothing is found, no other fault of the results can be seen, so that one comes last.
    signals = sorted(random.permutation(list(FAULTS))[:3], key="empty_results".__eq__)
    for signal, tenant in zip(signals, random.permutation([None, 0, 1, 2]), strict=False):
        active.append((FAULTS[signal], tenant))
        records, before = tenants.records(0.5 if tenant is None else 0.8), sent(ws)
        for fault, where in sorted(active, key=lambda one: one[0] is not lost):
            records = broken(records, fault, where)
        now = live(ws, records)

        assert {"firing", "announcement"} & set(sent(ws)[len(before) :]), (signal, tenant)
        (incident,) = [
            one
            for one in operations.list_incidents(ws, open_only=True)
            if one.began_at > when(records[0]) - timedelta(hours=3) and one.severity == "alert"
        ]
        assert signal in {finding.signal for finding in incident.findings}
        assert incident.segment == (None if tenant is None else f"tenant=tenant-{tenant}")
        respond(ws, random.choice(["accept", "silence", "acknowledge"]), incident, now)


def test_a_first_request_and_then_a_backfill_are_no_stop(ws):
    stream = traffic(per_day=400)
    logs, now = list(stream.records(14)), stream.now + timedelta(hours=15)
    store(ws, [record()], now)
    operations.watch(ws, now)
    store(ws, logs, now)

    for hours in (0.1, 9):
        operations.watch(ws, now + timedelta(hours=hours))

    assert (operations.list_incidents(ws), sent(ws)) == ([], [])


def test_a_clock_that_is_ahead_is_no_stop_and_masks_none(ws, tenants):
    now = live(ws, tenants.records(0.2))
    store(ws, [record(timestamp=(now + timedelta(hours=8)).isoformat())], now)
    operations.watch(ws, now)
    now = live(ws, tenants.records(HOUR))
    assert (operations.list_incidents(ws), sent(ws)) == ([], [])

    for hours in (4, 12):
        operations.watch(ws, now + timedelta(hours=hours))

    assert (still_open(ws), sent(ws)) == ([("traffic_stopped", None)], ["firing"])


def test_each_of_several_open_incidents_is_answered_in_a_browser(ws, tenants, serve, page):
    from playwright.sync_api import expect

    for count in (1, 2, 3):
        records = tenants.records(4 * HOUR)
        for tenant in range(count):
            records = broken(records, nothing, tenant)
        live(ws, records)
    site = serve()
    page.on("dialog", lambda dialog: dialog.accept())

    for tenant, button, state in [(1, "Accept as", "Accepted"), (0, "Silence", "Silenced")]:
        page.goto(f"{site.url}/incidents")
        page.get_by_role("link", name=f"tenant-{tenant}").click()
        page.get_by_role("button", name=button).click()
        expect(page.locator("header.heading").first).to_contain_text(state)

    page.goto(f"{site.url}/incidents")
    for tenant, state in enumerate(["Silenced", "Accepted", "Open"]):
        expect(page.get_by_role("row", name=f"tenant-{tenant}")).to_contain_text(state)
    page.get_by_role("link", name="tenant-2").click()
    expect(page.locator("section", has_text="before and after")).to_contain_text(
        "Nothing was found"
    )
