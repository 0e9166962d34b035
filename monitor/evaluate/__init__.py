"""Scores a retriever against a golden set, with no daemon or database.

def test_retrieval():
    result = evaluate("golden.jsonl", search)
    Gate(floors={"recall@5": 0.85}, baseline="baseline.json").require(result)
"""

from monitor.evaluate.api import Gate, Result, evaluate
from monitor.evaluate.gate.checks import Outcome
from monitor.evaluate.golden.cases import Case, GoldenSet
from monitor.evaluate.golden.reading import read_golden
from monitor.evaluate.runs.endpoint import Endpoint
from monitor.evaluate.runs.replies import Retrieval
from monitor.passages.passage import Passage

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
