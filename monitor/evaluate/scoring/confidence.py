"""How often something is confidently retrieved for a question that has no answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monitor.evaluate.golden.cases import GoldenSet
from monitor.evaluate.runs.replies import Retrieval
from monitor.evaluate.runs.run import Run
from monitor.quality.ranking import Floats, Mask
from monitor.quality.score_kinds import LOW_SIMILARITY, ScoreEvidence, read_scores

MOST_CALIBRATION_CASES = 2000


@dataclass(frozen=True)
class Confidence:
    values: Floats
    """For each case: 1 if confident, 0 if not, NaN if it has an answer or the query failed."""
    rule: str


def false_confidence(
    golden: GoldenSet, run: Run, hit: Mask, threshold: float | None
) -> Confidence | None:
    """None where no case should abstain."""
    cases = [index for index, case in enumerate(golden.described) if case.should_abstain]
    if not cases:
        return None
    hits = [run[index] for index in np.flatnonzero(hit)[:MOST_CALIBRATION_CASES]]
    score_lists = [_scores(one) for one in (*hits, *(run[index] for index in cases))]
    scored = [scores for scores in score_lists if scores]
    reading = read_scores(_evidence(scored))
    sign, side = (-1, "or less") if reading.kind == "distance" else (1, "or more")
    why = ""
    if threshold is None and reading.is_similarity:
        threshold = LOW_SIMILARITY
    elif threshold is None and (tops := [sign * s[0] for s in score_lists[: len(hits)] if s]):
        threshold = sign * float(np.quantile(tops, 0.1, method="lower"))
        why = ", as for nine in ten of the questions that were answered"
    values = np.full(len(golden), np.nan)
    for index, scores in zip(cases, score_lists[len(hits) :], strict=True):
        if index not in run.errors:
            strong = threshold is None or not scores or sign * scores[0] >= sign * threshold
            values[index] = bool(run[index].final_ids) and strong
    if threshold is None or not scored:
        return Confidence(values, "any result at all, as there are no scores to judge by")
    return Confidence(values, f"a top score of {threshold:.4g} {side}{why}")


def _scores(retrieval: Retrieval) -> list[float]:
    return [passage.score for passage in retrieval.passages if passage.score is not None]


def _evidence(score_lists: Sequence[Sequence[float]]) -> ScoreEvidence:
    return ScoreEvidence(
        scored=len(score_lists),
        rising=sum(scores[-1] > scores[0] for scores in score_lists),
        falling=sum(scores[-1] < scores[0] for scores in score_lists),
        top_is_one=sum(scores[0] == 1 for scores in score_lists),
        beyond_one=sum(abs(scores[0]) > 1.001 for scores in score_lists),
        highest_top=max((scores[0] for scores in score_lists), default=None),
    )
