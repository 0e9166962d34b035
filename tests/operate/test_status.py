from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts.message import Message
from monitor.alerts.transitions import fire
from monitor.config.settings import Settings
from monitor.operate.status import read_status
from monitor.store.state.jobs import JobRun
from monitor.store.state.jobs import record as record_run
from monitor.workspace import open_workspace
from tests.support.daemon import eventually
from tests.support.servers import free_port
from tests.support.workspace import record, store

NOW = datetime(2026, 6, 17, 15, 30, tzinfo=UTC)


def problems(ragmon):
    return "\n".join(ragmon("status", "--json").json["problems"])


def test_an_unused_folder_is_named_and_not_created(ragmon, data_dir):
    assert f"Nothing is stored in {data_dir}" in ragmon("status").out
    assert not data_dir.exists()


def test_it_works_while_the_daemon_runs_and_shows_the_same_traffic_after(ragmon, start_daemon):
    daemon = start_daemon()
    daemon.http.post("/v1/logs", json=[record(), record(), {"query": "no results field"}])
    running = ragmon("status", "--json").json
    assert (running["working"], running["url"], running["rejected"]) == (True, daemon.url, 1)
    assert running["pipelines"][0].items() >= {"requests": 2, "recall": None}.items()
    assert ragmon("status").out.startswith("ragmon is working.")

    daemon.stop()
    stopped = ragmon("status", "--json").json
    assert not stopped["working"]
    assert "not running" in stopped["problems"][0]
    assert stopped["pipelines"] == running["pipelines"]


def test_a_pipeline_that_drift_detection_cannot_judge_yet_is_said_to_be_learning(ragmon, data_dir):
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        store(ws, [record(pipeline=name) for name in ["old"] * 500 + ["new"] * 499])
    found = ragmon("status", "--json").json["pipelines"]
    assert {one["name"]: one["learning"] for one in found} == {"old": False, "new": True}
    lines = ragmon("status").out.splitlines()
    incidents = {line[:3]: line.split()[-2] for line in lines if "not reviewed" in line}
    assert incidents == {"old": "0", "new": "learning"}
    said = "new: Still learning what is normal. Changes are detected from about 500 requests on."
    assert said in lines


def test_a_broker_and_a_channel_that_are_down_are_problems(ragmon, start_daemon, data_dir):
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        fire(ws, "key", Message("Title"), pipeline=None, severity="alert", now=datetime.now(UTC))
    nowhere = f"127.0.0.1:{free_port()}"
    start_daemon(kafka__bootstrap_servers=nowhere, slack__webhook_url=f"http://{nowhere}/hook")
    eventually(lambda: "Kafka: " in problems(ragmon))
    assert eventually(lambda: "Messages are waiting for slack: " in problems(ragmon))


def test_failing_and_overdue_jobs_are_problems_but_not_one_that_was_turned_off(ws):
    long_ago = NOW - timedelta(days=10)
    record_run(ws.db, JobRun("weekly_sample", long_ago, long_ago, None))
    record_run(ws.db, JobRun("drift", NOW, long_ago, "The cause."))
    record_run(ws.db, JobRun("retention", long_ago, None, "An old cause."))
    assert read_status(ws, True, NOW).problems == [
        "The job drift fails: The cause.",
        "The job weekly_sample was due 2026-06-08 09:00 UTC and has not run.",
    ]


def test_fifty_pipelines_and_their_alerts_fit_one_screen(ragmon, data_dir):
    with open_workspace(Settings(data_dir=data_dir)) as ws:
        names = [f"[red]\x1b[2J{number}" for number in range(50)]
        store(ws, [record(pipeline=name) for name in names])
        for name in names:
            fire(ws, name, Message(name), pipeline=name, severity="alert", now=NOW)
    printed = ragmon("status").out
    assert len(printed.splitlines()) <= 24
    assert "[red]" in printed
    assert "\x1b" not in printed
    assert len(ragmon("status", "--json").json["pipelines"]) == 50


@pytest.mark.parametrize("command", [["status"], ["check"], ["backup", "-"]])
def test_a_folder_that_cannot_be_read_is_a_plain_error(ragmon, tmp_path, monkeypatch, command):
    monkeypatch.setenv("RAGMON_HTTP__PORT", "0")
    outcome = ragmon("--data-dir", tmp_path / ("x" * 300), *command)
    assert outcome.status == 2
    assert "Cannot read" in outcome.out + outcome.err


def test_a_request_dated_in_the_future_does_not_hide_when_traffic_stopped(ws):
    stopped = NOW - timedelta(days=2)
    store(ws, [record(timestamp=stopped.isoformat()), record(timestamp="2099-01-01")])
    assert read_status(ws, True, NOW).pipelines[0].last_request_at == stopped
