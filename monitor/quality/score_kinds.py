"""What a retriever's scores mean, told from how they look."""

from dataclasses import dataclass
from typing import Literal

LOW_SIMILARITY = 0.5

DeclaredKind = Literal["auto", "similarity", "distance", "bm25", "rrf", "scaled"]
Kind = Literal["similarity", "distance", "bm25", "rrf", "scaled", "unknown", "none"]

_MEANINGS: dict[Kind, tuple[str, str]] = {
    "similarity": ("similarity", f"similarities: higher is better, under {LOW_SIMILARITY} is low"),
    "distance": ("distance", "distances: lower is better"),
    "bm25": ("score", "unbounded scores such as BM25: higher is better"),
    "rrf": ("fused rank score", "fused ranks (RRF), which say little about relevance"),
    "scaled": ("scaled score", "scaled so that the top one is always 1"),
    "unknown": ("score", "of an unknown kind, since their order shows no direction"),
    "none": ("score", "not logged"),
}
# With the usual constant of 60, six fused lists that all agree still stay under this.
_HIGHEST_RRF = 0.1


@dataclass(frozen=True)
class ScoreEvidence:
    """Counts of requests, out of the `scored` ones."""

    scored: int = 0
    rising: int = 0
    falling: int = 0
    top_is_one: int = 0
    beyond_one: int = 0
    unit_fractions: int = 0
    """Those with a score of 1/3, 1/6 or 1/7, as rank fusion with a small constant gives."""
    highest_top: float | None = None


@dataclass(frozen=True)
class ScoreReading:
    kind: Kind
    declared: bool = False

    @property
    def is_similarity(self) -> bool:
        """Whether scores may be called similarities and held against `LOW_SIMILARITY`."""
        return self.kind == "similarity"

    @property
    def noun(self) -> str:
        """What to call one score, as in "top-1 distance"."""
        return _MEANINGS[self.kind][0]

    @property
    def description(self) -> str:
        source = "declared in the settings" if self.declared else "told from the logs"
        return f"Scores are {_MEANINGS[self.kind][1]} ({source})."


def read_scores(evidence: ScoreEvidence, declared: DeclaredKind = "auto") -> ScoreReading:
    if declared != "auto":
        return ScoreReading(declared, declared=True)
    return ScoreReading(_infer(evidence))


def _infer(seen: ScoreEvidence) -> Kind:
    if not seen.scored or seen.highest_top is None:
        return "none"
    if seen.rising > seen.falling:
        return "distance"
    if seen.top_is_one >= 0.95 * seen.scored:
        return "scaled"
    if seen.rising == seen.falling:
        return "unknown"
    if seen.beyond_one > 0.01 * seen.scored:
        return "bm25"
    if 0 < seen.highest_top < _HIGHEST_RRF or seen.unit_fractions > 0.5 * seen.scored:
        return "rrf"
    return "similarity"
