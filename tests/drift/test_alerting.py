from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts.events import history
from monitor.drift import operations, reported
from monitor.drift.model import Evidence
from monitor.errors import InputError
from monitor.store.state import uptime
from tests.drift.scenes import LATER, backfill, changed, live, only_alert, sent, traffic, when
from tests.support.daemon import eventually
from tests.support.workspace import record, store


@pytest.fixture
def stream(tenants):
    return tenants


def test_one_fault_is_one_message_and_one_resolution(ws, stream):
    for _ in range(6):
        live(ws, stream.records(0.25, "few_dims"))
    assert sent(ws) == ["firing"]
    message = history(ws)[0].message
    incident = only_alert(operations.list_incidents(ws))
    assert message.title.startswith("default: ")
    assert message.links[0][1] == f"/incidents/{incident.id}"
    assert message.links[1][1].startswith("/requests/")
    assert not any(query in str(message) for query in stream.collection.queries.values())

    for _ in range(4):
        live(ws, stream.records(0.5))

    assert sent(ws) == ["firing", "resolved"]


def test_history_is_never_sent_whether_its_incident_ended_or_not(ws):
    stream = traffic()
    parts = [(4,), (1, "lost20"), (2,), (1, "near_dups")]
    incidents = backfill(ws, *(stream.records(*part) for part in parts))

    operations.watch(ws, LATER)

    assert [one.ended_at is None for one in incidents] == [False, True]
    assert operations.list_incidents(ws) == incidents
    assert sent(ws) == []


def test_a_change_of_model_is_announced_once_and_growth_not_at_all(ws):
    stream = traffic()
    live(ws, stream.records(9, "lost20", embedding_model="small"))
    live(ws, stream.records(1, embedding_model="small"))
    assert [one.signal for one in operations.list_incidents(ws)] == ["new_passages"]
    for _ in range(3):
        live(ws, stream.records(0.2, embedding_model="large"))

    assert sent(ws) == ["announcement"]


def test_an_acknowledgement_stays_while_the_incident_grows_and_ends(ws, stream):
    now = live(ws, stream.records(0.2, "lost20"))
    (incident,) = operations.list_incidents(ws)
    assert (
        operations.acknowledge(ws, incident.id, by="on-call", now=now).status(now) == "acknowledged"
    )

    now = live(ws, [*stream.records(1, "lost20"), *stream.records(2)])

    ended = operations.get_incident(ws, incident.id)
    assert (ended.acknowledged_by, ended.status(now)) == ("on-call", "ended")
    assert sent(ws) == ["firing", "resolved"]


def test_a_silence_covers_the_same_fault_coming_back_until_it_runs_out(ws, stream):
    now = live(ws, stream.records(0.3, "lost10"))
    until = now + timedelta(days=2.5)
    operations.silence(ws, operations.list_incidents(ws)[0].id, by="on-call", until=until, now=now)
    live(ws, stream.records(2))

    now = live(ws, stream.records(0.3, "lost10"))
    assert [one.status(now) for one in operations.list_incidents(ws)] == ["ended", "silenced"]
    assert sent(ws) == ["firing", "resolved"]

    live(ws, stream.records(0.5, "lost10"))
    assert sent(ws) == ["firing", "resolved", "firing"]


def test_what_is_accepted_becomes_normal_and_the_next_fault_is_still_caught(ws, stream):
    now = live(ws, stream.records(0.5, "lost10"))
    (incident,) = operations.list_incidents(ws)

    accepted = operations.accept(ws, incident.id, by="on-call", now=now)

    assert (accepted.status(now), accepted.ended_at) == ("accepted", now)
    for _ in range(3):
        live(ws, stream.records(1, "lost10"))
    assert sent(ws) == ["firing", "resolved"]
    live(ws, stream.records(0.5, "lost20"))
    assert sent(ws) == ["firing", "resolved", "firing"]

    very_late = record(timestamp=stream.start.isoformat())
    assert [one.status(now) for one in backfill(ws, [very_late])] == ["accepted", "open"]
    with pytest.raises(InputError, match="has ended"):
        operations.accept(ws, incident.id, by="on-call", now=now)


def test_an_open_latency_incident_does_not_hide_a_later_retrieval_fault(ws):
    def timed(level):
        return lambda _, random: {"total_latency_ms": random.lognormal(level, 0.3)}

    stream = traffic()
    live(ws, changed(stream.records(9), timed(6)))
    live(ws, changed(stream.records(1), timed(7)))
    live(ws, changed(stream.records(0.5, "lost20"), timed(7)))

    assert [one.signal for one in operations.list_incidents(ws)] == ["latency", "silent_passages"]
    assert sent(ws) == ["firing", "firing"]


def test_lost_known_answers_join_the_open_incident_or_open_their_own(ws, stream):
    evidence = Evidence(title="Known answers are lost", sentence="Recall fell.", inspect="Look.")
    now = live(ws, stream.records(0.3, "lost20"))
    reported.begin(ws, "default", "known_answers", evidence, began_at=now, detected_at=now)
    reported.end(ws, "default", "known_answers", ended_at=now + timedelta(hours=1))
    now = live(ws, stream.records(2))
    assert "known answers are lost" in only_alert(operations.list_incidents(ws)).summary

    reported.begin(ws, "default", "known_answers", evidence, began_at=now, detected_at=now)
    operations.watch(ws, now)

    assert operations.list_incidents(ws)[1].signal == "known_answers"
    assert sent(ws) == ["firing", "resolved", "firing"]


def test_traffic_that_stops_is_sent_and_resolves_when_it_resumes(ws):
    stream = traffic()
    now = live(ws, stream.records(9))
    operations.watch(ws, now + timedelta(minutes=30))
    operations.watch(ws, now + timedelta(hours=4), listening=False)
    assert operations.list_incidents(ws) == []

    operations.watch(ws, now + timedelta(hours=4))
    incident = only_alert(operations.list_incidents(ws))
    assert (incident.signal, incident.began_at, sent(ws)) == ("traffic_stopped", now, ["firing"])

    for days in (3, 10, 20):
        operations.watch(ws, now + timedelta(days=days))
    stream.arrivals(21)
    resumed = list(stream.records(0.05))
    live(ws, resumed)
    assert only_alert(operations.list_incidents(ws)).ended_at == when(resumed[0])
    assert sent(ws) == ["firing", "resolved"]


def test_time_when_the_daemon_was_down_is_no_stop(ws, stream):
    left = live(ws, stream.records(0.1))
    stream.arrivals(0.5)
    back = list(stream.records(0.1))
    uptime.record(ws.db, left - timedelta(days=7), left)
    uptime.record(ws.db, when(back[0]), when(back[-1]))

    live(ws, back)

    assert operations.list_incidents(ws) == []


def test_nights_and_weekends_without_traffic_are_no_stop(ws):
    office = [
        r
        for r in traffic(per_day=2_500).records(19)
        if when(r).weekday() < 5 and 8 <= when(r).hour < 17
    ]
    friday_evening = live(ws, office)

    operations.watch(ws, friday_evening + timedelta(hours=62))
    assert operations.list_incidents(ws) == []

    operations.watch(ws, friday_evening + timedelta(hours=68))
    assert only_alert(operations.list_incidents(ws)).signal == "traffic_stopped"


def test_a_surge_of_rejects_is_sent_and_a_steady_trickle_is_not(ws):
    def minute(number, bad):
        now = LATER + timedelta(minutes=number)
        store(ws, [record()] * (200 - bad) + [b"{broken"] * bad, now)
        operations.watch(ws, now, listening=False)

    for number in range(6):
        minute(number, bad=3)
    assert sent(ws) == []
    for number in range(6, 12):
        minute(number, bad=80)
    incident = only_alert(operations.list_incidents(ws))
    assert (incident.signal, incident.pipeline, sent(ws)) == ("rejected_records", None, ["firing"])

    for number in (20, 50, 60):
        minute(number, bad=3)
    assert only_alert(operations.list_incidents(ws)).ended_at == LATER + timedelta(minutes=41)
    assert sent(ws) == ["firing", "resolved"]


def test_the_daemon_tells_slack_and_prometheus_and_the_command_agrees(start_daemon, slack, ragmon):
    daemon = start_daemon(slack__webhook_url=slack.webhook_url, drift__interval_seconds=0.2)
    stream = traffic(start=datetime.now(UTC) - timedelta(days=4.3))
    records = [*stream.records(4), *stream.records(0.3, "lost20")]

    daemon.http.post("/v1/logs", json=records).raise_for_status()

    assert "Passages have gone silent" in eventually(slack.texts)[0]
    eventually(lambda: daemon.metric("ragmon_incidents_open", severity="alert") == 1)
    assert daemon.metric("ragmon_incident_active", signal="silent_passages", status="open") == 1
    (incident,) = ragmon("drift", "--json").json
    assert ragmon("drift", "accept", incident["id"], "--by", "on-call").status == 0
    eventually(lambda: len(slack.texts()) == 2)
    assert "new normal by on-call" in slack.texts()[1]
    eventually(lambda: daemon.metric("ragmon_incidents_open", severity="alert") == 0)


@pytest.mark.parametrize(("fault", "severity"), [("few_dims", "notice"), ("near_dups", "alert")])
def test_labels_can_show_another_ranking_to_be_no_worse(ws, stream, fault, severity):
    live(ws, stream.records(0.3, fault))
    reported.clear_changes(ws, "default", lambda since: False)
    alert = only_alert(operations.list_incidents(ws))

    reported.clear_changes(ws, "default", lambda since: since == alert.began_at)
    live(ws, stream.records(1, fault))

    assert [(i.id, i.severity) for i in operations.list_incidents(ws)] == [(alert.id, severity)]
    assert sent(ws) == ["firing", "resolved"][: 1 + (severity == "notice")]
