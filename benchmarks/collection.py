"""A test collection in BEIR layout, with saved retriever runs and query topics.

    corpus.jsonl  queries.jsonl  qrels.tsv (or qrels/test.tsv)  [topics.tsv]  runs/NAME.jsonl

A line of a run is {"query_id", "doc_ids", "scores"}, best first.
"""

import csv
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path


@dataclass(frozen=True)
class Ranking:
    doc_ids: list[str]
    scores: list[float]


class Collection:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.name = self.folder.name
        self._runs: dict[str, dict[str, Ranking]] = {}

    @cached_property
    def queries(self) -> dict[str, str]:
        """The text of each query that the `healthy` run answers."""
        texts = {str(q["_id"]): q["text"] for q in _json_lines(self.folder / "queries.jsonl")}
        return {query_id: texts[query_id] for query_id in self.run("healthy")}

    @cached_property
    def passages(self) -> dict[str, str]:
        return {str(p["_id"]): p["text"] for p in _json_lines(self.folder / "corpus.jsonl")}

    @cached_property
    def qrels(self) -> dict[str, dict[str, int]]:
        path = self.folder / "qrels.tsv"
        grades: dict[str, dict[str, int]] = {}
        for query_id, doc_id, grade in _table(
            path if path.exists() else self.folder / "qrels" / "test.tsv"
        ):
            grades.setdefault(query_id, {})[doc_id] = int(grade)
        return grades

    @cached_property
    def topics(self) -> dict[str, str]:
        """Each query's topic. Without topics.tsv, the queries are dealt into twelve."""
        path = self.folder / "topics.tsv"
        if path.exists():
            return dict(_table(path))
        return {query_id: str(place % 12) for place, query_id in enumerate(self.queries)}

    @property
    def run_names(self) -> list[str]:
        return sorted(path.stem for path in (self.folder / "runs").glob("*.jsonl"))

    def run(self, name: str) -> dict[str, Ranking]:
        if name not in self._runs:
            self._runs[name] = {
                str(line["query_id"]): Ranking(list(map(str, line["doc_ids"])), line["scores"])
                for line in _json_lines(self.folder / "runs" / f"{name}.jsonl")
            }
        return self._runs[name]

    def passage(self, doc_id: str) -> str:
        """A passage's text. `ID~dupN` is a near copy of `ID`."""
        original, _, copy = doc_id.partition("~")
        text = self.passages[original]
        return f"{text} ({copy})" if copy else text


def public_collections() -> list[Collection]:
    """The collections under RAGMON_TEST_DATA; none where it is not set."""
    root = os.environ.get("RAGMON_TEST_DATA")
    runs = sorted(Path(root).glob("*/runs/healthy.jsonl")) if root else []
    return [Collection(run.parent.parent) for run in runs]


def _json_lines(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def _table(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8", newline="") as lines:
        return list(csv.reader(lines, delimiter="\t"))[1:]
