import signal
import socket
import subprocess
from datetime import UTC, datetime

import pytest

from monitor.alerts.events import firing
from monitor.demo.corpus import load_corpus
from monitor.demo.retriever import Retriever
from monitor.demo.story import Story
from monitor.demo.traffic import LOST_SECTIONS, NEW_SUBJECT, PIPELINE
from monitor.drift.operations import list_incidents
from monitor.insights.documents.operations import weekly_documents
from monitor.insights.gaps.analysis import find_gaps
from monitor.insights.gaps.sampling import read_week, week_context
from monitor.review.history import weekly_history
from monitor.review.queues import list_queues
from tests.support.commands import RAGMON
from tests.support.daemon import Daemon, environment, eventually


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """Where the demo makes its folder."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    return tmp_path / "scratch"


def test_the_retriever_finds_an_article_until_its_section_is_lost():
    articles, question = load_corpus().articles, "I forgot my password"
    assert Retriever(articles).search(question).reranked[0].id == "sign-in/reset-password"
    broken = Retriever(articles, LOST_SECTIONS).search(question)
    assert not [one for one in broken.articles if one.id.startswith(LOST_SECTIONS)]
    assert Retriever(articles).search("zzz").articles == []


@pytest.mark.parametrize("now", ["2026-01-05T00:00:01Z", "2027-01-03T23:59:59Z"])
def test_the_story_ends_in_an_incident_a_drop_and_an_open_queue(ws, now):
    now = datetime.fromisoformat(now)
    story = Story(now)
    list(story.play(ws))

    [incident] = list_incidents(ws)
    assert (incident.severity, incident.ended_at) == ("alert", None)
    assert story.broken_week.start(UTC) < incident.detected_at < story.broken_week.end(UTC)
    assert incident.passages[0].startswith(LOST_SECTIONS)
    *healthy, broken, left_open = [week.verdict for week in weekly_history(ws, PIPELINE)]
    assert ("drop" in healthy, broken, left_open) == (False, "drop", "incomplete")
    assert {alert.key for alert in firing(ws)} == {f"incident/{incident.id}", f"recall/{PIPELINE}"}
    queue = list_queues(ws)[0]
    assert (queue.needs_review, queue.remaining, queue.is_overdue(now)) == (True, 20, False)
    assert ws.db.value("SELECT max(timestamp) FROM requests") <= now

    gaps = find_gaps(read_week(ws, week_context(ws, PIPELINE, story.open_week))).gaps[:10]
    assert [gap.trend for gap in gaps if NEW_SUBJECT in gap.title.lower()][:1] == ["new"]
    documents = weekly_documents(ws, PIPELINE, story.open_week)
    assert (documents.duplicated.count, documents.never_retrieved.count) == (2, 22)


def test_it_serves_live_traffic_and_touches_nothing_of_the_users(data_dir, scratch, slack):
    with socket.create_server(("127.0.0.1", 0)) as service:
        address = f"127.0.0.1:{service.getsockname()[1]}"
        demo = Daemon(
            data_dir,
            (*RAGMON, "demo"),
            log__level="info",
            slack__webhook_url=slack.webhook_url,
            kafka__bootstrap_servers=address,
            webhook__url=f"http://{address}",
            golden__endpoint=f"http://{address}",
            judge__base_url=f"http://{address}",
            judge__model="a-model",
        )
        try:
            eventually(lambda: "Ctrl-C" in demo.log)
            stored = demo.metric("ragmon_requests_total")
            eventually(lambda: demo.metric("ragmon_requests_total") > stored)
            assert 0 < eventually(lambda: demo.metric("ragmon_top1_similarity_mean")) < 1
            recall = demo.metric("ragmon_weekly_recall")
            for page in ("/", "/review", "/incidents/1"):
                assert demo.http.get(page, follow_redirects=True).status_code == 200
        finally:
            status = demo.stop()
        service.setblocking(False)
        with pytest.raises(BlockingIOError):
            service.accept()

    assert status == 0
    assert f"recall@5 is {recall:.2f}" in demo.log
    assert f"{demo.url}/incidents/1" in demo.log
    assert slack.attempts == 0
    assert not data_dir.exists()
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGHUP])
def test_stopping_it_early_removes_its_folder(data_dir, scratch, sent):
    command, env = [*RAGMON, "demo"], environment(data_dir)
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as demo:
        assert b"simulated" in demo.stdout.readline()
        demo.send_signal(sent)
        assert demo.wait(60) == 0
    assert not list(scratch.iterdir())


def test_a_taken_port_is_said_before_anything_is_simulated(data_dir, scratch):
    with socket.create_server(("127.0.0.1", 0)) as other:
        env = environment(data_dir, http__port=other.getsockname()[1])
        demo = subprocess.run([*RAGMON, "demo"], env=env, capture_output=True, text=True)
    assert (demo.returncode, demo.stdout) == (2, "")
    assert "http.port" in demo.stderr
    assert not list(scratch.iterdir())
