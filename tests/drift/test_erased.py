from monitor.drift import operations
from monitor.erasure.forgetting import forget
from tests.drift.scenes import LATER, backfill, broken, changed, live, only_alert, traffic
from tests.support.workspace import store


def nothing(*_):
    return {"retrieved_doc_ids": [], "retrieval_scores": []}


def test_late_records_are_still_analysed_after_an_erasure(ws):
    stream = traffic()
    early, late, last = (list(stream.records(days)) for days in (2, 0.3, 1))
    backfill(ws, early, last)
    forget(
        ws,
        {"request": [early[5]["request_id"], last[5]["request_id"]]},
        "admin",
        LATER,
        confirmed=True,
    )

    assert only_alert(backfill(ws, changed(late, nothing))).signal == "empty_results"


def test_an_erased_tenants_incident_does_not_become_everyones(ws, tenants):
    now = live(ws, broken(tenants.records(0.3), nothing, 0))
    forget(ws, {"tag:tenant": ["tenant-0"]}, "admin", now, confirmed=True)

    live(ws, [one for one in tenants.records(0.1) if one["tags"]["tenant"] != "tenant-0"])

    incidents = operations.list_incidents(ws)
    assert all(one.segment for one in incidents if one.severity == "alert")
    assert "tenant-0" not in str(incidents)


def test_a_pipeline_that_is_erased_before_it_is_analysed_harms_no_other(ws, tenants):
    store(ws, traffic().records(1, pipeline="gone"), LATER)
    forget(ws, {"pipeline": ["gone"]}, "admin", LATER, confirmed=True)

    assert only_alert(backfill(ws, changed(tenants.records(0.1), nothing))).pipeline == "default"
