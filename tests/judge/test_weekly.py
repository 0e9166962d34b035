from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts.events import firing, history
from monitor.errors import InputError, RagmonError
from monitor.exporter.judge import collect
from monitor.judge import backlog
from monitor.judge.alerting import post_alerts
from monitor.judge.audit import audit_question, save_audit
from monitor.judge.failures import week_diagnoses
from monitor.judge.jobs import Grader
from monitor.judge.weekly import weekly_answers
from monitor.operate.request_detail import read_request
from monitor.review.report import weekly_report
from monitor.store.state.review_queue import retire_batches, sampled_requests
from monitor.weeks import Week
from tests.support.daemon import eventually
from tests.support.review import DOCS, WEEK, filled, queue, send, sheet_rows, week_of_requests
from tests.support.workspace import configured, write_records

GOOD, INVENTED, REFUSAL = "Text of d1.", "It is instant.", "I don't know."


@pytest.fixture
def ws(ws, judge):
    return configured(ws, judge=judge.settings(retries=0))


def after(week):
    return week.end(UTC) + timedelta(hours=9)


def traffic(week, answers):
    records = week_of_requests(week, len(answers), retrieved_texts=[f"Text of {d}." for d in DOCS])
    # One question throughout, so that the cache answers most calls.
    return [r | {"answer": a, "query": "q"} for r, a in zip(records, answers, strict=True)]


def grade_week(ws, week, bad=0, answer=INVENTED, size=50):
    queue(ws, traffic(week, [answer] * bad + [GOOD] * (size - bad)), week)
    work = backlog.of_week(ws, "default", week, after(week))
    work.run(ws.settings)
    backlog.save(ws, work, after(week))
    post_alerts(ws, after(week))
    return weekly_answers(ws, "default", week)


def said(ws):
    return [(event.kind, event.key) for event in reversed(history(ws)) if "answers/" in event.key]


def step_until(ws, grader, now, done):
    """Returns the job's error, if it has one by then."""

    def step():
        try:
            grader.step(ws, now)
        except RagmonError as error:
            return [str(error)]
        return done() and [None]

    return eventually(step)[0]


def is_graded(ws):
    return lambda: (found := weekly_answers(ws, "default", WEEK)) and not found.waiting


def metrics(ws):
    return {(s.metric.name, *s.labels[2:]): s.value for s in collect(ws, after(WEEK))}


def audit_all(ws, week, verdict):
    for request in sampled_requests(ws.db, "default", week):
        if audit_question(ws, request.seq, "reviewer-a"):
            save_audit(ws, request.seq, "reviewer-a", verdict(request), after(week))


def test_the_job_grades_a_sample_in_steps_and_the_report_and_metrics_show_it(ws):
    queue(ws, traffic(WEEK, [GOOD] * 36 + [INVENTED] * 4 + [REFUSAL] * 5 + [None] * 5))
    assert step_until(ws, Grader(), after(WEEK), is_graded(ws)) is None
    summary = weekly_report(ws, "default", WEEK).answers.summary
    assert (summary.answers, summary.refused, summary.metrics["faithfulness"].value) == (45, 5, 0.9)
    assert metrics(ws)["ragmon_answer_score", "faithfulness"] == 0.9
    assert ("ragmon_answer_score", "abstention") not in metrics(ws)


def test_a_step_returns_and_the_store_takes_writes_while_the_judge_is_silent(ws, judge):
    queue(ws, traffic(WEEK, [GOOD]))
    judge.fail_with = "silence"
    step_until(ws, Grader(), after(WEEK), lambda: judge.requests)
    queue(ws, week=WEEK.shift(1))
    assert len(sampled_requests(ws.db, "default")) == 51


def test_old_samples_are_not_graded_unasked(ws):
    queue(ws, traffic(WEEK, [GOOD]))
    assert len(backlog.next_due(ws, after(WEEK.shift(3)), 10).answers) == 1
    assert not backlog.next_due(ws, after(WEEK.shift(4)), 10).answers


def test_an_outage_leaves_answers_waiting_and_is_told_after_an_hour(ws, judge):
    queue(ws, traffic(WEEK, [f"Answer {n}." for n in range(12)]))
    judge.fail_with, grader, now = 503, Grader(), after(WEEK)
    assert "HTTP 503" in step_until(ws, grader, now, lambda: False)
    assert weekly_answers(ws, "default", WEEK) is None and not firing(ws)

    def step_to(later, check):
        with pytest.raises(RagmonError):
            grader.step(ws, later)
        return check()

    eventually(lambda: step_to(now + timedelta(hours=1), lambda: firing(ws)))
    judge.fail_with = None
    eventually(lambda: step_until(ws, grader, now + timedelta(hours=2), is_graded(ws)) is None)
    assert weekly_answers(ws, "default", WEEK).summary.scored == 12
    assert not firing(ws)


def test_the_budget_holds_over_a_restart_and_starts_again_each_week(ws, judge):
    ws = configured(ws, judge=judge.settings(budget_tokens=2500, max_output_tokens=100))
    queue(ws, traffic(WEEK, [f"Answer {n}." for n in range(12)]))
    assert "budget" in step_until(ws, Grader(), after(WEEK), lambda: False)
    step_until(ws, Grader(), after(WEEK), lambda: False)
    assert 120 * len(judge.requests) <= 2500
    partial = weekly_answers(ws, "default", WEEK)
    assert partial.waiting and not partial.summary.metrics
    assert step_until(ws, Grader(), after(WEEK.shift(1)), is_graded(ws)) is None


@pytest.mark.embedded_only
def test_a_failed_verdict_is_tried_again_later_and_is_no_drop(ws, judge):
    grade_week(ws, WEEK.shift(-1))
    judge.fail_with = "cut_off"
    answers = grade_week(ws, WEEK, bad=20)
    assert (answers.summary.failed, answers.summary.metrics, said(ws)) == (20, {}, [])
    assert not backlog.next_due(ws, after(WEEK) + timedelta(minutes=59), 50).answers
    assert len(backlog.next_due(ws, after(WEEK) + timedelta(minutes=61), 50).answers) == 20


def test_only_a_drop_beyond_noise_alerts_and_a_good_week_resolves_it(ws):
    verdicts = [
        grade_week(ws, WEEK.shift(n), bad).verdicts["faithfulness"].verdict
        for n, bad in enumerate([5, 4, 8, 5, 22, 9, 4])
    ]
    assert verdicts == ["learning", "ok", "possible_drop", "ok", "drop", "possible_drop", "ok"]
    key = "answers/faithfulness/default"
    assert said(ws) == [("firing", key), ("resolved", key)]
    assert (
        "0.56 over 50 graded answers, against a baseline of 0.89" in history(ws)[1].message.lines[0]
    )


def test_a_drop_long_ago_is_never_sent(ws):
    grade_week(ws, WEEK)
    queue(ws, traffic(WEEK.shift(1), [INVENTED] * 50), WEEK.shift(1))
    now = after(WEEK.shift(20))
    work = backlog.of_week(ws, "default", WEEK.shift(1), now)
    work.run(ws.settings)
    backlog.save(ws, work, now)
    post_alerts(ws, now)
    assert weekly_answers(ws, "default", WEEK.shift(1)).verdicts["faithfulness"].verdict == "drop"
    assert said(ws) == []


def test_another_judge_starts_another_baseline_and_closes_the_old_alert(ws, judge):
    grade_week(ws, WEEK)
    grade_week(ws, WEEK.shift(1), bad=25)
    other = configured(ws, judge=judge.settings(model="another"))
    verdict = grade_week(other, WEEK.shift(2), bad=25).verdicts["faithfulness"]
    assert (verdict.verdict, verdict.baseline, firing(ws)) == ("learning", None, [])
    assert weekly_answers(other, "default", WEEK).summary.series.startswith("stand-in")


def test_answering_the_unanswerable_alerts_once_the_review_says_which_they_are(ws):
    for week, answer in ((WEEK, REFUSAL), (WEEK.shift(1), GOOD)):
        assert "abstention" not in grade_week(ws, week, 10, answer).verdicts
        unanswerable = {f"{week}-{n}" for n in range(10)}
        rows = [
            row
            | ({"relevant": "", "unanswerable": "yes"} if row["request_id"] in unanswerable else {})
            for row in filled(sheet_rows(ws, week), 0)
        ]
        send(ws, rows)
        post_alerts(ws, after(week))
    assert said(ws) == [("firing", "answers/abstention/default")]
    stages = [each.diagnosis.stage for each in week_diagnoses(ws, "default", WEEK.shift(1))]
    assert stages == ["answers_unanswerable"] * 10


def test_a_fifth_of_the_answers_are_audited_and_their_grades_kept_back_until_then(ws):
    grade_week(ws, WEEK, bad=50)
    requests = sampled_requests(ws.db, "default", WEEK)
    asked = [r.seq for r in requests if audit_question(ws, r.seq, "reviewer-a")]
    shown = {each.seq for each in week_diagnoses(ws, "default", WEEK)}
    assert (len(asked), len(shown), shown & set(asked)) == (10, 40, set())
    save_audit(ws, asked[0], "reviewer-a", False, after(WEEK))
    assert audit_question(ws, asked[0], "reviewer-a").faithful is False
    assert audit_question(ws, asked[0], "reviewer-b").faithful is None
    assert audit_question(configured(ws), asked[0], "reviewer-a") is None
    with pytest.raises(InputError):
        save_audit(ws, min(shown), "reviewer-a", True, after(WEEK))


def test_the_reviewer_is_shown_every_passage_that_the_judge_reads(ws, judge):
    ws = configured(ws, judge=judge.settings(passages=12, audit_share=1))
    docs = [f"d{n}" for n in range(15)]
    queue(
        ws,
        week_of_requests(
            count=1,
            answer=GOOD,
            retrieved_doc_ids=docs,
            retrieval_scores=None,
            retrieved_texts=docs,
        ),
    )
    question = audit_question(ws, sampled_requests(ws.db, "default")[0].seq, "reviewer-a")
    assert (set(question.doc_ids), question.further_texts) == (set(docs[:10]), ["d10", "d11"])


def test_a_judge_that_stops_agreeing_alerts_and_its_drops_become_notices(ws, judge):
    ws = configured(ws, judge=judge.settings(audit_share=1))
    for n in range(2):
        grade_week(ws, WEEK.shift(n), bad=10, size=40)
        audit_all(ws, WEEK.shift(n), lambda request: request.answer == GOOD)
    assert weekly_answers(ws, "default", WEEK.shift(1)).audit.status == "agrees"
    grade_week(ws, WEEK.shift(2), bad=10, size=40)
    audit_all(ws, WEEK.shift(2), lambda request: request.seq % 2 == 0)
    post_alerts(ws, after(WEEK.shift(2)))
    assert said(ws) == [("firing", "answers/audit/default")]
    assert metrics(ws)["ragmon_judge_disagrees",] == 1
    grade_week(ws, WEEK.shift(3), bad=35, size=40)
    assert firing(ws)[0].severity == "notice"


def test_without_a_judge_the_report_still_names_the_retrieval_stage(ws):
    ws = configured(ws)
    queue(ws, week_of_requests(count=3, reranked_doc_ids=DOCS[::-1]))
    send(ws, filled(sheet_rows(ws), misses=1))
    stages = [each.diagnosis.stage for each in week_diagnoses(ws, "default", WEEK)]
    assert stages == ["never_retrieved", "lost_in_ranking", "lost_in_ranking"]
    assert weekly_answers(ws, "default", WEEK) is None


def test_the_command_grades_a_week_once(ragmon, judge, monkeypatch, tmp_path):
    ragmon("ingest", write_records(tmp_path / "log.jsonl", traffic(WEEK, [GOOD, INVENTED])))
    assert "No judge is configured" in ragmon("judge", "grade", "--week", WEEK).err
    judge.configure(monkeypatch)
    assert "has no sample" in ragmon("judge", "grade", "--week", WEEK).err
    ragmon("sample", "--week", WEEK)
    assert "Faithfulness 0.50" in ragmon("judge", "grade", "--week", WEEK).out
    assert ragmon("judge", "grade", "--week", WEEK, "--json").json["usage"]["calls"] == 0
    assert "Faithfulness 0.50" in ragmon("report", "--week", WEEK).out
    assert ragmon("judge", "audit", "--json").json["status"] == "too_few"


def test_the_daemon_grades_last_week_and_stops_while_a_call_is_under_way(
    ragmon, start_daemon, judge, tmp_path
):
    week = Week.containing(datetime.now(UTC), UTC).shift(-1)
    ragmon("ingest", write_records(tmp_path / "log.jsonl", traffic(week, [GOOD, INVENTED])))
    settings = {f"judge__{name}": value for name, value in judge.settings().items()}
    judge.fail_with = "silence"
    daemon = start_daemon(**settings)
    eventually(lambda: judge.requests)
    assert daemon.stop() == 0
    judge.fail_with = None
    daemon = start_daemon(**settings)
    assert eventually(lambda: daemon.metric("ragmon_answer_score", metric="faithfulness")) == 0.5
    assert daemon.metric("ragmon_judge_tokens_total", direction="input") == 400


def test_a_week_that_is_drawn_again_loses_its_grades_but_not_its_alert(ws):
    for n, bad in enumerate([2, 2, 30]):
        grade_week(ws, WEEK.shift(n), bad)
    retire_batches(ws.db, "default", WEEK.shift(2))
    post_alerts(ws, after(WEEK.shift(2)))
    assert weekly_answers(ws, "default", WEEK.shift(2)) is None
    assert said(ws) == [("firing", "answers/faithfulness/default")]


def test_a_requests_page_has_the_weekly_grade_unless_a_reviewer_must_not_see_it(ws):
    grade_week(ws, WEEK, bad=5, size=5)
    requests = sampled_requests(ws.db, "default", WEEK)
    audited, other = (read_request(ws, each.seq).grade for each in requests[:2])
    assert audited is None
    assert (other.claims, other.unsupported) == (1, ("it is instant",))


def test_an_empty_account_leaves_the_answers_waiting(ws, judge):
    judge.fail_with = 400, '{"error": {"message": "Your credit balance is too low."}}'
    assert grade_week(ws, WEEK, size=5) is None
    assert len(backlog.next_due(ws, after(WEEK), 9).answers) == 5
