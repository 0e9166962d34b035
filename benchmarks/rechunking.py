"""How close `eval`'s recall@5 stays to the truth once the labelled chunks have been cut anew.

python -m benchmarks.rechunking [--questions 3000]

A golden set labels the chunk that holds each answer. The documents are then cut again, every chunk
gets a new random id, and the same set is scored. The truth is the share of questions whose answer
sentence is in the new top five.
"""

import argparse
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np

from benchmarks.documents import Chunk, Documents
from monitor.evaluate import Case, evaluate

TOLERANCE = 0.05
SETUPS = [(600, 0, True), (600, 0, False), (1000, 0.2, False), (1200, 0.5, False)]
FACTORS = (0.5, 0.75, 1.5, 2)


@dataclass(frozen=True)
class Figures:
    truth: float
    recall: float


def golden_set(documents: Documents, chunks: list[Chunk], questions: list[int]) -> list[Case]:
    holder = {sentence: chunk for chunk in reversed(chunks) for sentence in chunk.sentences}
    return [
        Case(
            str(n),
            documents.questions[n],
            [str(uuid4())],
            relevant_texts=[chunk.text],
            relevant_sources=[chunk.source],
        )
        for n in questions
        if (chunk := holder.get(documents.answers[n]))
    ]


def measure(documents: Documents, golden: list[Case], chunks: list[Chunk]) -> Figures:
    asked = [int(case.id) for case in golden]
    scores = documents.question_vectors[asked] @ np.stack([chunk.vector for chunk in chunks]).T
    tops = np.argsort(-scores, axis=1)[:, :20].tolist()
    results = [{"id": str(uuid4()), "text": one.text, "source": one.source} for one in chunks]
    run = {str(n): [results[place] for place in top] for n, top in zip(asked, tops, strict=True)}
    hits = [
        any(documents.answers[n] in chunks[place].sentences for place in top[:5])
        for n, top in zip(asked, tops, strict=True)
    ]
    return Figures(float(np.mean(hits)), evaluate(golden, run)["recall@5"])


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--questions", type=int, default=3000)
    documents = Documents(Path(os.environ["RAGMON_TEST_DATA"]) / "squad_sentences")
    shuffled = np.random.default_rng(0).permutation(len(documents.questions))
    questions = shuffled[: parser.parse_args().questions].tolist()
    print("Labelled chunks", *(f"x{factor:g}: eval / truth" for factor in FACTORS), sep=" | ")
    worst = 0.0
    for size, overlap, by_sentence in SETUPS:
        golden = golden_set(documents, documents.chunks(size, overlap, by_sentence), questions)
        row = [
            measure(documents, golden, documents.chunks(int(size * factor), overlap, by_sentence))
            for factor in FACTORS
        ]
        worst = max(worst, *(abs(one.recall - one.truth) for one in row))
        name = f"{size}, {'by sentence' if by_sentence else f'{overlap:.0%} overlap'}"
        print(name, *(f"{one.recall:.3f} / {one.truth:.3f}" for one in row), sep=" | ", flush=True)
    print(f"The largest error is {worst:.3f}; the target is {TOLERANCE}.")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
