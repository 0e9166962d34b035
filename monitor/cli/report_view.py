"""The weekly report for a terminal, and as JSON."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from monitor.cli import documents_view
from monitor.judge.wording import weekly_lines
from monitor.quality.diagnosis import STAGES
from monitor.quality.intervals import in_words, with_interval
from monitor.review import wording
from monitor.review.history import WeekResult
from monitor.review.report import FeedbackBand, Report
from monitor.review.settled import RECALL
from monitor.sections import Section, show
from monitor.text import shorten
from monitor.uptime import describe_unseen

_RECENT_WEEKS = 8
_LISTED = 10


def say_result(result: WeekResult) -> None:
    show([_verdict(result)])


def say_report(report: Report) -> None:
    sections = [
        _verdict(report.result),
        Section("Downtime", wording.downtime_notes(report)),
        _review(report),
        _metrics(report),
        *_reranker(report),
        _segments(report),
        Section("Answers", weekly_lines(report.answers) if report.answers else []),
        *_failures(report),
        Section(
            "Gaps in the corpus: questions that no document answers",
            headers=["Request", "Question", "Tags"],
            rows=[[g.request_id, shorten(g.query, 60), _tags(g.tags)] for g in report.gaps],
        ),
        *documents_view.in_report(report.documents),
        _notes(report),
        _feedback(report),
        _recent_weeks(report.history[-_RECENT_WEEKS:] if len(report.history) > 1 else []),
    ]
    show([_without_empty_tags(section) for section in sections if section.rows or section.lines])


def _verdict(result: WeekResult) -> Section:
    lines = [result.explanation]
    if recall := result.recall:
        lines.insert(0, f"{RECALL} {in_words(recall, 3)}, from {recall.count} requests")
    return Section(f"{result.pipeline}, {result.week}: {result.verdict}", lines)


def _review(report: Report) -> Section:
    result = report.result
    unseen = describe_unseen(report.downtime)
    requests = f"{report.requests:,} in the week" + (f" ({unseen})" if unseen else "")
    lines = [
        f"Requests   {requests}, {result.sampled} sampled, "
        f"{result.reviewed} reviewed, {wording.describe_unanswerable(result)}"
    ]
    if left_out := wording.top_up_left_out(result):
        lines.append(f"Top-up     {left_out}")
    if baseline := result.baseline:
        lines.append(f"Baseline   {baseline.value:.3f} ({wording.describe_baseline(baseline)})")
    if report.target:
        met = result.recall and (", met" if result.recall.value >= report.target else ", not met")
        lines.append(f"Target     {report.target:g}{met or ''}")
    if report.reviewers:
        lines.append("Reviewers  " + ", ".join(f"{r} ({n})" for r, n in report.reviewers.items()))
    if agreed := report.agreement:
        kappa = "" if agreed.kappa is None else f", kappa {agreed.kappa:.2f}"
        lines.append(
            f"Agreement  {agreed.share:.0%} of passages{kappa}; "
            f"they differ on {agreed.conflicts} of {agreed.requests} shared requests"
        )
    return Section("The review", lines)


def _metrics(report: Report) -> Section:
    rows = [[metric, with_interval(estimate)] for metric, estimate in report.metrics.items()]
    lines = ["Brackets hold 95% intervals.", *wording.metric_notes(report.metrics)] if rows else []
    return Section("The final list", lines, ["Metric", "Value"], rows)


def _reranker(report: Report) -> Iterator[Section]:
    if reranker := report.reranker:
        pairs = [(name, before, reranker.after[name]) for name, before in reranker.before.items()]
        yield Section(
            f"The reranker raised {RECALL} for {reranker.helped} of {reranker.requests} requests "
            f"and lowered it for {reranker.hurt}",
            headers=["Metric", "Before", "After", "Change"],
            rows=[
                [name, with_interval(old), with_interval(new), f"{new.value - old.value:+.3f}"]
                for name, old, new in pairs
            ],
        )


def _failures(report: Report) -> Iterator[Section]:
    for stage in STAGES.values():
        rows = [
            [
                f.request_id,
                shorten(f.query, 60),
                _figure(f.recall),
                shorten(", ".join(f.missed_doc_ids), 60),
                _tags(f.tags),
            ]
            for f in report.failures
            if f.stage == stage.title
        ]
        more = [f"and {len(rows) - _LISTED} more, which --json and --html list."]
        if rows:
            yield Section(
                f"{stage.title}: {len(rows)} failing. {stage.inspect}",
                more if len(rows) > _LISTED else [],
                ["Request", "Question", "Recall", "Missed", "Tags"],
                rows[:_LISTED],
            )


def _segments(report: Report) -> Section:
    rows = [
        [s.dimension, s.value, str(s.answerable), with_interval(s.recall), str(s.unanswerable)]
        for s in report.segments
    ]
    return Section("Segments", (), ["By", "Value", "Requests", RECALL, "Unanswerable"], rows)


def _notes(report: Report) -> Section:
    lines = [
        line
        for note in report.notes
        for line in (
            f"{note.request_id}: {shorten(note.query, 60)}",
            *(f"  {part}" for part in f"{note.reviewer}: {note.text}".splitlines()),
        )
    ]
    return Section("Reviewers' notes", lines)


def _feedback(report: Report) -> Section:
    left_out = wording.ratings_left_out(report)
    over = "the requests that are still stored" if left_out else "all of the week's requests"
    return Section(
        f"Thumbs-down by top score, over {over}",
        [left_out] if left_out else [],
        ["Top score", "Rated", "Thumbs-down"],
        [[_scores(b), f"{b.rated:,}", with_interval(b.thumbs_down)] for b in report.feedback],
    )


def _tags(tags: Mapping[str, str]) -> str:
    return shorten(", ".join(wording.describe_tags(tags)), 60)


def _without_empty_tags(section: Section) -> Section:
    if section.headers[-1:] != ["Tags"] or any(row[-1] for row in section.rows):
        return section
    return replace(section, headers=section.headers[:-1], rows=[r[:-1] for r in section.rows])


def _recent_weeks(weeks: Sequence[WeekResult]) -> Section:
    rows = [
        [str(r.week), str(r.reviewed), with_interval(r.recall), _baseline(r), r.verdict]
        for r in weeks
    ]
    return Section("Recent weeks", (), ["Week", "Reviewed", RECALL, "Baseline", "Verdict"], rows)


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _baseline(result: WeekResult) -> str:
    return _figure(result.baseline.value if result.baseline else None)


def _scores(band: FeedbackBand) -> str:
    return "none" if band.low_score is None else f"{band.low_score:g} to {band.high_score:g}"
