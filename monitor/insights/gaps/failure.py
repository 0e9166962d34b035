"""Estimates how many of each group's requests fail.

An empty result, a refusal and a reviewer's label settle their request. For the others, scores and
word match give a prior for the group's rate of failure, which votes then update: thumbs, labels and
the cross-encoder's relevance. What is not known leaves the estimate as it was.
"""

from dataclasses import dataclass
from math import nan

import numpy as np
import pyarrow.compute as pc
from scipy.special import expit, logit, logsumexp

from monitor.drift.detect.word_match import word_match
from monitor.insights.gaps.evidence import (
    MATCHED_PASSAGES,
    MATCHED_REQUESTS,
    SIGNS,
    WeekEvidence,
)
from monitor.insights.gaps.grouping import Numbers
from monitor.insights.gaps.results import Signal

_LOGITS = np.linspace(-7, 7, 113)
_RATES = expit(_LOGITS)
# A group with usual scores fails about one time in ten, and each deviation below adds to the logit.
_USUAL_LOGIT, _PER_DEVIATION, _DOUBT = -2.3, 2, 1.5
# Quantiles of the rate's posterior. Among a hundred groups, some look bad by chance.
_CAUTION, _PROOF = 0.4, 0.05
_LEAST_RELEVANCE = 0.5
_WEIGHTS: dict[Signal, float] = {"scores": 0.6, "word_match": 0.4}


@dataclass(frozen=True)
class Votes:
    cast: Numbers
    against: Numbers
    usual: Numbers
    """What the share against may be where nothing fails. The week's groups decide among them."""
    odds_ratio: float
    """How much a failure raises the odds of a vote against."""


@dataclass(frozen=True)
class Failures:
    """By group."""

    requests: Numbers
    failing: Numbers
    proven: Numbers
    """How many fail almost surely."""
    weakness: dict[Signal, Numbers]


class FailureModel:
    def __init__(self, evidence: WeekEvidence, lengths: Numbers) -> None:
        requests = evidence.requests

        def where(name: str, value: object = True) -> Numbers:
            return np.asarray(pc.equal(requests[name], value).fill_null(False))

        self.weight: Numbers = requests["weight"].to_numpy()
        self.empty, self.refused = where("empty"), where("refused")
        missed, hit = where("missed"), where("missed", False)
        self._failed = self.empty | self.refused | missed
        self._open = ~(self._failed | hit)
        relevance = requests["relevance"].to_numpy()
        self.votes: dict[Signal, Votes] = {
            "labels": Votes(missed | hit, missed, np.array([0.03]), 1000),
            "thumbs": _thumbs(where("feedback", "up"), where("feedback", "down"), self.weight),
            "relevance": Votes(
                ~np.isnan(relevance), relevance < _LEAST_RELEVANCE, np.geomspace(0.05, 0.9, 12), 12
            ),
        }
        self.scores: Numbers = requests["top_score"].to_numpy()
        self.word_match = _word_matches(evidence)
        self.weakness: dict[Signal, Numbers] = {
            "scores": _weak_scores(evidence, self.weight, lengths),
            "word_match": _deviations(self.word_match, self.weight, 0.18),
        }

    @property
    def signals(self) -> list[Signal]:
        known: dict[Signal, Numbers] = {"empty": self.empty, "refusals": self.refused}
        known |= {name: votes.cast for name, votes in self.votes.items()}
        known |= {name: ~np.isnan(values) for name, values in self.weakness.items()}
        return [name for name, values in known.items() if values.any()]

    def suspicion(self) -> Numbers:
        """Roughly, the chance that each request failed, from its own evidence alone."""
        logits = 1.5 * (_combined(self.weakness) - 1)
        for votes in self.votes.values():
            logits += 3 * votes.against - votes.cast
        return np.where(self._failed, 1, expit(logits))

    def by_group(self, groups: Numbers) -> Failures:
        weakness = {}
        for name, values in self.weakness.items():
            known = ~np.isnan(values) & ~(self.empty | self.refused)
            mean, count = self._mean(groups, known, np.nan_to_num(values))
            # A few requests say little about their subject.
            weakness[name] = np.where(count > 0, mean * count / (count + 3), nan)
        prior = _prior(_combined(weakness))
        votes = sum(self._likelihood(groups, one, prior) for one in self.votes.values())
        failed, still_open = (
            np.bincount(groups, self.weight * one) for one in (self._failed, self._open)
        )
        # At half their weight, the worst scores and word match fall short of proof.
        failing, proven = (
            failed + still_open * _quantile(one + votes, level)
            for one, level in ((prior, _CAUTION), (_prior(_combined(weakness) / 2), _PROOF))
        )
        return Failures(np.bincount(groups, self.weight), failing, proven, weakness)

    def _likelihood(self, groups: Numbers, votes: Votes, prior: Numbers) -> Numbers:
        """Its logarithm, by group and rate of failure."""
        cast = votes.cast & ~(self.empty | self.refused)
        share, count = (one[:, None] for one in self._mean(groups, cast, votes.against))
        usual = votes.usual[:, None, None]
        chance = usual + _RATES * (expit(logit(usual) + np.log(votes.odds_ratio)) - usual)
        each = count * (share * np.log(chance) + (1 - share) * np.log1p(-chance))
        fits = logsumexp(each + prior, axis=2).sum(axis=1)
        return np.asarray(each[len(fits) - 1 - fits[::-1].argmax()])

    def _mean(self, groups: Numbers, among: Numbers, values: Numbers) -> tuple[Numbers, Numbers]:
        """Each group's weighted mean, and how many unweighted requests would tell as much."""
        weight = self.weight * among
        total, squares = np.bincount(groups, weight), np.bincount(groups, weight**2)
        mean = np.bincount(groups, weight * values) / np.maximum(total, 1)
        return mean, total**2 / np.maximum(squares, 1)


def _thumbs(up: Numbers, down: Numbers, weight: Numbers) -> Votes:
    if weight @ down > 9 * (weight @ up):
        # Where only complaints are logged, a request without one stands for a thumbs-up.
        return Votes(np.ones_like(down), down, np.geomspace(1e-4, 0.1, 24), 10)
    return Votes(up | down, down, np.geomspace(0.03, 0.5, 16), 20)


def _prior(weakness: Numbers) -> Numbers:
    centre = _USUAL_LOGIT + _PER_DEVIATION * weakness[:, None]
    return np.asarray(-0.5 * ((_LOGITS - centre) / _DOUBT) ** 2)


def _quantile(log_posterior: Numbers, level: float) -> Numbers:
    below = np.cumsum(np.exp(log_posterior - log_posterior.max(axis=1, keepdims=True)), axis=1)
    return np.array([np.interp(level * row[-1], row, _RATES) for row in below])


def _combined(weakness: dict[Signal, Numbers]) -> Numbers:
    total = sum(_WEIGHTS[name] * np.nan_to_num(values) for name, values in weakness.items())
    known = sum(_WEIGHTS[name] * ~np.isnan(values) for name, values in weakness.items())
    # Word match alone is weaker evidence than scores alone.
    return np.asarray(total / np.sqrt(np.maximum(known, 1e-9)))


def _word_matches(evidence: WeekEvidence) -> Numbers:
    texts = {key: text.lower() for key, text in evidence.texts.items()}
    matches = np.full(len(evidence.requests), nan)
    first = evidence.requests.select(["query", "ids", "text_hashes"])[:MATCHED_REQUESTS]
    for place, row in enumerate(first.to_pylist()):
        results = list(zip(row["ids"] or (), row["text_hashes"] or (), strict=True))
        keys = [key or evidence.current_hashes.get(doc) for doc, key in results[:MATCHED_PASSAGES]]
        # A passage without a text might be the one that matches.
        if all(key in texts for key in keys):
            matches[place] = word_match(row["query"].lower(), [texts[key] for key in keys if key])
    return matches


def _weak_scores(evidence: WeekEvidence, weight: Numbers, lengths: Numbers) -> Numbers:
    """Each model's scores are held against its own, of this week and those before."""
    earlier = [(row, stored / len(rows)) for stored, rows in evidence.earlier for row in rows]
    own = evidence.requests
    models = np.array(own["model"].to_pylist() + [row["model"] for row, _ in earlier], object)
    scores = np.array(
        own["top_score"].to_pylist() + [row["top_score"] for row, _ in earlier], float
    )
    weights = np.append(weight, [one for _, one in earlier])
    weakness = np.full(len(scores), nan)
    for model, kind in evidence.context.score_kinds.items():
        rows = (models == model) & np.isfinite(scores)
        values = SIGNS[kind] * scores[rows]
        if kind == "bm25":
            # These grow with the length of the question.
            values = values / np.sqrt(lengths[rows] + 1)
        least = 0.04 * np.abs(np.median(values)) if len(values) else 0
        weakness[rows] = _deviations(values, weights[rows], max(least, 0.03))
    return weakness[: len(own)]


def _deviations(values: Numbers, weight: Numbers, least_spread: float) -> Numbers:
    """How far each is below the usual. The better half sets the scale, as the rest may be gaps."""
    known = ~np.isnan(values)
    if not known.any():
        return values
    middle, high = np.quantile(
        values[known], [0.5, 0.9], weights=weight[known], method="inverted_cdf"
    )
    return np.asarray(np.clip((middle - values) / max((high - middle) / 1.28, least_spread), -2, 3))
