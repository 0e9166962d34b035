"""Scores a retriever against a golden set, with no daemon or database.

def test_retrieval():
    result = evaluate("golden.jsonl", search)
    Gate(floors={"recall@5": 0.85}, baseline="baseline.json").require(result)
"""

from monitor.evaluate.cases import Case, GoldenSet
from monitor.evaluate.endpoint import Endpoint
from monitor.evaluate.gate import Gate, Outcome
from monitor.evaluate.golden_files import read_golden
from monitor.evaluate.result import Result
from monitor.evaluate.retrieval import Passage, Retrieval
from monitor.evaluate.scoring import evaluate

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
