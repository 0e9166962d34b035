"""A result as JSON: what --json prints, what --save writes, and what --baseline reads."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pydantic_core

from monitor.evaluate.result import HEADLINE, Result
from monitor.quality.intervals import Estimate

if TYPE_CHECKING:
    from monitor.evaluate.gate import Outcome

FORMAT = 1


def to_json(result: Result, outcome: "Outcome | None" = None) -> bytes:
    """With a line for each case, so that a baseline under version control has a readable diff."""
    head = pydantic_core.to_json(figures(result, outcome), indent=2).removesuffix(b"\n}")
    lines = [pydantic_core.to_json(case, inf_nan_mode="null") for case in _cases(result)]
    return b"".join([head, b',\n  "cases": [\n    ', b",\n    ".join(lines), b"\n  ]\n}\n"])


def figures(result: Result, outcome: "Outcome | None") -> dict[str, Any]:
    """Everything but the cases."""
    return {
        "format": FORMAT,
        "metrics": {name: one.value if one else None for name, one in result.metrics.items()},
        "intervals": {name: _interval(one) for name, one in result.metrics.items() if one},
        "counts": result.counts,
        "gate": None if outcome is None else _gate(outcome),
        "errors": [{"id": case, "error": error} for case, error in result.errors.items()],
        "patterns": result.patterns,
        "confident_means": result.confidence_rule,
        "tenant_leaks": result.leaks,
        "answers": result.grading.summary if result.grading else None,
        "stages": Counter(diagnosis.stage for diagnosis in result.diagnoses.values()),
        "stages_are_of_a_sample": not result.diagnosed_all,
        "segments": result.segments,
        "notes": result.notes,
    }


def _interval(estimate: Estimate) -> dict[str, float]:
    return {"low": estimate.low, "high": estimate.high, "count": estimate.count}


def _gate(outcome: "Outcome") -> dict[str, Any]:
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


def _cases(result: Result) -> Iterator[dict[str, Any]]:
    labels = result.golden.labels
    docs = labels.docs.to_pylist()
    grades = labels.values.tolist()
    found = np.nan_to_num(result.rankings.label_ranks, posinf=0).astype(int)
    ranks = [rank or None for rank in found.tolist()]
    names = (*HEADLINE, *result.other_values)
    values = np.column_stack([result.values(name) for name in names]).tolist()
    ends = np.cumsum(labels.counts).tolist()
    start = 0
    for index, (case_id, end) in enumerate(zip(result.golden.ids, ends, strict=True)):
        own = docs[start:end]
        yield {
            "id": case_id,
            "metrics": dict(zip(names, values[index], strict=True)),
            "relevant": dict(zip(own, grades[start:end], strict=True)),
            "ranks": dict(zip(own, ranks[start:end], strict=True)),
            **_details(result, index),
        }
        start = end


def _details(result: Result, index: int) -> dict[str, Any]:
    details: dict[str, Any] = {}
    if result.golden.described:
        case = result.golden[index]
        details |= {"question": case.question, "should_abstain": case.should_abstain}
    if result.run.described:
        details["retrieved"] = result.run[index].final_ids[:10]
    if index in result.run.errors:
        details["error"] = result.run.errors[index]
    if diagnosis := result.diagnoses.get(index):
        details |= {"stage": diagnosis.stage, "why": diagnosis.detail}
    if result.grading:
        details |= {"answer": result.run[index].answer, "grade": result.grading.grades[index]}
    return details
