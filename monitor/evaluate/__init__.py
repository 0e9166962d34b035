"""Scores a retriever against a golden set, with no daemon or database.

def test_retrieval():
    result = evaluate("golden.jsonl", search)
    Gate(floors={"recall@5": 0.85}, baseline="baseline.json").require(result)
"""

from monitor.evaluate.gate.checks import Gate, Outcome
from monitor.evaluate.golden.cases import Case, GoldenSet
from monitor.evaluate.golden.reading import read_golden
from monitor.evaluate.runs.endpoint import Endpoint
from monitor.evaluate.runs.retrieval import Passage, Retrieval
from monitor.evaluate.scoring.result import Result
from monitor.evaluate.scoring.scorer import evaluate

__all__ = [
    "Case",
    "Endpoint",
    "Gate",
    "GoldenSet",
    "Outcome",
    "Passage",
    "Result",
    "Retrieval",
    "evaluate",
    "read_golden",
]
