"""A result as JSON: what --json prints, what --save writes, and what --baseline reads."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pydantic_core

from monitor.evaluate.result import HEADLINE, Result
from monitor.quality.intervals import Estimate
from monitor.quality.ranking import Floats

if TYPE_CHECKING:
    from monitor.evaluate.gate import Outcome

FORMAT = 1


def to_json(result: Result, outcome: "Outcome | None" = None) -> bytes:
    """With a line for each case, so that a baseline under version control has a readable diff."""
    head = pydantic_core.to_json(figures(result, outcome), indent=2).removesuffix(b"\n}")
    lines = map(pydantic_core.to_json, _cases(result))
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
    grades = zip(docs, labels.values.tolist(), strict=True)
    ranks = zip(docs, _listed(result.rankings.label_ranks, int), strict=True)
    names = (*HEADLINE, *result.other_values)
    values = np.column_stack([result.values(name) for name in names]).ravel()
    metrics = zip(cycle(names), _listed(values, float))
    described = bool(result.golden.described or result.run.described)
    noted = {*result.run.errors, *result.diagnoses}
    for index, (case_id, count) in enumerate(
        zip(result.golden.ids, labels.counts.tolist(), strict=True)
    ):
        case = {
            "id": case_id,
            "metrics": dict(islice(metrics, len(names))),
            "relevant": dict(islice(grades, count)),
            "ranks": dict(islice(ranks, count)),
        }
        yield case | _details(result, index) if described or index in noted else case


def _listed(values: Floats, kind: type) -> list[float | None]:
    """With None for what is not finite."""
    known = np.isfinite(values)
    listed = np.where(known, values, 0).astype(kind).astype(object)
    listed[~known] = None
    return list(listed.tolist())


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
