"""A result as JSON: what --json prints, what --save writes, and what --baseline reads."""

import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import cycle, islice
from typing import Any

import numpy as np
import pydantic_core

from monitor.evaluate.gate.baseline import FORMAT
from monitor.evaluate.gate.checks import Outcome
from monitor.evaluate.scoring.result import HEADLINE, Evaluation
from monitor.quality.intervals import Estimate
from monitor.quality.ranking import Floats


def to_json(result: Evaluation, outcome: Outcome | None = None) -> bytes:
    """With a line for each case, so that a baseline under version control has a readable diff."""
    head = pydantic_core.to_json(figures(result, outcome), indent=2).removesuffix(b"\n}")
    text = io.BytesIO()
    text.write(head + b',\n  "cases": [')
    separator = b"\n    "
    for case in _cases(result):
        text.write(separator + pydantic_core.to_json(case))
        separator = b",\n    "
    text.write(b"\n  ]\n}\n")
    return text.getvalue()


def figures(result: Evaluation, outcome: Outcome | None) -> dict[str, Any]:
    """Everything but the cases."""
    return {
        "format": FORMAT,
        "metrics": {name: one.value if one else None for name, one in result.metrics.items()},
        "intervals": {name: _interval(one) for name, one in result.metrics.items() if one},
        "counts": result.counts,
        "matches": result.matches,
        "gate": None if outcome is None else _gate(outcome),
        "errors": [{"id": case, "error": error} for case, error in result.errors.items()],
        "patterns": result.patterns,
        "confident_means": result.confidence_rule,
        "tenant_leaks": result.leaks,
        "answers": result.grading.summary if result.grading else None,
        "stages": Counter(diagnosis.stage for diagnosis in result.diagnoses.values()),
        "segments": result.segments,
        "notes": result.notes,
    }


def _interval(estimate: Estimate) -> dict[str, float]:
    return {"low": estimate.low, "high": estimate.high, "count": estimate.count}


def _gate(outcome: Outcome) -> dict[str, Any]:
    gate: dict[str, Any] = {"passed": outcome.passed, "checks": outcome.checks}
    if comparison := outcome.comparison:
        changes = comparison.changes.items()
        gate |= {
            "compared_cases": comparison.compared,
            "golden_set_difference": comparison.difference,
            "changes": {name: asdict(one) | {"relative": one.relative} for name, one in changes},
            "regressions": comparison.regressions,
        }
    return gate


def _cases(result: Evaluation) -> Iterator[dict[str, Any]]:
    labels = result.golden.labels
    docs = labels.docs.to_pylist()
    grades = zip(docs, labels.values.tolist(), strict=True)
    ranks = zip(docs, _listed(result.rankings.label_ranks, int), strict=True)
    names = (*HEADLINE, *result.other_values)
    values = np.column_stack([result.values(name) for name in names]).ravel()
    metrics = zip(cycle(names), _listed(values, float))
    tops = result.run.final.first(10).lists() if result.golden.described else iter(())
    errors, diagnoses, aside = result.run.errors, result.diagnoses, result.set_aside
    for index, (case_id, count) in enumerate(
        zip(result.golden.ids, labels.counts.tolist(), strict=True)
    ):
        case: dict[str, object] = {
            "id": case_id,
            "metrics": dict(islice(metrics, len(names))),
            "relevant": dict(islice(grades, count)),
            "ranks": dict(islice(ranks, count)),
        }
        if result.golden.described:
            asked = result.golden[index]
            case["question"], case["should_abstain"] = asked.question, asked.should_abstain
            case["retrieved"] = next(tops)
        if index in aside:
            case["set_aside"] = aside[index]
        if index in errors:
            case["error"] = errors[index]
        if diagnosis := diagnoses.get(index):
            case["stage"], case["why"] = diagnosis.stage, diagnosis.detail
        if result.grading:
            case["answer"], case["grade"] = result.run[index].answer, result.grading.grades[index]
        yield case


def _listed(values: Floats, kind: type) -> list[float | None]:
    """With None for what is not finite."""
    known = np.isfinite(values)
    listed = np.where(known, values, 0).astype(kind).astype(object)
    listed[~known] = None
    return list(listed.tolist())
