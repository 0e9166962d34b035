"""The store's settings hold for every command, with or without a daemon."""

import csv
import sys
from datetime import UTC, datetime

import pytest

from monitor.weeks import Week
from tests.support.daemon import Daemon, eventually
from tests.support.review import WEEK, as_csv, filled, week_of_requests
from tests.support.workspace import record, write_records

PATTERN = r"Bluebird-\d+"
PRIVATE = record(query="from a@b.example on Bluebird-7", answer="private")
CLEANED = {"query": "from [email] on [redacted]", "answer": None}
RULES = {"privacy__redact": "email", "privacy__patterns": [PATTERN], "privacy__drop": "answer"}


@pytest.fixture
def given(ragmon, tmp_path):
    """`given(toml, "report")` runs the command with that settings file."""

    def run(toml, *arguments):
        (tmp_path / "given.toml").write_text(toml)
        return ragmon("--config", tmp_path / "given.toml", *arguments)

    return run


@pytest.fixture
def logs(tmp_path):
    return write_records(tmp_path / "private.jsonl", [PRIVATE])


@pytest.fixture
def released_run(released_source):
    return "env", f"PYTHONPATH={released_source}", sys.executable, "-P", "-m", "monitor", "run"


def in_force(ragmon):
    return {one["name"]: one["value"] for one in ragmon("settings", "--json").json}


def stored(ragmon):
    return ragmon("sql", "SELECT query, answer FROM requests", "--json").json


def sheet_of(ragmon, tmp_path, week, misses):
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", week_of_requests(week)))
    ragmon("sample", "--week", week)
    path = tmp_path / f"{week}.csv"
    ragmon("review", "export", "--week", week, "-o", path)
    with path.open(encoding="utf-8-sig", newline="") as lines:
        rows = list(csv.DictReader(lines))
    path.write_text(as_csv(filled(rows, misses)))
    return path


def verdict(ragmon, week):
    return ragmon("report", "--week", week, "--json").json["verdict"]


def test_an_import_without_settings_is_judged_as_the_daemon_judges(
    ragmon, given, start_daemon, slack, tmp_path
):
    week = Week.containing(datetime.now(UTC), UTC).shift(-1)
    sheet = sheet_of(ragmon, tmp_path, week, misses=25)
    ragmon("baseline", "set", "0.8")
    daemon = start_daemon(review__drop_threshold=0.5, slack__webhook_url=slack.webhook_url)

    imported = ragmon("review", "import", sheet, "--json")
    assert (imported.json["weeks"][0]["verdict"], imported.err) == ("ok", "")
    eventually(lambda: any("recall is ok" in text for text in slack.texts()))
    assert daemon.metric("ragmon_weekly_verdict", verdict="drop") in (None, 0)

    other = given("review.drop_threshold = 0.05", "report", "--json")
    assert other.json["verdict"] == "ok"
    assert other.err.count("review.drop_threshold = 0.5, which holds. 0.05 is ignored") == 1
    assert given("review.drop_threshold = 0.5", "report").err == ""
    daemon.stop()
    assert verdict(ragmon, week) == "ok"
    assert in_force(ragmon)["review.drop_threshold"] == 0.5
    assert not any("drop" in text for text in slack.texts())


def test_what_a_lone_command_is_given_is_recorded_and_leaving_it_out_changes_nothing(
    ragmon, given, tmp_path
):
    logs = write_records(tmp_path / "logs.jsonl", week_of_requests())
    toml = "review.sample_size = 7\nschedule.timezone = 'Asia/Tokyo'\nscores.kind = 'distance'"
    assert "now follows review.sample_size = 7." in given(toml, "ingest", logs).err
    assert given(toml, "ingest", logs).err == ""
    given("review.due_days = 5", "status")
    assert ragmon("sample", "--week", WEEK, "--json").json["sampled"] == 7
    assert "distance" in ragmon("check").out
    assert "JST" in next(line for line in ragmon("settings").out.splitlines() if "size" in line)

    assert "= 50, and no longer 7" in given("review.sample_size = 50", "status").err
    history = ragmon("settings", "--history", "--json").json
    sizes = [one for one in history if one["name"] == "review.sample_size"]
    assert [one["value"] for one in sizes] == [7, 50]
    assert sizes[0]["since"] < sizes[1]["since"]


def test_trying_settings_records_none(ragmon, given, logs):
    given("privacy.redact = 'email'", "settings")
    before = in_force(ragmon)
    given("review.sample_size = 7\nhttp.port = 0", "check")
    assert "[email]" in given("review.sample_size = 7", "ingest", logs, "--dry-run").out
    assert in_force(ragmon) == before


def test_a_daemon_returns_what_it_is_not_given_to_the_default_and_says_so(
    ragmon, given, start_daemon
):
    given("privacy.redact = 'email'\nschedule.timezone = 'Asia/Tokyo'", "settings")
    checked = ragmon("check").out
    assert 'changes privacy.redact from ["email"] to []' in checked
    assert "(0 9 * * 1, Asia/Tokyo)" in checked
    assert "now follows privacy.redact = [], and no longer" in start_daemon().log
    assert in_force(ragmon)["privacy.redact"] == []
    assert "warning  settings" in given("review.rule = 'threshold'", "check").out


def test_links_lead_to_the_daemon_even_once_it_has_stopped(ragmon, start_daemon):
    start_daemon(http__public_url="https://ragmon.example.com").stop()
    link = ragmon("token", "create", "ann", "--role", "admin").out
    assert link.startswith("https://ragmon.example.com/sign-in#")


def test_a_load_follows_the_daemons_privacy_rules_and_no_secret_is_recorded(
    ragmon, start_daemon, logs, data_dir, slack
):
    daemon = start_daemon(slack__webhook_url=slack.webhook_url, **RULES)
    assert ragmon("ingest", logs).status == 0
    assert stored(ragmon) == [CLEANED]
    shown = ragmon("settings", "--history").out + daemon.log
    daemon.kill()  # A clean stop would compress the log, and hide the text from this search.
    on_disk = b"".join(path.read_bytes() for path in data_dir.iterdir() if path.is_file())
    assert b"privacy.patterns" in on_disk
    for secret in ("Bluebird", slack.webhook_url):
        assert secret not in shown + on_disk.decode("latin-1")


def test_beside_a_daemon_a_load_can_remove_more_but_never_less(ragmon, given, start_daemon, logs):
    start_daemon(privacy__redact="email")
    loaded = given(
        f"[privacy]\nredact = []\npatterns = ['{PATTERN}']\ndrop = 'answer'", "ingest", logs
    )
    assert stored(ragmon) == [CLEANED]
    assert "[] is ignored" in loaded.err and '["answer"] is added' in loaded.err
    assert "Bluebird" not in loaded.err
    assert in_force(ragmon)["privacy.drop"] == []


def test_without_the_daemon_patterns_must_be_given_or_lifted(ragmon, given, start_daemon, logs):
    start_daemon(**RULES).stop()
    for refused in (ragmon("ingest", logs), ragmon("rejects", "replay")):
        assert refused.status == 2 and "privacy.patterns" in refused.err
    assert stored(ragmon) == []
    assert given(f"privacy.patterns = ['{PATTERN}']", "ingest", logs).err == ""
    assert stored(ragmon) == [CLEANED]
    assert "privacy.patterns = [], and no longer" in given("privacy.patterns = []", "status").err
    assert ragmon("ingest", logs).status == 0


def test_a_dropped_field_is_dropped_under_the_logs_name_without_the_mapping(
    ragmon, given, tmp_path
):
    given("privacy.drop = 'answer'\n[mapping]\nquery = 'asked'\nanswer = 'said'", "settings")
    logs = [{"asked": "why", "said": "private", "retrieved_doc_ids": ["a"]}]
    assert ragmon("ingest", write_records(tmp_path / "logs.jsonl", logs), "--json").json["rejected"]
    assert "private" not in ragmon("sql", "FROM rejects", "--json").out


def test_a_commands_own_mapping_holds_beside_a_daemon(ragmon, given, start_daemon, tmp_path):
    start_daemon(privacy__drop="answer")
    logs = [{"asked": "why", "said": "private", "retrieved_doc_ids": ["a"]}]
    mapping = "[mapping]\nquery = 'asked'\nanswer = 'said'"
    assert given(mapping, "ingest", write_records(tmp_path / "logs.jsonl", logs)).err == ""
    assert stored(ragmon) == [{"query": "why", "answer": None}]


def test_an_upgrade_keeps_the_privacy_rules(ragmon, given, released_run, data_dir, logs):
    Daemon(data_dir, released_run, **RULES).stop()
    assert ragmon("ingest", logs).status == 2
    assert given(f"privacy.patterns = ['{PATTERN}']", "ingest", logs).err == ""
    assert stored(ragmon) == [CLEANED]


def test_an_upgrade_keeps_verdicts_whatever_settings_come_next(ragmon, given, released, tmp_path):
    def old(*arguments):
        return released(*arguments, review__drop_threshold=0.5)

    first, second, third = WEEK, WEEK.shift(1), WEEK.shift(2)
    old("baseline", "set", "0.8")
    old("review", "import", sheet_of(old, tmp_path, first, misses=25))
    old("review", "import", sheet_of(old, tmp_path, second, misses=45))

    assert [verdict(ragmon, week) for week in (first, second)] == ["ok", "drop"]
    given("review.drop_threshold = 0.9", "settings")
    assert [verdict(ragmon, week) for week in (first, second)] == ["ok", "drop"]
    ragmon("review", "import", sheet_of(ragmon, tmp_path, third, misses=45))
    assert verdict(ragmon, third) == "ok"

    ragmon("review", "import", sheet_of(ragmon, tmp_path, second, misses=0))
    assert verdict(ragmon, second) == "ok"
    ragmon("baseline", "set", "0.9", "--from", first)
    assert ragmon("sql", "FROM verdicts_before_upgrade", "--json").json == []


def test_an_upgrade_keeps_a_correction_that_was_never_posted(ragmon, released, tmp_path):
    released("baseline", "set", "0.8")
    for week, misses in [(WEEK, 5), (WEEK.shift(1), 5), (WEEK, 40)]:
        released("review", "import", sheet_of(released, tmp_path, week, misses))
    assert verdict(released, WEEK) == verdict(ragmon, WEEK) == "drop"


def test_an_alert_that_waited_through_an_upgrade_and_a_restore_is_sent_once(
    ragmon, released, released_run, start_daemon, data_dir, slack, tmp_path
):
    daemon = Daemon(data_dir, released_run, slack__webhook_url=slack.webhook_url)
    try:
        eventually(lambda: "slack: everything is delivered" in released("alerts").out)
    finally:
        daemon.stop()
    released("baseline", "set", "0.8")
    released("review", "import", sheet_of(released, tmp_path, WEEK, misses=45))
    ragmon("backup", tmp_path / "backup.duckdb")
    assert ragmon("restore", tmp_path / "backup.duckdb", "--replace").status == 0
    assert "slack: 1 waiting" in ragmon("alerts").out

    start_daemon(slack__webhook_url=slack.webhook_url, review__drop_threshold=0.9)
    eventually(lambda: "slack: everything is delivered" in ragmon("alerts").out)
    assert sum("drop in recall" in text for text in slack.texts()) == 1
    assert verdict(ragmon, WEEK) == "drop"
