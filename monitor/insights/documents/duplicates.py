"""Texts that the index holds more than once.

An id that was renewed, or a folder that was renamed, takes the old one's place. So copies count
only where they are known to have been in the index at the same time.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from typing import NamedTuple

import pyarrow as pa

from monitor.insights.documents.model import LISTED, Duplicate, Duplicates
from monitor.insights.documents.names import openings
from monitor.passages.ids import hash_in
from monitor.passages.matching import file_name
from monitor.passages.texts import is_near_copy, letters
from monitor.store.database import Database
from monitor.store.traffic import documents
from monitor.store.traffic.documents import EXAMPLES
from monitor.store.traffic.passages import texts_by_hash

_MOST_PAIRS = 10_000
_COMPARED_LENGTH = 2_000
_MOST_IMPORTED = 100_000
_NAMED = 5


class _Result(NamedTuple):
    seq: int
    doc_id: str
    text_hash: int
    source: str | None


@dataclass
class _Copies:
    """Of one text."""

    documents: dict[str, None] = field(default_factory=dict)
    """In order, the last seen last."""
    hashes: set[int] = field(default_factory=set)
    requests: set[int] = field(default_factory=set)

    def add(self, name: str, text_hash: int) -> None:
        self.documents.pop(name, None)
        self.documents[name] = None
        self.hashes.add(text_hash)


def find_duplicates(db: Database, pipeline: str, sample: pa.Table) -> Duplicates:
    """Those that crowd the most requests first."""
    with_texts = sample.filter(sample["text_hash"].is_valid())
    results = list(map(_Result, *(with_texts[name].to_pylist() for name in _Result._fields)))
    original = _near_copies(db, results)
    texts: defaultdict[int, _Copies] = defaultdict(_Copies)
    apart = *_imported_together(db, pipeline), *_under_several_sources(db, with_texts)
    for name, text_hash in apart:
        texts[original.get(text_hash, text_hash)].add(name, text_hash)
    for text, result in _retrieved_together(results, original):
        texts[text].add(result.source or result.doc_id, result.text_hash)
        texts[text].requests.add(result.seq)
    # A copied document is one finding, however many passages it has.
    findings: defaultdict[frozenset[str], list[_Copies]] = defaultdict(list)
    for copies in texts.values():
        findings[frozenset(copies.documents)].append(copies)
    ranked = sorted(findings.values(), key=lambda own: (-len(_crowded(own)), -len(own)))[:LISTED]
    shown = [min(max(own, key=lambda copies: len(copies.requests)).hashes) for own in ranked]
    starts = openings(db, shown)
    listed = [_duplicate(own, starts.get(text)) for own, text in zip(ranked, shown, strict=True)]
    return Duplicates(len({result.seq for result in results}), len(findings), listed)


def _near_copies(db: Database, results: Sequence[_Result]) -> dict[int, int]:
    """For each text that has any, one that stands for them all. Copies rank next to each other."""
    neighbours = Counter(
        (min(one.text_hash, other.text_hash), max(one.text_hash, other.text_hash))
        for one, other in pairwise(results)
        if one.seq == other.seq and one.text_hash != other.text_hash
    )
    pairs = [pair for pair, _ in neighbours.most_common(_MOST_PAIRS)]
    starts = texts_by_hash(db, {text for pair in pairs for text in pair}, _COMPARED_LENGTH)
    folded = {text_hash: letters(start) for text_hash, start in starts.items()}
    groups: dict[int, set[int]] = {}
    for one, other in pairs:
        if one in folded and other in folded and is_near_copy(folded[one], folded[other]):
            small, large = sorted((groups.setdefault(n, {n}) for n in (one, other)), key=len)
            large |= small
            groups |= dict.fromkeys(small, large)
    firsts: dict[int, int] = {}
    return {text: firsts.setdefault(id(group), text) for text, group in groups.items()}


def _retrieved_together(
    results: Sequence[_Result], original: dict[int, int]
) -> Iterator[tuple[int, _Result]]:
    for _, own in groupby(results, attrgetter("seq")):
        places: defaultdict[int, list[_Result]] = defaultdict(list)
        for result in own:
            places[original.get(result.text_hash, result.text_hash)].append(result)
        for text, copies in places.items():
            if len(copies) > 1 and not _is_one_passage(copies):
                yield from ((text, copy) for copy in copies)


def _is_one_passage(copies: Sequence[_Result]) -> bool:
    """As when two retrievers' lists are joined. An id made from the text cannot tell."""
    names = {(copy.doc_id, copy.source) for copy in copies}
    return len(names) == 1 and hash_in(copies[0].doc_id) is None


def _under_several_sources(db: Database, sample: pa.Table) -> Iterator[tuple[str, int]]:
    """Where one of them was retrieved both before and after another."""
    for text_hash, own in groupby(documents.shared_texts(db, sample), itemgetter("text_hash")):
        earlier, *others = own
        for later in others:
            names = earlier["source"], later["source"]
            if later["first"] < earlier["last"] and len(set(map(file_name, names))) > 1:
                yield from ((name, text_hash) for name in names)
            earlier = max(earlier, later, key=itemgetter("last"))


def _imported_together(db: Database, pipeline: str) -> Iterator[tuple[str, int]]:
    """In one file, or from sources with different names."""
    rows = documents.imported_copies(db, pipeline, _MOST_IMPORTED)
    for text_hash, own in groupby(rows, itemgetter("text_hash")):
        copies = list(own)
        imports = Counter(copy["seen_at"] for copy in copies)
        files = {file_name(copy["source"]) for copy in copies if copy["source"]}
        for copy in copies:
            if len(files) > 1 or imports[copy["seen_at"]] > 1:
                yield copy["source"] or copy["doc_id"], text_hash


def _crowded(texts: Iterable[_Copies]) -> set[int]:
    return {seq for copies in texts for seq in copies.requests}


def _duplicate(texts: Sequence[_Copies], opening: str | None) -> Duplicate:
    names, requests = list(texts[0].documents), _crowded(texts)
    return Duplicate(
        documents=sorted(names[-_NAMED:]),
        copies=len(names),
        passages=len(texts),
        text=opening,
        exact=all(len(copies.hashes) == 1 for copies in texts),
        requests=len(requests),
        examples=sorted(requests, reverse=True)[:EXAMPLES],
    )
