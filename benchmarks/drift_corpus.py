"""A simulated collection of any size: passages and questions are vectors, retrieved by cosine.

Passages lie in subjects of a hundred, and a question is searched within its subject, which keeps
a corpus of 100,000 quick to build. Its runs have the same faults as the public collections.
"""

from pathlib import Path

import numpy as np

from benchmarks.collection import Collection, Ranking

_SUBJECT, _DIMENSIONS, _KEPT = 100, 48, 20


class SimulatedCollection(Collection):
    run_names = ("healthy", "lost10", "lost20", "few_dims", "near_dups")

    def __init__(self, passages: int, questions: int, seed: int = 0) -> None:
        super().__init__(Path(f"simulated_{passages}"))
        self.random = np.random.default_rng(seed)
        subjects = passages // _SUBJECT
        centres = self.random.normal(size=(subjects, 1, _DIMENSIONS))
        self._passages = 0.7 * centres + self.random.normal(size=(subjects, _SUBJECT, _DIMENSIONS))
        # Interest in subjects is long-tailed too.
        interest = 1 / np.arange(1, subjects + 1) ** 0.7
        self._subject = self.random.choice(subjects, questions, p=interest / interest.sum())
        answers = self._passages[self._subject, self.random.integers(_SUBJECT, size=questions)]
        vagueness = self.random.uniform(0.7, 2.2, (questions, 1))
        self._questions = answers + vagueness * self.random.normal(size=answers.shape)
        self._luck = self.random.random((subjects, _SUBJECT))
        letters = self.random.choice(list("abcdefghijklmnopqrstuvwxyz"), (5_000, 6))
        words = np.array(["".join(word) for word in letters])
        self.queries = {
            str(number): " ".join(words[self.random.integers(len(words), size=4 + number % 9)])
            for number in range(questions)
        }
        self.topics = {str(n): str(subject % 12) for n, subject in enumerate(self._subject)}

    def run(self, name: str) -> dict[str, Ranking]:
        if name not in self._runs:
            self._runs[name] = {}
            for subject in np.unique(self._subject):
                self._runs[name] |= self._search(name, subject)
        return self._runs[name]

    def passage(self, doc_id: str) -> str:
        return f"The text of {doc_id}."

    def _search(self, run: str, subject: int) -> dict[str, Ranking]:
        vectors, luck = self._passages[subject], self._luck[subject]
        ids = np.array([f"p{subject}x{place}" for place in range(_SUBJECT)])
        if run.startswith("lost"):
            kept = luck >= int(run.removeprefix("lost")) / 100
            vectors, ids = vectors[kept], ids[kept]
        if run == "near_dups":
            copies = vectors[luck < 0.3].repeat(4, axis=0)
            jitter = np.random.default_rng(subject).normal(0, 0.03, copies.shape)
            vectors = np.vstack([vectors, copies + jitter])
            ids = np.append(ids, [f"c{subject}x{place}" for place in range(len(copies))])
        asked = np.flatnonzero(self._subject == subject)
        used = _DIMENSIONS // 2 if run == "few_dims" else _DIMENSIONS
        scores = _unit(self._questions[asked, :used]) @ _unit(vectors[:, :used]).T
        order = np.argsort(-scores, axis=1)[:, :_KEPT]
        best = np.take_along_axis(scores, order, axis=1).round(4)
        rankings = map(Ranking, ids[order].tolist(), best.tolist())
        return dict(zip(map(str, asked), rankings, strict=True))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
