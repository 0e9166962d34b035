from contextlib import ExitStack, closing

import pytest

from benchmarks.traffic import write_json_lines
from monitor.config.settings import Settings
from monitor.control import Session, serving_operations
from monitor.drift import operations, reading
from monitor.workspace import open_workspace
from tests.drift.scenes import LATER, changed, traffic
from tests.support.workspace import record, store, write_records


@pytest.fixture
def loaded(ragmon, tmp_path):
    def hostile(record, _):
        return {"tags": {"tenant": record["tags"]["tenant"].replace("tenant-1", "[red]\x1b[2J")}}

    stream = traffic(tenants=3)
    records = changed([*stream.records(3), *stream.records(0.5, "lost20", only_tenant=1)], hostile)
    assert ragmon("ingest", write_json_lines(tmp_path / "logs.jsonl", records)).status == 0


def test_an_empty_store_has_no_incidents(ragmon):
    assert ragmon("drift", "--json").json == []
    assert "No incidents" in ragmon("drift").out


def test_a_pipeline_with_little_traffic_is_not_passed_off_as_healthy(ragmon, tmp_path):
    ragmon("ingest", write_json_lines(tmp_path / "logs.jsonl", traffic().records(0.1)))

    assert "only 100 requests" in ragmon("drift").out


def test_the_list_and_the_detail_explain_an_incident_as_plain_text(ragmon, loaded):
    (incident,) = ragmon("drift", "--json").json
    assert (incident["signal"], incident["severity"]) == ("silent_passages", "alert")
    assert (incident["detected_at"][:10], incident["ended_at"]) == ("2026-01-08", None)

    for shown in (ragmon("drift").out, ragmon("drift", "show", incident["id"]).out):
        assert "tenant=[red]" in shown
        assert "\x1b" not in shown
        assert incident["passages"][0] in shown
        assert incident["examples"][0]["request_id"] in shown
    assert ragmon("drift", "show", incident["id"], "--json").json["findings"][0]["evidence"][
        "series"
    ]


def test_each_action_changes_the_status(ragmon, loaded):
    number = ragmon("drift", "--json").json[0]["id"]

    assert ragmon("drift", "acknowledge", number, "--json").json["status"] == "acknowledged"
    assert ragmon("drift", "silence", number, "--for", "2h", "--json").json["status"] == "silenced"
    assert "not silenced" in ragmon("drift", "silence", number, "--for", "0h").out
    assert ragmon("drift", "--json").json[0]["status"] == "acknowledged"
    assert ragmon("drift", "accept", number, "--json").json["status"] == "accepted"
    assert ragmon("drift", "--open", "--json").json == []


@pytest.mark.parametrize("with_daemon", [False, True])
def test_a_command_is_told_how_far_the_analysis_is(data_dir, monkeypatch, with_daemon):
    monkeypatch.setattr(reading, "_ROWS_AT_ONCE", 200)
    settings, shares = Settings(data_dir=data_dir), []
    with ExitStack() as daemon:
        ws = daemon.enter_context(open_workspace(settings))
        store(ws, traffic().records(1))
        daemon.enter_context(serving_operations(ws)) if with_daemon else daemon.close()
        with closing(Session(settings)) as session:
            session.report_progress_to(lambda done, total: shares.append(done / total))
            session.call(operations.catch_up, LATER)
            assert session.call(operations.list_incidents) == []

    assert shares == pytest.approx([0, 0.2, 0.4, 0.6, 0.8], abs=0.1)


def test_mistakes_are_named(ragmon, loaded):
    for arguments, message in [
        (["show", 99], "no incident 99"),
        (["accept", 10**30], "no incident"),
        (["silence", 1, "--for", "soon"], "such as 30m"),
        (["--pipeline", "serach"], "no pipeline 'serach'"),
    ]:
        outcome = ragmon("drift", *arguments)
        assert outcome.status == 2
        assert message in outcome.err


def test_only_the_first_of_many_small_pipelines_are_named(ragmon, tmp_path):
    records = [record(pipeline=f"p{number:02}") for number in range(25)]
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", records))

    *_, last_named, others = ragmon("drift").out.splitlines()

    assert last_named.startswith("Pipeline p09 ")
    assert others == "The same holds for 15 more."
