"""What to tell a person about a result, as sections that any output can lay out."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from monitor.evaluate.gate.checks import Outcome
from monitor.evaluate.gate.comparison import Comparison, Regression
from monitor.evaluate.scoring.result import AT_EACH_K, Evaluation
from monitor.quality.diagnosis import STAGES
from monitor.quality.grades import ANSWER_METRICS
from monitor.quality.intervals import with_interval
from monitor.sections import Section
from monitor.text import shorten

MOST_ROWS = 10
MOST_SEGMENTS = 20


def summarise(result: Evaluation, outcome: Outcome | None) -> list[Section]:
    """The gate's verdict comes last, where the end of a log shows it."""
    comparison = None if outcome is None else outcome.comparison
    sections = [
        _metrics(result),
        _answers(result),
        _segments(result),
        _abstention(result),
        _leaks(result),
        _errors(result),
        Section("Patterns", [pattern.description for pattern in result.patterns]),
        _stages(result),
        *(_comparison(comparison) if comparison else [_failing(result)]),
        None if outcome is None else _verdict(outcome),
    ]
    return [section for section in sections if section and (section.lines or section.rows)]


def describe_misses(regression: Regression) -> str:
    return regression.error or ", ".join(
        f"{miss.doc_id} (was {_place(miss.rank_before)}, now {_place(miss.rank)})"
        for miss in regression.missed[:3]
    ) + _more(len(regression.missed), 3, " and {} more")


def _metrics(result: Evaluation) -> Section:
    counts = result.counts
    columns = dict(zip(AT_EACH_K, ("Recall", "Precision", "Hit rate", "nDCG"), strict=True))
    if result.documents:
        columns["document_recall"] = "Document recall"
    rows = [
        [str(k), *(with_interval(result.metrics[f"{name}@{k}"]) for name in columns)]
        for k in result.ks
    ]
    lines = [f"MRR {with_interval(result.metrics['mrr'])}. Brackets hold 95% intervals."]
    found = result.matches
    lines.append(
        f"Relevant passages found: {found['id']:,} by id, {found['text']:,} by text, "
        f"{found['overlap']:,} by overlap."
    )
    if not counts["scored"]:
        rows, lines = [], []
    if counts["no_relevant_passage"]:
        lines.append(f"Left out for having no relevant passage: {counts['no_relevant_passage']:,}.")
    title = f"Retrieval: {counts['scored']:,} of {counts['cases']:,} cases scored"
    return Section(title, [*lines, *result.notes], ("k", *columns.values()), rows)


def _answers(result: Evaluation) -> Section | None:
    if result.grading is None:
        return None
    summary = result.grading.summary
    rows = [
        [name, with_interval(estimate), f"{estimate.count:,}"]
        for name in ANSWER_METRICS
        if (estimate := result.metrics.get(name))
    ]
    lines = [summary.scored_detail, *summary.notes]
    if summary.usage:
        lines.append(summary.usage.sentence)
    return Section(f"Answers, graded by {summary.series}", lines, ("Metric", "Mean", "Cases"), rows)


def _stages(result: Evaluation) -> Section:
    lines = []
    for key, stage in STAGES.items():
        cases = [index for index, found in result.diagnoses.items() if found.stage == key]
        if cases:
            first = min(cases)
            example = f"Case {result.golden.ids[first]}: {result.diagnoses[first].detail}"
            lines.append(
                f"{stage.title}: {len(cases):,}. {stage.inspect} ({shorten(example, 200)})"
            )
    return Section("Where the failing cases went wrong", lines)


def _segments(result: Evaluation) -> Section:
    scored = [segment for segment in result.segments if "recall@5" in segment.metrics]
    rows = [
        [
            f"{segment.tag}={shorten(segment.value, 40)}",
            f"{segment.metrics['recall@5'].count:,}",
            with_interval(segment.metrics["recall@5"]),
            f"{segment.metrics['mrr'].value:.3f}",
            f"{segment.metrics['ndcg@10'].value:.3f}",
        ]
        for segment in sorted(scored, key=lambda segment: segment.metrics["recall@5"].value)
    ]
    headers = ("Segment", "Cases", "Recall@5", "MRR", "nDCG@10")
    return _table("Segments, weakest first", headers, rows, len(rows), MOST_SEGMENTS)


def _abstention(result: Evaluation) -> Section | None:
    if result.confidence_rule is None:
        return None
    confident = np.flatnonzero(result.values("false_confidence") == 1).tolist()
    estimate = result.metrics["false_confidence"]
    lines = [
        f"Something was confidently retrieved for {len(confident):,} of "
        f"{estimate.count if estimate else 0:,}: false_confidence {with_interval(estimate)}.",
        f"Confident means {result.confidence_rule}.",
    ]
    if estimate is None:
        lines = ["Each of their queries failed, so false_confidence is not known."]
    if confident:
        lines.append(f"Cases: {_some([result.golden.ids[index] for index in confident])}.")
    return Section(f"Cases that should abstain: {result.counts['should_abstain']:,}", lines)


def _leaks(result: Evaluation) -> Section | None:
    if result.leaks is None:
        return None
    title = "Passages from another tenant"
    if not result.leaks:
        return Section(title, ["None among the passages whose tenant is known."])
    rows = [
        [leak.case_id, leak.tenant, leak.doc_id, leak.owner + ("" if leak.certain else " (likely)")]
        for leak in sorted(result.leaks, key=lambda leak: not leak.certain)[:MOST_ROWS]
    ]
    headers = ("Case", "Asked by", "Passage", "Belongs to")
    return _table(f"{title}: {len(result.leaks):,}", headers, rows, len(result.leaks))


def _errors(result: Evaluation) -> Section:
    errors = result.errors
    causes = Counter(errors.values())
    rows = [
        [cause, f"{count:,}", _some([case for case, error in errors.items() if error == cause])]
        for cause, count in causes.most_common(MOST_ROWS)
    ]
    title = f"Failed or missing queries, each counted as a miss: {len(errors):,}"
    return _table(title, ("Cause", "Queries", "Cases"), rows, len(causes))


def _failing(result: Evaluation) -> Section:
    recall = result.values("recall@5")
    failing = np.flatnonzero(recall < 1)
    rows = []
    for index in failing[np.argsort(recall[failing], kind="stable")][:MOST_ROWS]:
        one = result.case(index)
        missed = _some([f"{doc} ({_place(one.ranks[doc])})" for doc in one.missed], 3)
        rows.append([_label(one.case.id, one.case.question), f"{recall[index]:.2f}", missed])
    title = f"Cases that miss a relevant passage in the top 5: {len(failing):,}"
    return _table(title, ("Case", "Recall@5", "Missed"), rows, len(failing))


def _comparison(comparison: Comparison) -> Iterator[Section]:
    rows = [
        [
            metric,
            f"{change.before:.3f}",
            f"{change.after:.3f}",
            "" if change.relative is None else f"{change.relative:+.1%}",
            f"{change.worse:,}",
            f"{change.better:,}",
            "<0.001" if change.p_value < 0.001 else f"{change.p_value:.3f}",
        ]
        for metric, change in comparison.changes.items()
    ]
    lines = ["p is from a paired t-test. Under 0.05, the change is unlikely to be chance."]
    if comparison.difference:
        lines.append(
            f"The golden sets differ: {comparison.difference}. Only unchanged cases are compared."
        )
    headers = ("Metric", "Baseline", "Now", "Change", "Cases down", "Cases up", "p")
    yield Section(f"Against the baseline: {comparison.compared:,} cases", lines, headers, rows)
    rows = [
        [_label(one.id, one.question), f"{one.before:.2f} to {one.after:.2f}", describe_misses(one)]
        for one in comparison.regressions[:MOST_ROWS]
    ]
    total = len(comparison.regressions)
    yield _table(f"Regressed queries: {total:,}", ("Case", "Recall@5", "Missed"), rows, total)


def _verdict(outcome: Outcome) -> Section:
    lines = [f"{'pass' if check.passed else 'FAIL'}: {check.detail}" for check in outcome.checks]
    return Section("Gate passed" if outcome.passed else "Gate failed", lines, passed=outcome.passed)


def _table(
    title: str,
    headers: Sequence[str],
    rows: Sequence[Sequence[str]],
    total: int,
    most: int = MOST_ROWS,
) -> Section:
    more = _more(total, most, "And {} more, which --save and --json list.")
    return Section(title, [more] if more else [], headers, rows[:most])


def _label(case_id: str, question: str) -> str:
    return f"{shorten(case_id, 40)}: {shorten(question, 80)}" if question else shorten(case_id, 80)


def _place(rank: int | None) -> str:
    return "absent" if rank is None else f"rank {rank}"


def _some(items: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(shorten(item, 100) for item in items[:most])
    return shown + _more(len(items), most, " and {} more")


def _more(total: int, shown: int, template: str) -> str:
    return template.format(f"{total - shown:,}") if total > shown else ""
