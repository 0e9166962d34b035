import json
import socket
from datetime import UTC, datetime

import pytest

from monitor.config.settings import Settings
from monitor.operate.check import run_checks
from monitor.store.engines.embedded.folder import DATABASE_FILE
from monitor.web.server import listen
from tests.support.servers import free_port
from tests.support.workspace import record, write_records


@pytest.fixture
def check(ragmon, monkeypatch):
    """`check(kafka__topic="t")` gives the exit status, and (outcome, detail) by name."""

    def run(*options, **settings):
        for name, value in {"http__port": 0, **settings}.items():
            monkeypatch.setenv(f"RAGMON_{name.upper()}", str(value))
        outcome = ragmon("check", "--json", *options)
        printed = json.loads(outcome.out)
        assert printed["ok"] == (outcome.status == 0)
        return outcome.status, {c["name"]: (c["outcome"], c["detail"]) for c in printed["checks"]}

    return run


def test_the_defaults_pass_and_nothing_is_created(check, data_dir):
    status, found = check()
    assert status == 0
    assert found["kafka"][0] == "off"
    assert "slack.webhook_url" in found["alerts"][1]
    assert not data_dir.exists()


def test_the_next_runs_are_in_the_configured_zone(data_dir):
    settings = Settings(data_dir=data_dir, http={"port": 0}, schedule={"timezone": "Europe/Berlin"})
    checks = run_checks(settings, listen, datetime(2026, 3, 18, tzinfo=UTC), post_test=False)
    assert (
        "weekly_sample (0 9 * * 1, Europe/Berlin) runs "
        "Mon 2026-03-23 09:00, Mon 2026-03-30 09:00, Mon 2026-04-06 09:00"
    ) in [check.detail for check in checks]


def test_kafka_is_tried_and_a_missing_topic_is_named(check, broker):
    topic = broker.create_topic(2)
    status, found = check(kafka__bootstrap_servers=broker.servers, kafka__topic=topic)
    assert (status, found["kafka"][0]) == (0, "ok")
    status, found = check(kafka__topic="no-such-topic")
    assert (status, found["kafka"][0]) == (2, "failed")
    assert "no-such-topic" in found["kafka"][1]


def test_slack_gets_a_message_only_when_asked(check, slack):
    assert check(slack__webhook_url=slack.webhook_url)[1]["slack"][0] == "ok"
    assert not slack.messages
    assert check("--send-test")[0] == 0
    assert "Test alert" in slack.texts()[0]


def test_a_channel_that_is_down_fails_without_showing_its_secret(check):
    status, found = check(slack__webhook_url=f"http://127.0.0.1:{free_port()}/secret-path")
    assert (status, found["slack"][0]) == (2, "failed")
    assert "secret-path" not in str(found)
    assert found["data folder"][0] == "ok"


def test_the_judge_is_tried(check, judge, monkeypatch):
    judge.configure(monkeypatch)
    assert check()[1]["judge"][0] == "ok"


def test_a_golden_set_that_cannot_be_read_fails(check, tmp_path):
    status, found = check(
        golden__endpoint=f"http://127.0.0.1:{free_port()}", golden__file=tmp_path / "gone.jsonl"
    )
    assert status == 2
    assert "gone.jsonl" in found["golden set"][1]


def test_folders_that_cannot_be_written_name_their_setting(check, tmp_path):
    (tmp_path / "file").touch()
    status, found = check(
        data_dir=tmp_path / "file" / "data",
        retention__days=30,
        retention__archive_dir=tmp_path / "file",
    )
    assert status == 2
    assert "change data_dir" in found["data folder"][1]
    assert "change retention.archive_dir" in found["archive folder"][1]


def test_a_damaged_or_readable_store_is_reported(check, data_dir):
    data_dir.mkdir()
    (data_dir / DATABASE_FILE).write_text("not a database")
    for path in (data_dir, data_dir / DATABASE_FILE):
        path.chmod(0o755)
    status, found = check()
    assert (status, found["store"][0]) == (2, "failed")
    assert "chmod" in found["privacy"][1]


def test_a_taken_port_fails_unless_the_daemon_has_it(check, start_daemon):
    with socket.create_server(("127.0.0.1", 0)) as other:
        assert check(http__port=other.getsockname()[1])[1]["port"][0] == "failed"
    assert check(http__port=start_daemon().port)[0] == 0


def test_it_warns_until_there_is_a_token_to_sign_in_with(check, ragmon):
    assert check(http__require_tokens=True)[1]["access"][0] == "warning"
    ragmon("token", "create", "on-call", "--role", "admin")
    assert check()[1]["access"] == ("ok", "by token; 1 active")


def test_it_says_how_each_pipelines_scores_are_read(ragmon, tmp_path, monkeypatch):
    monkeypatch.setenv("RAGMON_HTTP__PORT", "0")
    records = [
        record(pipeline="near", retrieval_scores=[0.1, 0.4], embedding_model="small"),
        record(pipeline="alike", retrieval_scores=[0.8, 0.6]),
    ]
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", records))
    printed = ragmon("check").out
    assert "near (small): Scores are distances" in printed
    assert "alike: Scores are similarities" in printed
