"""`ragmon forget` and POST /v1/forget, as a user meets them."""

import json

import pytest

from tests.support.daemon import crash, eventually, local_client
from tests.support.leftovers import files_holding
from tests.support.workspace import record, write_records

RECORDS = [
    record(user_id="qx-ann", query="qx-question", tags={"ticket": "a=1"}),
    record(tags={"user_id": "qx-ann"}, query="qx-question"),
    record(user_id="bob"),
]
LEFT = ("sql", "SELECT user_id FROM requests", "--json")


@pytest.fixture
def loaded(ragmon, tmp_path, data_dir):
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", RECORDS))
    assert files_holding("qx-", data_dir)


def test_it_first_says_what_it_would_erase_and_records_no_name(ragmon, loaded, data_dir):
    said = ragmon("forget", "--user", "qx-ann")
    assert (said.status, "Requests: 2" in said.out, "--yes" in said.out) == (0, True, True)
    assert ragmon("forget", "--tag", "ticket=a=1", "--json").json["requests"] == 1
    assert ragmon("forget", "--history", "--json").json == []

    assert ragmon("forget", "--user", "qx-ann", "--yes", "--json").json["requests"] == 2

    assert ragmon(*LEFT).json == [{"user_id": "bob"}]
    assert not files_holding("qx-", data_dir)
    [past] = ragmon("forget", "--history", "--json").json
    assert (past["fields"], past["requests"], bool(past["finished_at"])) == (["user"], 2, True)


def test_an_unclear_command_erases_nothing(ragmon, loaded):
    for options in ((), ("--tag", "ticket"), ("--user", ""), ("--history",)):
        assert ragmon("forget", *options, "--yes").status == 2
    assert len(ragmon(*LEFT).json) == 3


def test_a_wrong_data_folder_is_not_taken_for_an_empty_one(ragmon, data_dir):
    outcome = ragmon("forget", "--user", "ann", "--yes")
    assert (outcome.status, "--data-dir" in outcome.err, data_dir.exists()) == (2, True, False)


def test_only_an_admin_erases_over_http(ragmon, loaded, start_daemon, data_dir):
    tokens = {
        role: ragmon("token", "create", f"the-{role}", "--role", role, "--json").json["token"]
        for role in ("ingest", "admin")
    }
    daemon = start_daemon(http__require_tokens=True)

    def post(body, role="admin"):
        with local_client(daemon.url) as client:
            headers = {"authorization": f"Bearer {tokens[role]}"}
            return client.post("/v1/forget", content=json.dumps(body), headers=headers)

    assert post({"user": "qx-ann", "yes": True}, "ingest").status_code == 403
    for unclear in ({"user": []}, {"user": None}, {"usr": "qx-ann"}, {"tags": {"": "x"}}):
        assert post({"pipeline": "default", "yes": True} | unclear).status_code == 400
    assert post({"user": "qx-ann"}).json()["erased"] is False
    assert post({"user": ["qx-ann", 7], "yes": True}).json()["requests"] == 2
    assert not files_holding("qx-", data_dir)
    assert "qx-" not in daemon.log
    assert ragmon("forget", "--history", "--json").json[0]["erased_by"] == "the-admin"


def test_the_daemon_finishes_an_erasure_that_was_killed(ragmon, loaded, start_daemon, data_dir):
    assert crash(
        data_dir, "monitor.erasure.sweep.run", 0.001, ("forget", "--user", "qx-ann", "--yes")
    )
    assert files_holding("qx-", data_dir)
    start_daemon()
    eventually(lambda: ragmon("forget", "--history", "--json").json[0]["finished_at"])
    assert not files_holding("qx-", data_dir)


def test_a_restore_brings_nothing_back_and_no_store_is_left_aside(
    ragmon, loaded, tmp_path, data_dir
):
    backup = tmp_path / "backup.duckdb"
    ragmon("backup", backup)
    ragmon("restore", backup, "--replace")
    [aside] = ragmon("forget", "--user", "qx-ann", "--yes", "--json").json["set_aside_stores"]
    assert "replaced-" in aside
    assert not files_holding("qx-", data_dir)

    assert ragmon("restore", backup, "--replace").status == 0

    assert ragmon(*LEFT).json == [{"user_id": "bob"}]
    assert ragmon("ingest", tmp_path / "logs.jsonl", "--json").json["stored"] == 0
    assert not files_holding("qx-", data_dir)
    [past] = ragmon("forget", "--history", "--json").json
    assert (past["requests"], bool(past["finished_at"])) == (2, True)


def test_a_store_and_an_archive_of_the_released_version(released, ragmon, tmp_path, data_dir):
    old = [one | {"timestamp": "2020-01-01T00:00:00Z"} for one in RECORDS]
    archive = tmp_path / "archive"
    released("ingest", write_records(tmp_path / "logs.jsonl", [*RECORDS, *old]))
    released("prune", retention__days=30, retention__archive_dir=archive)
    assert len(files_holding("qx-", data_dir, archive)) == 2
    (config := tmp_path / "ragmon.toml").write_text(
        f"[retention]\ndays=30\narchive_dir='{archive}'"
    )

    done = ragmon("--config", config, "forget", "--user", "qx-ann", "--yes", "--json").json

    assert (done["requests"], done["archived"]) == (2, 2)
    assert not files_holding("qx-", data_dir, archive)
    assert ragmon("forget", "--source", "a", "--json").json["archived"] == 1
