"""Chooses the parts of long passages that a claim is checked against."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from monitor.judge.local.markdown import prose

_WORD = re.compile(r"[\u3040-\u9fff]|\d+|[^\W\d_]+")
_STEM = 5
_MOST_JOINED = 3


def words(text: str) -> set[str]:
    return {word.removesuffix("s")[:_STEM] for word in _WORD.findall(text.lower())}


class Evidence:
    """A small model is misled by a long premise, so it gets the few sentences that share the most
    of the claim's rarer words."""

    def __init__(self, passages: Sequence[str]) -> None:
        found = [
            (n, each.text)
            for n, text in enumerate(passages)
            for each in prose(text, with_code=True)
        ]
        self._passage_of = [n for n, text in found if text]
        self.sentences = [text for _, text in found if text]
        self._words = list(map(words, self.sentences))
        self._holding: defaultdict[str, list[int]] = defaultdict(list)
        for index, own in enumerate(self._words):
            for word in own:
                self._holding[word].append(index)

    def windows(self, claim: str) -> list[str]:
        """The best sentence, the best with those that add to it, and the best two in a row."""
        if not self.sentences:
            return []
        wanted = words(claim)
        ranked = self._ranked(wanted) or [0]
        joined, missing = ranked[:1], wanted - self._words[ranked[0]]
        while len(joined) < _MOST_JOINED and (adding := self._ranked(missing)):
            joined.append(adding[0])
            missing -= self._words[adding[0]]
        chosen = [ranked[:1], sorted(joined), self._best_pair(wanted, ranked) or ranked[:1]]
        return list(dict.fromkeys(" ".join(self.sentences[i] for i in each) for each in chosen))

    def _ranked(self, wanted: set[str]) -> list[int]:
        shared: Counter[int] = Counter()
        for word in wanted & self._holding.keys():
            shared.update(dict.fromkeys(self._holding[word], self._weight([word])))
        return sorted(shared, key=lambda index: (-shared[index], len(self._words[index]), index))

    def _best_pair(self, wanted: set[str], among: list[int]) -> list[int] | None:
        """Among equals, with the sentence before the best, which says what "it" stands for."""
        pairs = (
            [first, first + 1]
            for index in among
            for first in (index - 1, index)
            if 0 <= first < len(self.sentences) - 1
            and self._passage_of[first] == self._passage_of[first + 1]
        )
        return max(
            pairs,
            key=lambda pair: self._weight(
                wanted & self._words[pair[0]] | wanted & self._words[pair[1]]
            ),
            default=None,
        )

    def _weight(self, shared: Iterable[str]) -> int:
        """Whole numbers, whose sum is the same in any order."""
        count = len(self.sentences)
        return sum(round(1000 * math.log(1 + count / len(self._holding[word]))) for word in shared)
