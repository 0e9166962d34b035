"""Pairs each request with a healthy one that asked the same thing.

Comparing a request with its precedent, and not with the average request, is what keeps a change in
what people ask from looking like a fault. A precedent has the same text or, since people reword
their questions, a text like it or mostly the same results.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from monitor.drift import wording
from monitor.drift.sample import DEPTH, TOP, Array, Sample

_SLOTS = 1 << 19
_PASSAGE_SLOTS = 1 << 20
_PAIRS = np.array(list(combinations(range(TOP), 2))).T
_ORDER_WEIGHTS = np.array([0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F, 0x165667B1], np.uint32)
_ALIKE = 10  # of a sketch's sixteen bins
_SURVEYED = 500


@dataclass(frozen=True)
class Habits:
    """How this pipeline's questions recur in healthy traffic."""

    # The share of requests that have a precedent.
    familiarity: float = 0.0
    # Texts that are alike get the same results. Not so where questions are made from templates.
    alike_means_same: bool = False
    # Besides, the same results come from texts that are alike. Not so with free paraphrase.
    same_means_alike: bool = False
    # How many results may differ from the precedent's before the list counts as another.
    churn: int = DEPTH

    def revised(self, surveyed: "Habits") -> "Habits":
        """A wave of new questions says little about habits, so it only wears the old ones down."""
        if surveyed.familiarity >= 0.8 * self.familiarity:
            return surveyed
        return replace(self, familiarity=0.85 * self.familiarity)


@dataclass(frozen=True)
class Match:
    """For each request, its best precedent. Where it is not `familiar`, that means nothing."""

    before: Sample
    familiar: Array
    vague: Array  # its text, such as "tell me more" or a placeholder, does not decide the results
    same_text: Array
    same_question: Array  # by the text alone
    same_model: Array
    kept: Array  # for each of the precedent's results: it was retrieved again
    shared: Array  # how many were
    closed_up: Array  # they come first, as when others were taken out from among them
    overlap: Array  # as a share of the shorter list
    known: Array  # for each of the request's results: it is no newer than the precedent
    intruders: Array  # how many known results the precedent did not have

    @property
    def comparable(self) -> Array:
        comparable: Array = self.familiar & self.same_model
        return comparable


def match(requests: Sample, memory: Sample, habits: Habits) -> Match:
    by_text, same_text, vague = _by_text(requests, memory)
    rows = np.where(same_text, by_text, _most_alike(requests, memory, habits))
    before = memory[rows]
    kept = _contained(before.docs, requests.docs)
    shared = kept.sum(axis=1)
    overlap = _overlap(shared, requests, before)
    alike = wording.agreement(requests.wording, before.wording) >= _ALIKE
    same_question = same_text | (alike & ~vague & habits.alike_means_same)
    # The oldest part of the memory stands for all that came before it.
    by_then = np.maximum(rows, len(memory) // 3)[:, None]
    known = (_first_seen(requests.docs, memory) <= by_then) & (requests.docs != 0)
    return Match(
        before=before,
        familiar=same_question | (overlap >= _enough_overlap(before, habits, vague)),
        vague=vague,
        same_text=same_text,
        same_question=same_question,
        same_model=before.model == requests.model,
        kept=kept,
        closed_up=(
            _contained(requests.docs, before.docs) | (np.arange(DEPTH) >= shared[:, None])
        ).all(axis=1),
        shared=shared,
        overlap=overlap,
        known=known,
        intruders=np.maximum(known.sum(axis=1) - shared, 0),
    )


def survey(healthy: Sample, memory: Sample) -> Habits:
    """Learns the habits from requests that are not in the memory yet."""
    requests = healthy[-_SURVEYED:]
    candidates = _candidates(wording.bands(requests.wording), wording.bands(memory.wording))
    agreed = wording.agreement(memory.wording.take(candidates), requests.wording)
    # The least alike that still passes shows soonest whether passing is enough.
    doubtful = np.where(agreed >= _ALIKE, agreed, 99).argmin(axis=0)
    other = memory[candidates[doubtful, np.arange(len(requests))]]
    alike = (agreed >= _ALIKE).any(axis=0) & (other.model == requests.model) & (requests.found > 0)
    agrees = _overlap(_contained(other.docs, requests.docs).sum(axis=1), requests, other) >= 0.3
    trusted = bool(alike.sum() >= 20 and agrees[alike].mean() >= 0.9)

    found = match(requests, memory, Habits(alike_means_same=trusted))
    close = found.overlap >= 0.8
    telling = bool(trusted and close.any() and found.same_question[close].mean() >= 0.7)
    sure = found.same_question if telling else found.familiar
    intruders = found.intruders[sure & found.same_model]
    churn = int(np.quantile(intruders, 0.9)) if len(intruders) >= 20 else DEPTH
    return Habits(float(sure.mean()), trusted, telling, churn)


def fingerprints(docs: Array) -> Array:
    """A bit for each result, so that the bits two lists share estimate their overlap."""
    columns = np.ascontiguousarray(docs.T)
    bits = (columns != 0).astype(np.uint64) << (columns >> 26).astype(np.uint64)
    prints: Array = np.bitwise_or.reduce(bits, axis=0)
    return prints


def _contained(docs: Array, others: Array) -> Array:
    """For each entry of `docs`, whether the same row of `others` holds it."""
    columns = np.ascontiguousarray(docs.T)
    found = np.zeros(columns.shape, bool)
    for other in np.ascontiguousarray(others.T):
        found |= columns == other
    present: Array = (found & (columns != 0)).T
    return present


def _enough_overlap(before: Sample, habits: Habits, vague: Array) -> Array:
    """How much of a list must be the precedent's for the results alone to identify it."""
    length = np.clip(before.found, 1, DEPTH)
    may_differ = np.maximum(length // 5, 1) + habits.churn
    by_results = np.maximum(1 - may_differ / length, 0.6) - 0.01
    return np.where(habits.same_means_alike & ~vague, 0.89, by_results)


def _overlap(shared: Array, requests: Sample, others: Sample) -> Array:
    overlap: Array = shared / np.clip(np.minimum(others.found, requests.found), 1, DEPTH)
    return overlap


def _first_seen(docs: Array, memory: Sample) -> Array:
    """The first row of the memory that holds each passage; its length where none does."""
    from_end = np.zeros(_PASSAGE_SLOTS, np.int16)
    rows = np.arange(1, len(memory) + 1, dtype=np.int16).repeat(DEPTH)
    from_end[memory.docs.ravel()[::-1] & (_PASSAGE_SLOTS - 1)] = rows
    first: Array = len(memory) - from_end.take(docs & (_PASSAGE_SLOTS - 1))
    return first


def _by_text(requests: Sample, memory: Sample) -> tuple[Array, Array, Array]:
    """The latest row with each request's text, whether there is one, and whether it is vague."""
    remembered, asked = memory.query + memory.model, requests.query + requests.model
    found = _candidates(np.append(asked, remembered)[None], remembered[None])[0]
    rows, latest = found[: len(asked)], found[len(asked) :]
    prints = fingerprints(memory.docs)
    differs = np.bitwise_count(prints & prints[latest]) < 0.4 * np.bitwise_count(prints)
    differs &= remembered == remembered[latest]
    varied = np.bincount(latest, differs, len(memory)) > 0.3 * np.bincount(
        latest, None, len(memory)
    )
    repeated = remembered[rows] == asked
    vague = (requests.query == 0) | (repeated & varied[rows])
    return rows, repeated & ~vague, vague


def _most_alike(requests: Sample, memory: Sample, habits: Habits) -> Array:
    """Of the remembered requests that share a key with each request, the one most like it."""
    candidates = _candidates(_keys(requests.docs), _keys(memory.docs))
    if habits.alike_means_same:
        by_wording = _candidates(wording.bands(requests.wording), wording.bands(memory.wording))
        candidates = np.vstack([candidates, by_wording])
    prints = fingerprints(memory.docs).take(candidates)
    likeness = np.bitwise_count(prints & fingerprints(requests.docs))
    if habits.alike_means_same:
        agreed = wording.agreement(memory.wording.take(candidates), requests.wording)
        likeness += (agreed >= _ALIKE) * agreed
    best: Array = candidates[likeness.argmax(axis=0), np.arange(len(requests))]
    return best


def _candidates(wanted: Array, remembered: Array) -> Array:
    """For each wanted key, the latest row of the memory that has it. Any row, where none has."""
    table = np.zeros(_SLOTS, np.int16)
    rows = np.arange(remembered.shape[1], dtype=np.int16)
    for keys in remembered[::-1]:
        table[keys & (_SLOTS - 1)] = rows
    found: Array = table.take(wanted & (_SLOTS - 1)).astype(np.intp)
    return found


def _keys(docs: Array) -> Array:
    """The top of the list in order, each pair from it, and its first result: a row for each."""
    top = np.ascontiguousarray(docs[:, :TOP].T)
    in_order = (top * _ORDER_WEIGHTS[:, None]).sum(axis=0, dtype=np.uint32)
    return np.vstack([in_order, top[_PAIRS[0]] + top[_PAIRS[1]], top[0]])
