"""A comparison in words, the same in the terminal and on the page."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log10

from monitor.comparison.pairs import Pair
from monitor.comparison.results import Difference, Figure, LabelNeed, Outcome
from monitor.comparison.scope import Scope
from monitor.store.database import Row
from monitor.text import shorten

VERDICTS = {
    "better": "Better",
    "worse": "Worse",
    "higher": "Higher",
    "lower": "Lower",
    "unclear": "Cannot tell",
    "unknown": "Too little data",
}
ABOUT_INTERVALS = (
    "The intervals allow for repeated users and questions, and for the number of differences: "
    "in 95 of 100 comparisons, all of them hold."
)
_UNKNOWN = "\N{EN DASH}"


@dataclass(frozen=True)
class Names:
    baseline_row: Row
    candidate_row: Row

    @property
    def baseline(self) -> str:
        return name(self.baseline_row["value"])

    @property
    def candidate(self) -> str:
        return name(self.candidate_row["value"])


def name(value: str) -> str:
    return shorten(value, 40)


def figure(side: Figure, row: Difference) -> str:
    if side.value is None:
        return _UNKNOWN
    return _written(side.value, row) + {"share": "%", "ms": " ms", "score": ""}[row.unit]


def change(row: Difference) -> str:
    if row.difference is None:
        return _UNKNOWN
    unit = {"share": " points", "ms": " ms", "score": ""}[row.unit]
    return _written(row.difference, row, "+") + unit


def interval(row: Difference) -> str:
    if row.low is None or row.high is None:
        return ""
    return f"{_written(row.low, row, '+')} to {_written(row.high, row, '+')}"


def basis(side: Figure, row: Difference) -> str:
    """What a figure was read from."""
    nouns = {"labels": "label", "traffic": "thumb" if row.measure == "thumbs_down" else "request"}
    noun = nouns.get(row.source, "answer") + ("" if side.count == 1 else "s")
    return f"{side.count:,} {noun}" if side.count else f"no {noun}"


def outcome(differences: Sequence[Difference]) -> Outcome:
    """Speed alone makes no variant the better one, but it can be the price of one."""
    verdicts = {each.verdict for each in differences}
    of_quality = {each.verdict for each in differences if each.unit != "ms"}
    if of_quality & {"better", "worse"}:
        one_way: Outcome = "better" if "better" in verdicts else "worse"
        return "mixed" if verdicts >= {"better", "worse"} else one_way
    return "unclear" if verdicts <= {"unclear", "unknown"} else "differs"


def summary(names: Names, differences: Sequence[Difference]) -> str:
    if all(each.verdict == "unknown" for each in differences):
        return f"There is too little data to compare {names.baseline} and {names.candidate}."
    parts = [
        f"{verdict} in {_joined(subjects)}"
        for verdict in ("better", "worse", "higher", "lower")
        if (subjects := [_subject(each) for each in differences if each.verdict == verdict])
    ]
    if not parts:
        return f"No difference between {names.baseline} and {names.candidate} is beyond chance."
    still_open = " Recall is not settled." * (differences[0].verdict in ("unclear", "unknown"))
    return f"Against {names.baseline}, {names.candidate} is {'; '.join(parts)}.{still_open}"


def about_labels(recall: Difference, need: LabelNeed, unfinished: int, held_up: int) -> str:
    if recall.low is not None and recall.high is not None:
        state = (
            "The labels cannot tell which has the better recall: the difference may be anything "
            f"from {interval(recall)} points."
        )
    elif recall.baseline.count or recall.candidate.count:
        state = "There are too few labels to tell which has the better recall."
    else:
        state = "There are no labels yet to tell which has the better recall."
    points = f"{100 * need.difference:g} point{'' if need.difference == 0.01 else 's'}"
    lines = [state, f"About {need.more:,} more would show a difference of {points}."]
    if need.queued:
        lines.append(f"The review queue holds {need.queued:,} for it.")
    if held_up:
        lines.append(
            f"Of those, {held_up:,} have labels, which count once the requests before them do."
        )
    if unfinished:
        lines.append(f"Finishing the weekly reviews would add {unfinished:,}.")
    if need.more > need.queued + need.available + unfinished:
        lines.append("There are not that many requests yet, so it also takes more traffic.")
    return " ".join(lines)


def pair_notes(names: Names, pair: Pair, differences: Sequence[Difference]) -> list[str]:
    notes = []
    totals = [row["requests"] for row in (names.baseline_row, names.candidate_row)]
    if not pair.side_by_side:
        notes.append(
            "They ran at different times, so whatever else changed is part of each difference, "
            "and neither is called better. Run them side by side to tell."
        )
    elif pair.requests != totals:
        left_out = [
            f"{total - kept:,} of the {total:,} requests of {own}"
            for own, total, kept in zip(
                (names.baseline, names.candidate), totals, pair.requests, strict=True
            )
            if kept < total
        ]
        notes.append(
            f"Only the time in which both ran is compared. That leaves out {_joined(left_out)}."
        )
    if pair.split_moved:
        notes.append(
            "Their split of the traffic changed, so requests are weighted to compare like times."
        )
    if any(
        each.verdict == "unknown" and min(each.baseline.count, each.candidate.count) > 200
        for each in differences
    ):
        notes.append("Where an interval is missing, too few users or questions made the requests.")
    return notes


def scope_notes(scope: Scope, *, named: bool, sampled: bool) -> list[str]:
    notes = []
    values, tagged = (max(row[key] for row in scope.values) for key in ("values", "tagged"))
    if values > len(scope.values):
        notes.append(f"These are {len(scope.values)} of the tag's {values:,} values.")
    if not named and tagged < scope.requests:
        left_out = scope.requests - tagged
        requests = f"{left_out:,} request{'' if left_out == 1 else 's'}"
        notes.append(f"Left out: {requests} without the tag, or no longer stored.")
    if sampled:
        notes.append("The traffic is large, so some figures come from a random sample of it.")
    return [*notes, ABOUT_INTERVALS]


def _subject(difference: Difference) -> str:
    title = difference.title.partition(", ")[0].lower()
    return name(difference.title) if difference.source == "logged" else title


def _joined(subjects: Sequence[str]) -> str:
    *first, last = dict.fromkeys(subjects)
    return f"{', '.join(first)} and {last}" if first else last


def _written(value: float, row: Difference, sign: str = "") -> str:
    """With the places that give the width of the row's interval two digits."""
    scale = 100 if row.unit == "share" else 1
    width = row.high - row.low if row.low is not None and row.high is not None else 0
    size = scale * (width or max(abs(side.value or 0) for side in (row.baseline, row.candidate)))
    if (size and not 1e-6 < size < 1e12) or abs(value) >= 1e12:
        return f"{scale * value:{sign}.3g}"
    places = max(0, 1 - floor(log10(size))) if size else 0
    return f"{scale * value:{sign}z,.{places}f}"
