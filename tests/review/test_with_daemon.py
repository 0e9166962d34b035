import csv
from datetime import UTC, datetime

from monitor.weeks import Week
from tests.support.daemon import crash, eventually
from tests.support.review import WEEK, as_csv, filled, week_of_requests
from tests.support.workspace import write_records


def filled_sheet(ragmon, path, misses):
    ragmon("review", "export", "-o", path)
    with path.open(encoding="utf-8-sig", newline="") as lines:
        rows = list(csv.DictReader(lines))
    path.write_text(as_csv(filled(rows, misses)))
    return path


def test_the_daemon_draws_last_week_and_posts_one_alert_for_its_drop(
    ragmon, start_daemon, slack, tmp_path
):
    week = Week.containing(datetime.now(UTC), UTC).shift(-1)
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", week_of_requests(week)))
    ragmon("baseline", "set", "0.8")
    daemon = start_daemon(slack__webhook_url=slack.webhook_url)
    eventually(lambda: any("ready for review" in text for text in slack.texts()))

    sheet = filled_sheet(ragmon, tmp_path / "sheet.csv", misses=30)
    for _ in range(2):
        assert ragmon("review", "import", sheet, "--json").json["weeks"][0]["verdict"] == "drop"
    eventually(lambda: daemon.metric("ragmon_weekly_recall") == 0.4)
    through_daemon = ragmon("report", "--json", "--html", tmp_path / "report.html").json
    assert "question" in (tmp_path / "report.html").read_text()

    ragmon("baseline", "set", "0.4")
    eventually(lambda: "Resolved" in slack.texts()[-1])
    assert len(slack.texts()) == 3
    ragmon("baseline", "set", "0.8")
    daemon.stop()
    assert ragmon("report", "--json").json == through_daemon


def test_sample_gives_the_review_pages_address_where_it_is_known(
    ragmon, start_daemon, tmp_path, monkeypatch
):
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", week_of_requests(pipeline="a b")))
    sample, path = ("sample", "--week", WEEK), f"/review?pipeline=a+b&week={WEEK}"
    assert ragmon(*sample, "--json").json["review_url"] is None
    assert "Start `ragmon run`, and review them on its pages." in ragmon(*sample).out
    with monkeypatch.context() as given:
        given.setenv("RAGMON_HTTP__PUBLIC_URL", "https://ragmon.example.com/")
        assert ragmon(*sample, "--json").json["review_url"] == "https://ragmon.example.com" + path

    daemon = start_daemon()
    assert f"Review them at {daemon.url}{path}\n" in ragmon(*sample).out
    assert daemon.http.get(path).status_code == 200


def test_an_import_that_is_killed_stores_all_of_its_labels_or_none(ragmon, data_dir, tmp_path):
    ragmon("ingest", write_records(tmp_path / "logs.jsonl", week_of_requests()))
    ragmon("sample", "--week", WEEK)
    command = ("review", "import", filled_sheet(ragmon, tmp_path / "sheet.csv", 10))
    assert ragmon(*command).status == 0

    for n in range(4):
        again = (*command, "--reviewer", n)
        killed = crash(data_dir, "monitor.review.importing", 0.0005 * 4**n, again)
        assert killed or n
        report = ragmon("report", "--json").json
        assert set(report["reviewers"].values()) == {50}
        assert report["recall"]["value"] == 0.8
