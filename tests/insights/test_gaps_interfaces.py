import json
import subprocess
import sys
from datetime import timedelta

import pytest

from monitor.erasure.forgetting import forget
from monitor.insights.gaps import operations
from monitor.insights.gaps.analysis import find_gaps
from monitor.insights.gaps.operations import weekly_gaps
from monitor.operate.retention import prune
from monitor.replay.reviewed import reviewed_cases, unlabelled_cases
from monitor.review import marking
from monitor.review.history import weekly_history
from monitor.store.database import USERS_TEXT
from monitor.store.state.golden_picks import picked_requests
from monitor.web.rendering import url
from tests.support.gaps import asked, healthy
from tests.support.review import NOW, WEEK, queue
from tests.support.workspace import configured, store, write_records
from tests.web.test_looks import AWKWARD, expect, faults_of

REFUSED = {"answer": "I don't know."}


@pytest.fixture
def analyses(monkeypatch):
    """Counts them, and spares each the second that its own process takes to start."""
    made = []
    monkeypatch.setattr(operations, "_analysed", lambda read: made.append(1) or find_gaps(read()))
    return made


def test_the_command_lists_gaps_and_sends_one_to_the_golden_set(ragmon, tmp_path, analyses):
    records = healthy() + asked("bitcoin", 12, **REFUSED)
    ragmon("ingest", write_records(tmp_path / "log.jsonl", records))

    [gap] = ragmon("gaps", "--week", WEEK, "--json").json
    assert (gap["requests"], gap["failing"], len(gap["examples"])) == (12, 12, 10)
    assert ragmon("gaps", "--week", WEEK.shift(1), "--json").json == []
    assert "The answer was a refusal for 12 of 12, against 0% elsewhere." in ragmon("gaps").out
    refused = ragmon("gaps", "--to-golden", 2)
    assert (refused.status, "has no gap 2" in refused.err) == (2, True)

    questions = {one["query"] for one in gap["questions"]}
    assert ragmon("gaps", "--to-golden", 1, "--json").json["added"] == len(questions)
    assert ragmon("gaps", "--to-golden", 1, "--json").json["added"] == 0
    assert ragmon("golden", "export", "-o", tmp_path / "golden.jsonl").status == 0
    cases = list(map(json.loads, (tmp_path / "golden.jsonl").read_text().splitlines()))
    assert {case["question"] for case in cases} == questions


def test_its_own_process_gives_the_same_and_keeps_scikit_learn_out_of_the_daemon(ws, request):
    store(ws, healthy() + asked("bitcoin", 12, **REFUSED))
    apart = weekly_gaps(ws, "default", WEEK)
    ws.db.compact()
    analyses = request.getfixturevalue("analyses")
    assert (weekly_gaps(ws, "default", WEEK), len(analyses), len(apart.gaps)) == (apart, 1, 1)

    check = "import sys, monitor.daemon, monitor.web.app; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_week_is_analysed_again_only_when_it_has_changed(ws, analyses):
    first, *rest = asked("bitcoin", 12, **REFUSED)
    store(ws, healthy() + rest)
    assert weekly_gaps(ws, "default", WEEK).gaps[0].requests == 11
    store(ws, healthy(1, WEEK.shift(1)))
    weekly_gaps(ws, "default", WEEK)
    store(ws, [first])
    assert weekly_gaps(ws, "default", WEEK, roughly=True).gaps[0].requests == 11
    assert len(analyses) == 1
    assert weekly_gaps(ws, "default", WEEK).gaps[0].requests == 12
    store(ws, [{"request_id": first["request_id"], "feedback": "down"}])
    assert "thumbs" in weekly_gaps(ws, "default", WEEK, roughly=True).signals


def test_nothing_is_kept_of_what_is_forgotten_or_has_expired(ws, serve, analyses):
    own = asked("bitcoin", 12, user_id="ann", **REFUSED)
    store(ws, healthy() + own + asked("fax", 5, **REFUSED))
    site, [bitcoin, _] = serve(), weekly_gaps(ws, "default", WEEK).gaps
    form = {"pipeline": "default", "week": str(WEEK), "rank": 1, "seq": bitcoin.questions[0].seq}
    assert site.http.post("/gaps/golden", data=form).status_code == 303

    forget(ws, {"user": ["ann"]}, "admin", NOW, confirmed=True)
    assert ws.db.cached(USERS_TEXT, dict) == {}
    assert unlabelled_cases(ws, "default") == []
    shown = site.open("/gaps", week=WEEK).text.lower()
    assert ("bitcoin" in shown, "fax" in shown) == (False, True)
    assert site.http.post("/gaps/golden", data=form).status_code == 400

    prune(configured(ws, retention={"days": 30}), NOW + timedelta(days=1))
    assert ws.db.cached(USERS_TEXT, dict) == {}
    assert "No requests are stored for this week" in site.open("/gaps", week=WEEK).text


def test_one_click_sends_a_gap_to_the_golden_set_and_leaves_recall_alone(page, serve, ws, analyses):
    queue(ws, healthy())
    awkward = {"query": AWKWARD, "request_id": AWKWARD, "retrieved_doc_ids": [AWKWARD], **REFUSED}
    store(ws, asked("bitcoin", 30, **REFUSED) + asked("fax", 3, **awkward))
    store(ws, asked("bitcoin", 5, WEEK.shift(-1)) + asked("fax", 1, pipeline="other"))
    site, before = serve(), weekly_history(ws, "default")
    for week in (WEEK.shift(1), WEEK.shift(-1), WEEK):
        page.goto(site.url + url("/gaps", week=week))
        assert faults_of(page) == []
        page.get_by_role("main").get_by_role("link", name="default").click()
        expect(page.locator(".banner")).to_be_visible()
        assert faults_of(page) == []
    expect(page.locator(".banner h2")).to_have_text("2 confirmed gaps")

    page.get_by_role("button", name="to the golden set").first.click()
    expect(page.locator("#gap-1 footer")).to_contain_text("In the golden set")
    assert faults_of(page) == []
    picked = picked_requests(ws.db, "default")
    assert {one.request_id.split("-")[0] for one in picked} == {"bitcoin"}
    marking.mark_unanswerable(ws, picked[0].seq, "ann", True, NOW)
    [case] = reviewed_cases(ws, "default").cases
    assert (case.question, case.should_abstain) == (picked[0].query, True)
    assert weekly_history(ws, "default") == before

    page.locator("#gap-1 li a").first.click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("bitcoin")
