"""How well passages match the words of their question: a sign of quality that needs no scores."""

import re
from collections.abc import Sequence
from math import nan

# Chinese, Japanese and Thai have no spaces, so each pair of characters stands for a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# A word's first five letters stand for its stem. Words of one or two letters say little.
_TERMS = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W{_UNSPACED}]{{3,5}})[^\W{_UNSPACED}]*")


def word_match(question: str, passages: Sequence[str]) -> float:
    """The share of the question's terms in the best passage and in the average one, averaged.

    Both are in lower case. A longer term weighs more, since it is usually the rarer one.
    """
    weights = {pair or stem: len(stem or "pair") - 2.5 for pair, stem in _TERMS.findall(question)}
    if not (weights and passages):
        return nan
    terms = weights.items()
    found = [sum([weight for term, weight in terms if term in text]) for text in passages]
    return (max(found) + sum(found) / len(found)) / 2 / sum(weights.values())
