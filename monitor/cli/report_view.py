"""The weekly report for a terminal, and as JSON."""

from collections.abc import Sequence
from textwrap import fill

from monitor.cli.common import print_table, say
from monitor.judge.wording import weekly_lines
from monitor.quality.diagnosis import STAGES
from monitor.quality.intervals import Estimate
from monitor.review.history import WeekResult
from monitor.review.report import FeedbackBand, Report
from monitor.review.settled import RECALL, K
from monitor.review.wording import describe_baseline

_RECENT_WEEKS = 8
_LISTED = 10
_WIDTH = 100


def result_json(result: WeekResult) -> dict[str, object]:
    return {
        "week": result.week,
        "pipeline": result.pipeline,
        "sampled": result.sampled,
        "reviewed": result.reviewed,
        "unanswerable": result.unanswerable,
        "recall": {"k": K} | vars(result.recall) if result.recall else None,
        "baseline": result.baseline,
        "change": result.change,
        "verdict": result.verdict,
        "explanation": result.explanation,
        "top_up": result.top_up,
    }


def report_json(report: Report) -> dict[str, object]:
    details = {name: value for name, value in vars(report).items() if name != "result"}
    return (
        result_json(report.result) | details | {"history": list(map(result_json, report.history))}
    )


def say_result(result: WeekResult) -> None:
    say(f"{result.pipeline}, {result.week}: {result.verdict}")
    if result.recall:
        say(f"{RECALL} {_with_interval(result.recall)}, from {result.recall.count} requests")
    say(fill(result.explanation, _WIDTH))


def say_report(report: Report) -> None:
    result = report.result
    say_result(result)
    say()
    say(
        f"Requests   {report.requests:,} in the week, {result.sampled} sampled, "
        f"{result.reviewed} reviewed, {result.unanswerable} unanswerable"
    )
    if result.baseline:
        say(f"Baseline   {result.baseline.value:.3f} ({describe_baseline(result.baseline)})")
    if report.target:
        met = result.recall and (", met" if result.recall.value >= report.target else ", not met")
        say(f"Target     {report.target:g}{met or ''}")
    _say_reviewers(report)
    _say_metrics(report)
    _section(
        "Segments",
        ["By", "Value", "Requests", f"{RECALL} (95% interval)"],
        [[s.dimension, s.value, s.recall.count, _with_interval(s.recall)] for s in report.segments],
    )
    if report.answers:
        say("\nAnswers")
        for line in weekly_lines(report.answers):
            say(fill(line, _WIDTH))
    _say_failures(report)
    _section(
        "Thumbs-down by top score, over all of the week's requests",
        ["Top score", "Rated", "Thumbs-down (95% interval)"],
        [[_scores(b), f"{b.rated:,}", _with_interval(b.thumbs_down)] for b in report.feedback],
    )
    if len(report.history) > 1:
        _section(
            "Recent weeks",
            ["Week", "Reviewed", f"{RECALL} (95% interval)", "Baseline", "Verdict"],
            [
                [r.week, r.reviewed, _with_interval(r.recall), _baseline(r), r.verdict]
                for r in report.history[-_RECENT_WEEKS:]
            ],
        )


def _say_reviewers(report: Report) -> None:
    if report.reviewers:
        say("Reviewers  " + ", ".join(f"{name} ({n})" for name, n in report.reviewers.items()))
    if agreed := report.agreement:
        kappa = "" if agreed.kappa is None else f", kappa {agreed.kappa:.2f}"
        say(
            f"Agreement  {agreed.share:.0%} of passages{kappa}; "
            f"they differ on {agreed.conflicts} of {agreed.requests} shared requests"
        )


def _say_metrics(report: Report) -> None:
    _section(
        "The final list",
        ["Metric", "Value (95% interval)"],
        [[metric, _with_interval(estimate)] for metric, estimate in report.metrics.items()],
    )
    if reranker := report.reranker:
        _section(
            f"The reranker raised {RECALL} for {reranker.helped} of {reranker.requests} requests "
            f"and lowered it for {reranker.hurt}",
            ["Metric", "Before", "After", "Change"],
            [
                [
                    metric,
                    _with_interval(before),
                    _with_interval(reranker.after[metric]),
                    f"{reranker.after[metric].value - before.value:+.3f}",
                ]
                for metric, before in reranker.before.items()
            ],
        )


def _say_failures(report: Report) -> None:
    for stage in STAGES.values():
        failures = [failure for failure in report.failures if failure.stage == stage.title]
        _section(
            fill(f"{stage.title}: {len(failures)} failing. {stage.inspect}", _WIDTH),
            ["Request", "Question", "Recall", "Missed"],
            [
                [
                    f.request_id,
                    _short(f.query),
                    _figure(f.recall),
                    _short(", ".join(f.missed_doc_ids)),
                ]
                for f in failures[:_LISTED]
            ],
        )
        if len(failures) > _LISTED:
            say(f"and {len(failures) - _LISTED} more, which --json and --html list.")
    _section(
        "Gaps in the corpus: questions that no document answers",
        ["Request", "Question", "Notes"],
        [[gap.request_id, _short(gap.query), _short(gap.notes)] for gap in report.gaps],
    )


def _section(title: str, headers: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        say(f"\n{title}")
        print_table(headers, rows)


def _with_interval(estimate: Estimate | None) -> str:
    return f"{estimate.value:.3f} ({estimate.low:.2f} to {estimate.high:.2f})" if estimate else ""


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _baseline(result: WeekResult) -> str:
    return _figure(result.baseline.value if result.baseline else None)


def _scores(band: FeedbackBand) -> str:
    return "none" if band.low_score is None else f"{band.low_score:g} to {band.high_score:g}"


def _short(text: str, width: int = 60) -> str:
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 3] + "..."
