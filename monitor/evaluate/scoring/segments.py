"""Metrics for each value of each tag, and by the length of the question."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from monitor.evaluate.golden.cases import GoldenSet
from monitor.quality.intervals import Estimate, estimate_mean
from monitor.quality.query_length import length_segment
from monitor.quality.ranking import Floats

MOST_SEGMENTS_A_TAG = 200


@dataclass(frozen=True)
class SegmentScores:
    tag: str
    value: str
    cases: int
    metrics: Mapping[str, Estimate]


def estimate_known(values: Floats) -> Estimate | None:
    return estimate_mean(values[~np.isnan(values)])


def segment(golden: GoldenSet, values: Mapping[str, Floats]) -> list[SegmentScores]:
    segments = []
    for tag, groups in sorted(_members(golden).items()):
        largest = sorted(groups, key=lambda value: -len(groups[value]))[:MOST_SEGMENTS_A_TAG]
        # A tag with a new value for nearly every case, such as a date, is not a segment.
        if len(groups) > 20 and len(groups) > sum(map(len, groups.values())) / 2:
            continue
        for value in sorted(largest):
            estimates = {name: estimate_known(v[groups[value]]) for name, v in values.items()}
            known = {name: estimate for name, estimate in estimates.items() if estimate}
            segments.append(SegmentScores(tag, value, len(groups[value]), known))
    return segments


def _members(golden: GoldenSet) -> Mapping[str, Mapping[str, list[int]]]:
    members: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    # People type Easy and easy. The first spelling stands for both.
    spelling: dict[tuple[str, str], str] = {}
    for index, case in enumerate(golden.described):
        length = {"query_length": length_segment(case.question)} if case.question else {}
        for tag, value in {**length, **case.tags}.items():
            members[tag][spelling.setdefault((tag, value.casefold()), value)].append(index)
    if len(members["query_length"]) < 2:
        del members["query_length"]
    return members
