"""Says why a group ranks where it does."""

import numpy as np

from monitor.insights.gaps.failure import FailureModel, Failures
from monitor.insights.gaps.grouping import Numbers
from monitor.insights.gaps.results import GapReason, Signal

_WEAK = 0.4
_VOTES: dict[Signal, str] = {
    "labels": "Reviewers found no relevant passage for {} of {}",
    "thumbs": "Thumbs down for {} of {}",
    "relevance": "The local model found no relevant passage for {} of {}",
}


def reasons(
    model: FailureModel, failures: Failures, group: int, members: Numbers, models: Numbers
) -> list[GapReason]:
    """`members` is true for the group's requests, and `models` has each one's embedding model."""

    def count(among: Numbers) -> int:
        return round(float(model.weight @ among))

    def elsewhere(share_of: Numbers, among: Numbers) -> str:
        others = count(among & ~members)
        return f", against {count(share_of & ~members) / others:.0%} elsewhere." if others else "."

    def is_commoner(share_of: Numbers, among: Numbers) -> bool:
        own, others = among & members, among & ~members
        return count(share_of & own) * count(others) >= count(share_of & others) * count(own)

    def means(values: Numbers, among: Numbers, form: str) -> str:
        parts = (among & ~np.isnan(values) & side for side in (members, ~members))
        found = [np.average(values[one], weights=model.weight[one]) for one in parts if one.any()]
        return ", against ".join(format(one, form) for one in found) + " elsewhere" * (
            len(found) > 1
        )

    # What is commoner elsewhere is given only where there is nothing else to say.
    everyone, found, usual = np.ones_like(members), list[GapReason](), list[GapReason]()
    settled: list[tuple[Signal, Numbers, str]] = [
        ("empty", model.empty, "Nothing was retrieved for"),
        ("refusals", model.refused & ~model.empty, "The answer was a refusal for"),
    ]
    for signal, failed, words in settled:
        if own := count(failed & members):
            text = f"{words} {own:,} of {count(members):,}{elsewhere(failed, everyone)}"
            (found if is_commoner(failed, everyone) else usual).append(GapReason(signal, text))
    for signal, votes in model.votes.items():
        if own := count(votes.against & members):
            text = _VOTES[signal].format(f"{own:,}", f"{count(votes.cast & members):,}")
            rated = " rated" * (signal == "thumbs" and not votes.cast.all())
            reason = GapReason(signal, text + rated + elsewhere(votes.against, votes.cast))
            (found if is_commoner(votes.against, votes.cast) else usual).append(reason)
    if failures.weakness["scores"][group] >= _WEAK:
        names, counts = np.unique(
            models[members & ~np.isnan(model.weakness["scores"])], return_counts=True
        )
        scores = means(model.scores, models == names[counts.argmax()], ".3g")
        found.append(GapReason("scores", f"The top score averages {scores}."))
    if failures.weakness["word_match"][group] >= _WEAK:
        match = means(model.word_match, everyone, ".0%")
        found.append(GapReason("word_match", f"Word match with the passages averages {match}."))
    return found or usual
