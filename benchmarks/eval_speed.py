"""Times `ragmon eval` beside other scorers on TREC files, each as a whole process.

python -m benchmarks.eval_speed [--queries 100000] [--cases 20000] [--repeats 5]

Then the same run as JSON Lines: plain, reranked, and with passage texts. Exits 1 if a target is
missed or the scorers disagree.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from random import Random

import numpy as np

from benchmarks.measuring import Results
from benchmarks.traffic import write_json_lines

RESULTS_A_QUERY = 20
PASSAGES = 1_000_000
WORDS = 80
EVAL = [sys.executable, "-m", "monitor", "eval"]
# How many times as fast as each peer ragmon has to be.
TARGETS = {"pytrec-eval-terrier": 1.0, "ir-measures": 2.0}

PYTREC_EVAL = """
import sys, pytrec_eval
qrels = pytrec_eval.parse_qrel(open(sys.argv[1]))
run = pytrec_eval.parse_run(open(sys.argv[2]))
names = ["recall_5", "P_5", "success_5", "recip_rank", "ndcg_cut_10"]
scores = pytrec_eval.RelevanceEvaluator(qrels, set(names)).evaluate(run).values()
print([sum(query[name] for query in scores) / len(scores) for name in names])
"""
IR_MEASURES = """
import sys, ir_measures
from ir_measures import R, P, Success, RR, nDCG
measures = [R@5, P@5, Success@5, RR, nDCG@10]
qrels, run = ir_measures.read_trec_qrels(sys.argv[1]), ir_measures.read_trec_run(sys.argv[2])
means = ir_measures.calc_aggregate(measures, qrels, run)
print([means[measure] for measure in measures])
"""
METRICS = ["recall@5", "precision@5", "hit_rate@5", "mrr", "ndcg@10"]


def write_files(qrels: Path, run: Path, queries: int) -> None:
    """One to five graded passages a query, mostly near the top; four-digit scores, so some tie."""
    random = np.random.default_rng(0)
    nearer_the_top = 0.85 ** np.arange(30) / (0.85 ** np.arange(30)).sum()
    with qrels.open("w") as labels, run.open("w") as results:
        for query in range(queries):
            docs = random.choice(PASSAGES, 30, replace=False).tolist()
            scores = np.sort(random.random(RESULTS_A_QUERY))[::-1].tolist()
            for rank, (doc, score) in enumerate(zip(docs, scores, strict=False), 1):
                results.write(f"q{query} Q0 d{doc} {rank} {score:.4f} run\n")
            for place in set(random.choice(30, random.integers(1, 6), p=nearer_the_top).tolist()):
                labels.write(f"q{query} 0 d{docs[place]} {random.integers(1, 4)}\n")


def write_shapes(folder: Path, queries: int) -> dict[str, list[str]]:
    """One run, as ids and scores alone and with more. Gives each one's options."""
    random = Random(0)
    words = ["".join(random.choices("etaoinshrdlucmfwyp", k=6)) for _ in range(8000)]
    texts = {f"d{n}": " ".join(random.choices(words, k=WORDS)) for n in range(queries)}
    ids, cases, plain = list(texts), [], []
    for query in range(queries):
        docs = random.sample(ids, 15)
        relevant = dict.fromkeys(random.choices(docs, [0.7**n for n in range(15)], k=2))
        cases.append(
            {"id": f"q{query}", "question": f"Why {query}?", "relevant_doc_ids": [*relevant]}
        )
        scores = sorted((round(random.random(), 4) for _ in range(10)), reverse=True)
        plain.append({"query_id": f"q{query}", "doc_ids": docs[:10], "scores": scores})

    def written(name: str, records: Iterable[dict]) -> str:
        return str(write_json_lines(folder / f"{name}.jsonl", records))

    def shape(name: str, more: Callable[[list[str]], dict], golden: str = "golden") -> list[str]:
        run = written(name, (one | more(one["doc_ids"]) for one in plain))
        return ["--golden", str(folder / f"{golden}.jsonl"), "--run", run]

    def reranked(docs: list[str]) -> dict:
        return {"reranked_doc_ids": random.sample(docs[:7], 5)}

    def with_texts(docs: list[str]) -> dict:
        return {"texts": [texts[doc] for doc in docs]}

    written("golden", cases)
    written(
        "labelled",
        (one | {"relevant_texts": with_texts(one["relevant_doc_ids"])["texts"]} for one in cases),
    )
    corpus = written("corpus", ({"id": doc, "text": text} for doc, text in texts.items()))
    return {
        "plain": (options := shape("plain", lambda docs: {})),
        "reranked": shape("reranked", reranked),
        "with texts": shape("texts", with_texts),
        "with --passages": [*options, "--passages", corpus],
        "reranked, with texts in both files": shape(
            "both", lambda docs: with_texts(docs) | reranked(docs), "labelled"
        ),
    }


def timed(command: list[str], output: Path) -> tuple[float, float]:
    """Wall and CPU seconds."""
    with output.open("wb") as printed:
        started, before = time.perf_counter(), os.times()
        subprocess.run(command, stdout=printed, check=True)
        wall, after = time.perf_counter() - started, os.times()
    return wall, sum(after[2:4]) - sum(before[2:4])


def against_plain(folder: Path, queries: int, repeats: int, results: Results) -> None:
    shapes, output = write_shapes(folder, queries), folder / "printed"
    rounds = [
        {n: timed([*EVAL, *own], output)[1] for n, own in shapes.items()} for _ in range(repeats)
    ]
    cpu = {name: statistics.median(one[name] for one in rounds) for name in shapes}
    results.show(f"{queries:,} cases as JSON Lines, CPU", plain := cpu.pop("plain"), "s")
    for name, seconds in cpu.items():
        results.show(f"  {name}", seconds / plain, "x", at_most=2)


def against_peers(folder: Path, queries: int, repeats: int, results: Results) -> None:
    qrels, run = folder / "qrels.txt", folder / "run.txt"
    write_files(qrels, run, queries)
    ragmon = [*EVAL, "--golden", str(qrels), "--run", str(run)]
    commands = {
        "ragmon eval": ragmon,
        "ragmon eval --json": [*ragmon, "--json"],
        "pytrec-eval-terrier": [sys.executable, "-c", PYTREC_EVAL, str(qrels), str(run)],
        "ir-measures": [sys.executable, "-c", IR_MEASURES, str(qrels), str(run)],
    }
    # In turns, so that a busy moment falls on all of them alike.
    rounds = [{n: timed(c, folder / n) for n, c in commands.items()} for _ in range(repeats)]
    wall = {name: statistics.median(one[name][0] for one in rounds) for name in commands}
    for name in commands:
        results.show(name, wall[name], "s")
        results.show(f"{name}, CPU", statistics.median(one[name][1] for one in rounds), "s")
    ours = json.loads((folder / "ragmon eval --json").read_text())["metrics"]
    for peer, target in TARGETS.items():
        theirs = json.loads((folder / peer).read_text())
        np.testing.assert_allclose([ours[name] for name in METRICS], theirs, err_msg=peer)
        for name in ("ragmon eval", "ragmon eval --json"):
            results.show(f"{name} against {peer}", wall[peer] / wall[name], "x", at_least=target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queries", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cases", type=int, default=20_000)
    options, results = parser.parse_args(), Results()
    with tempfile.TemporaryDirectory() as folder:
        if options.queries:
            against_peers(Path(folder), options.queries, options.repeats, results)
        against_plain(Path(folder), options.cases, options.repeats, results)
    sys.exit(results.status)


if __name__ == "__main__":
    main()
