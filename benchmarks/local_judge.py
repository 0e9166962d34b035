"""The local models' accuracy and cost on public data. Exits 1 if a target is missed.

It needs the models extra and RAGMON_TEST_DATA.
"""

import json
import os
import random
import sys
import tomllib
from pathlib import Path

import numpy as np
import psutil
from sklearn.metrics import roc_auc_score

from monitor.config.judge import JudgeSettings
from monitor.judge.labelled import Labelled, audit_labelled, read_labelled
from monitor.judge.local.relevance import passage_relevance, reranker
from monitor.quality.grades import Answer
from monitor.quality.intervals import in_words

SETTINGS = JudgeSettings(local_model="cross-encoder/nli-deberta-v3-xsmall")
TARGET = 0.85
REQUESTS = 300


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def long_answers(data):
    """Each is checked against all five paragraphs of its XQuAD article."""
    corpus = rows(data / "xquad_en" / "corpus.jsonl")
    written = tomllib.loads(Path(__file__).with_name("long_answers.toml").read_text())
    for article, case in written.items():
        passages = tuple(each["text"] for each in corpus if each["_id"].startswith(f"{article}-"))
        yield Labelled(article, Answer("", case["answer"], passages), True)
        for old, new in case["faults"]:
            yield Labelled(article, Answer("", case["answer"].replace(old, new), passages), False)


def model_seconds():
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


def faithfulness(name, labelled):
    before = model_seconds()
    audit = audit_labelled(SETTINGS, labelled).audit
    cost = (model_seconds() - before) / len(labelled)
    print(f"{name}: {audit.compared} of {len(labelled)} graded, {cost * 1000:.0f} CPU ms each")
    print(f"  balanced accuracy {audit.balanced_accuracy.value:.3f}")
    print(f"  {in_words(audit.balanced_accuracy)}; {audit.confusion}", flush=True)
    return audit.balanced_accuracy.value >= TARGET


def relevance(folder):
    """Whether it tells the requests with the right passage among their five from the others."""
    corpus, queries = rows(folder / "corpus.jsonl"), rows(folder / "queries.jsonl")
    right = {
        tuple(line.split("\t")[:2]) for line in (folder / "qrels.tsv").read_text().splitlines()
    }
    vectors = dict(np.load(folder / "vectors.npz"))
    passages = vectors["corpus"] / np.linalg.norm(vectors["corpus"], axis=1, keepdims=True)
    hits, scores, model, before = [], [], reranker(SETTINGS), model_seconds()
    for n in random.Random(0).sample(range(len(queries)), REQUESTS):
        found = [corpus[i] for i in np.argsort(-passages @ vectors["queries"][n])[:5]]
        score = passage_relevance(SETTINGS, model, queries[n]["text"], [p["text"] for p in found])
        if score is not None:
            scores.append(score)
            hits.append(any((queries[n]["_id"], p["_id"]) in right for p in found))
    hits, low = np.array(hits), np.array(scores) < 0.5
    print(
        f"{folder.name}: AUC {roc_auc_score(hits, scores):.2f} over {len(hits)} requests. "
        f"Under 0.5: {low[hits].mean():.0%} of hits, {low[~hits].mean():.0%} of misses. "
        f"{(model_seconds() - before) / REQUESTS * 1000:.0f} CPU ms each"
    )


def main():
    data = Path(os.environ["RAGMON_TEST_DATA"])
    own = list(long_answers(data))
    # Loading the models is not counted.
    audit_labelled(SETTINGS, own[:1])
    reranker(SETTINGS).scores([])
    met = [
        faithfulness(path.name, read_labelled(path.read_bytes(), path.name)[0])
        for path in sorted((data / "faithfulness").glob("*.jsonl"))
    ]
    faithfulness("long answers", own)
    relevance(data / "squad_sentences")
    print(f"The models' process holds {psutil.Process().children()[0].memory_info().rss >> 20} MiB")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
