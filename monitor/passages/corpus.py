"""Finds labelled passages in a whole corpus, without comparing each with each."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from monitor.passages.ids import hash_in, logged_id
from monitor.passages.matching import hash_of, matches
from monitor.passages.passage import Passage
from monitor.passages.texts import letters

# Every shingle of a label is indexed, and every fourth of a passage looked up. That finds any
# shared stretch of 19 letters.
_WIDTH, _STEP = 16, 4


def find_in_corpus(labels: Sequence[Passage], corpus: Sequence[Passage]) -> list[list[Passage]]:
    """For each label, what `matches` would find in the corpus."""
    by_key: defaultdict[object, list[Passage]] = defaultdict(list)
    for passage in corpus:
        for key in _keys(passage):
            by_key[key].append(passage)
    found = [_among(label, (p for key in _keys(label) for p in by_key[key])) for label in labels]
    lost = [index for index, label in enumerate(labels) if label.text and not found[index]]
    candidates = _sharing_text([letters(labels[index].text or "") for index in lost], corpus)
    for index, some in zip(lost, candidates, strict=True):
        found[index] = _among(labels[index], some)
    return found


def _among(label: Passage, candidates: Iterable[Passage]) -> list[Passage]:
    distinct = {id(passage): passage for passage in candidates}.values()
    return [match.passage for match in matches(label, list(enumerate(distinct, 1)))]


def _keys(passage: Passage) -> Iterator[object]:
    keys = logged_id(passage.id), hash_of(passage), hash_in(passage.id)
    return filter(None, (*keys, passage.text and hash(letters(passage.text))))


def _sharing_text(wanted: Sequence[bytes], corpus: Sequence[Passage]) -> list[list[Passage]]:
    holders: defaultdict[bytes, list[int]] = defaultdict(list)
    for index, text in enumerate(wanted):
        for shingle in set(_shingles(text, 1)):
            holders[shingle].append(index)
    short = [index for index, text in enumerate(wanted) if len(text) < _WIDTH + _STEP]
    found: list[list[Passage]] = [[] for _ in wanted]
    for passage in corpus if wanted else ():
        text = letters(passage.text or "")
        shared = holders.keys() & _shingles(text, _STEP)
        sharing = {index for shingle in shared for index in holders[shingle]}
        if len(text) < _WIDTH + _STEP:
            sharing.update(index for index, whole in enumerate(wanted) if text in whole)
        for index in sharing.union(index for index in short if wanted[index] in text):
            found[index].append(passage)
    return found


def _shingles(text: bytes, step: int) -> list[bytes]:
    return [text[start : start + _WIDTH] for start in range(0, len(text) - _WIDTH + 1, step)]
