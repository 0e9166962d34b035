"""Whether two passages are the same one, and where a labelled passage stands in a result list."""

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, repeat
from operator import itemgetter
from typing import Literal, NamedTuple

from monitor.passages import texts
from monitor.passages.ids import FROM_TEXT, hash_in, hash_text, logged_id
from monitor.passages.passage import Passage

How = Literal["id", "text", "overlap"]
Ranked = Sequence[tuple[int, Passage]]
"""Passages with their ranks, from 1, best first."""


class Match(NamedTuple):
    rank: int
    passage: Passage
    how: How


def same_passage(label: Passage, result: Passage) -> How | None:
    """The same text is the same passage. So is the same id, unless the texts are unrelated."""
    same_id = bool(label.id) and label.id == result.id
    if _same_text(label, result):
        return "id" if same_id and hash_in(label.id) is None else "text"
    return "id" if same_id and _texts_allow(label, result) else None


def carries_over(label: Passage, result: Passage) -> How | None:
    """Whether a label passes to a passage that took the labelled one's place."""
    if label.id and logged_id(label.id) == logged_id(result.id) and _texts_allow(label, result):
        return "id"
    if not (label.text and result.text):
        return None
    old, new = texts.letters(label.text), texts.letters(result.text)
    if not (label.source and result.source):
        return "overlap" if texts.is_recut(old, new) else None
    # Documents share boilerplate, so in another one only the whole text counts.
    if file_name(label.source) != file_name(result.source):
        return "overlap" if texts.holds(new, old) else None
    return "overlap" if texts.is_recut(old, new) or texts.is_near_copy(old, new) else None


def may_match(label: bytes, results: Sequence[bytes], with_sources: bool) -> bool:
    """From `letters`: False where none of these results, all under other ids, can match."""
    return (
        label in results
        or any(map(texts.is_recut, repeat(label), results))
        or (with_sources and any(map(texts.is_near_copy, repeat(label), results)))
    )


def matches(label: Passage, results: Ranked) -> Iterator[Match]:
    """The passage itself wherever it stands or, if the list lacks it, those that carry it on."""
    for test in (same_passage, carries_over):
        found = False
        for rank, result in results:
            if how := test(label, result):
                found = True
                yield Match(rank, result, how)
        if found:
            return


def first_match(label: Passage, results: Ranked) -> Match | None:
    """Where a label earns its credit, which it does once."""
    return next(matches(label, results), None)


def is_in_doubt(label: Passage, results: Ranked) -> bool:
    """For a label without a match: whether one of these results could still be its passage."""
    label_has_id, label_has_text = _has_own_id(label), hash_of(label) is not None
    return any(
        not ((label_has_id and _has_own_id(result)) or (label_has_text and hash_of(result)))
        # A hash cannot tell a light edit from another text.
        or (result.id == label.id and not (label.text and result.text))
        for _, result in results
    )


def final_list(retrieved: Sequence[Passage], reranked: Sequence[str | None] | None) -> Ranked:
    """A reranked id that several retrieved passages share stands for each of them."""
    if not reranked:
        return list(enumerate(retrieved, 1))
    named: dict[str | None, dict[str, Passage]] = {}
    for passage in retrieved:
        for name in {passage.id, logged_id(passage.id)} - {""}:
            named.setdefault(name, {}).setdefault(passage.id, passage)
    return [
        (rank, passage)
        for rank, doc in enumerate(reranked, 1)
        for passage in (named[doc].values() if doc in named else [Passage(doc or "")])
    ]


def slots(final: Ranked, relevant: Collection[str]) -> list[str]:
    """One id for each rank. Where that could be any of several passages, a relevant one's."""
    ids: list[str] = []
    for _, slot in groupby(final, itemgetter(0)):
        docs = [passage.id for _, passage in slot]
        ids.append(next((doc for doc in docs if doc in relevant and doc not in ids), docs[0]))
    return ids


def hash_of(passage: Passage) -> int | None:
    if passage.text_hash is not None:
        return passage.text_hash
    return hash_text(passage.text) if passage.text else hash_in(passage.id)


def _has_own_id(passage: Passage) -> bool:
    return bool(passage.id) and not (passage.id.startswith(FROM_TEXT) and hash_in(passage.id))


def _same_text(label: Passage, result: Passage) -> bool:
    if label.text and result.text:
        if texts.letters(label.text) == texts.letters(result.text):
            return True
        if FROM_TEXT not in label.id and FROM_TEXT not in result.id:
            return False
    # A derived id has the hash of the text as it was before any redaction.
    hashes = {hash_of(label), hash_in(label.id)} - {None}
    return bool(hashes) and (hash_of(result) in hashes or hash_in(result.id) in hashes)


def _texts_allow(label: Passage, result: Passage) -> bool:
    """Whether what is known of two texts that are not equal lets their id speak for them."""
    if not (label.text and result.text):
        return hash_of(label) is None or hash_of(result) is None
    old, new = texts.letters(label.text), texts.letters(result.text)
    return texts.is_light_edit(old, new) or texts.is_recut(old, new)


def file_name(source: str) -> str:
    """An indexing job may read its documents from another folder or signed URL each time."""
    return source.partition("?")[0].replace("\\", "/").rstrip("/").rpartition("/")[2].casefold()
