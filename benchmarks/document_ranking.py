"""Whether `documents` finds planted faults and little else, and how long it takes.

python -m benchmarks.document_ranking [--runs 10] [--requests 1000000]

Simulated users ask SQuAD's questions once each, and the index renews its ids every day. They thumb
down 60% of misses and 10% of hits. A simulated reviewer labels 50 requests a week for four weeks,
and names half of the passages that were missed.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from datetime import UTC, timedelta
from functools import cache
from pathlib import Path

import numpy as np
from scipy.sparse import eye
from sklearn.cluster import AgglomerativeClustering

from benchmarks.documents import Documents
from benchmarks.logs import Shape, write_logs
from benchmarks.measuring import Results, ragmon
from monitor.config.settings import Settings
from monitor.insights.documents.operations import weekly_documents
from monitor.quality.labels import Label
from monitor.review.documents import import_documents
from monitor.review.sampling import draw_sample
from monitor.store.state.review_labels import add_labels
from monitor.store.state.review_queue import sampled_requests
from monitor.workspace import Workspace, open_workspace
from tests.support.review import NOW, WEEK
from tests.support.workspace import store

ARTICLES = 48
SAMPLE = 50
RATED = Shape(rated=0.1)
FAULTS = ("thumbed_down", "irrelevant", "missed", "duplicated", "never_retrieved")


class SimulatedWeek:
    """With faults: an article is out of date, one matches a fifth of all questions, the most asked
    about is lost from the index, and one is indexed again with a light edit."""

    def __init__(self, data: Documents, seed: int, faults: bool) -> None:
        self.data, self.random = data, np.random.default_rng(seed)
        self.article = articles(data)
        lost = np.bincount(self.article[data.answers]).argmax()
        others = self.random.permutation(np.delete(np.arange(ARTICLES), lost))[:3]
        self.outdated, self.catch_all, self.copied, self.lost = (
            (*others, lost) if faults else [-1] * 4
        )
        self.answers: dict[str, int] = {}

    @property
    def planted(self) -> dict[str, str]:
        articles = self.outdated, self.catch_all, self.lost, self.copied, self.lost
        return dict(zip(FAULTS, map(source, articles), strict=True))

    def fill(self, ws: Workspace, requests: int, rated: float) -> None:
        corpus = (
            json.dumps({"id": f"p{n}", "text": text, "source": source(self.article[n])})
            for n, text in enumerate(self.data.sentences)
        )
        import_documents(ws, "\n".join(corpus).encode(), "corpus.jsonl", NOW)
        asked = self.random.permutation(len(self.data.questions))
        weeks = np.split(asked[: requests + 3 * SAMPLE], [SAMPLE, 2 * SAMPLE, 3 * SAMPLE])
        for back, questions in enumerate(weeks, -3):
            week = WEEK.shift(back)
            scores = self.data.question_vectors[questions] @ self.data.sentence_vectors.T
            scores[:, self.article == self.lost] = -1
            best = np.argpartition(-scores, range(5), axis=1)[:, :5]
            step = timedelta(weeks=1) / len(questions)
            records = [
                self._record(question, top.tolist(), week.start(UTC) + n * step, rated)
                for n, (question, top) in enumerate(zip(questions, best, strict=True))
            ]
            store(ws, records, NOW)
            draw_sample(ws, "default", week, NOW)
        labels = [(r.seq, self._label(r)) for r in sampled_requests(ws.db, "default")]
        add_labels(ws.db, labels, "file", NOW)

    def _record(self, question: int, top: list[int], at, rated: float) -> dict:
        if self.catch_all >= 0 and self.random.random() < 0.2:
            top.insert(1, self.random.choice(np.flatnonzero(self.article == self.catch_all)))
        results = []
        for n in dict.fromkeys(top):
            text, name = self.data.sentences[n], source(self.article[n])
            results.append((f"p{n}.{at:%j}", text, name))
            if self.article[n] == self.copied:
                results.append((f"p{n}.copy", f"{text} [1]", name.replace("wiki", "old-wiki")))
        ids, texts, sources = zip(*results[:5], strict=True)
        answer = self.answers[f"q{question}"] = self.data.answers[question]
        down = 0.1 if any(doc.startswith(f"p{answer}.") for doc in ids) else 0.6
        down = 0.9 if self.article[answer] == self.outdated else down
        thumb = "down" if self.random.random() < down else "up"
        return {
            "request_id": f"q{question}",
            "timestamp": at,
            "query": self.data.questions[question],
            "retrieved_doc_ids": ids,
            "retrieved_texts": texts,
            "retrieved_sources": sources,
            "feedback": thumb if self.random.random() < rated else None,
        }

    def _label(self, request) -> Label:
        answer = f"p{self.answers[request.request_id]}"
        found = {doc for doc in request.retrieved_doc_ids if doc.startswith(f"{answer}.")}
        named = {answer} if not found and self.random.random() < 0.5 else set()
        return Label("simulated", found, missing=named, none_relevant=not found)


@cache
def articles(data: Documents) -> np.ndarray:
    """The files name no articles, but keep their order: these are runs of like sentences."""
    chain = eye(len(data.sentences), k=1)
    return AgglomerativeClustering(ARTICLES, connectivity=chain).fit_predict(data.sentence_vectors)


def source(article: int) -> str:
    return f"wiki/article-{article:02}.md"


def listed(data: Documents, seed: int, faults: bool, requests: int, rated: float):
    """The names in each ranking, and the one that should lead it."""
    week = SimulatedWeek(data, seed, faults)
    with tempfile.TemporaryDirectory() as folder, open_workspace(Settings(data_dir=folder)) as ws:
        week.fill(ws, requests, rated)
        found = weekly_documents(ws, "default", WEEK)
    for fault, planted in week.planted.items():
        own = getattr(found, fault).documents
        yield fault, [getattr(one, "documents", None) or [one.name] for one in own], planted


def accuracy(data: Documents, runs: int, results: Results) -> None:
    for requests, rated in ((3_500, 0.1), (10_000, 0.3)):
        print(f"{requests:,} requests a week, {rated:.0%} of them rated", flush=True)
        healthy, leads = Counter(), Counter()
        for seed in range(runs):
            for fault, names, _ in listed(data, seed, False, requests, rated):
                healthy[fault] += len(names)
            for fault, names, planted in listed(data, seed, True, requests, rated):
                leads[fault] += bool(names) and planted in names[0]
        for fault in FAULTS:
            results.show(f"  {fault}: listed in a healthy week", healthy[fault] / runs, "documents")
            results.show(f"  {fault}: the planted one leads", leads[fault], f"of {runs}")


def speed(requests: int, results: Results) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, step = Path(name), timedelta(weeks=1) / requests
        logs = write_logs(folder / "logs.jsonl", range(requests), WEEK.start(UTC), step, RATED)
        ingest = ragmon(folder / "data", "ingest", logs).seconds
        for command, at_most in (("documents", 10), ("report", 2)):
            seconds = ragmon(folder / "data", command, "--week", WEEK).seconds
            results.show(f"ragmon {command}, {requests:,} requests", seconds, "s", at_most=at_most)
            results.show("  of the time to ingest them", seconds / ingest, "x")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--requests", type=int, default=1_000_000)
    options, results = parser.parse_args(), Results()
    if options.runs:
        data = Documents(Path(os.environ["RAGMON_TEST_DATA"]) / "squad_sentences")
        accuracy(data, options.runs, results)
    if options.requests:
        speed(options.requests, results)
    return results.status


if __name__ == "__main__":
    sys.exit(main())
