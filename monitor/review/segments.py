"""A week's reviewed requests by tag, model and query length. Each dimension accounts for all."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from monitor.quality.intervals import Estimate, estimate_mean
from monitor.quality.query_length import length_segment
from monitor.review.settled import RECALL, metric_values
from monitor.store.state.review_queue import SampledRequest
from monitor.store.state.reviewed import Reviewed

# Past this many values, as with a user id, those seen only once share a row.
MOST_VALUES = 20

Kind = Literal["value", "others", "unset"]


@dataclass(frozen=True)
class Segment:
    dimension: str
    value: str
    kind: Kind
    """Where it is not `value`, the value is only a caption."""
    recall: Estimate | None
    unanswerable: int

    @property
    def answerable(self) -> int:
        return self.recall.count if self.recall else 0


def segments(reviewed: Sequence[Reviewed]) -> list[Segment]:
    answerable = [each for each in reviewed if not each.unanswerable]
    seqs = (each.request.seq for each in answerable)
    recalls = dict(zip(seqs, metric_values(answerable, RECALL).tolist(), strict=True))
    values = {each.request.seq: _values(each.request) for each in reviewed}
    found = []
    for dimension in sorted(set().union(*values.values())):
        for value, kind, own in _rows({seq: of.get(dimension) for seq, of in values.items()}):
            known = [recalls[seq] for seq in own if seq in recalls]
            gaps = len(own) - len(known)
            found.append(Segment(dimension, value, kind, estimate_mean(known), gaps))
    return found


def _values(request: SampledRequest) -> dict[str, str]:
    values = {f"tag:{key}": value for key, value in request.tags.items()} | {
        "embedding_model": request.embedding_model,
        "llm_model": request.llm_model,
        "query_length": length_segment(request.query),
    }
    return {dimension: value for dimension, value in values.items() if value is not None}


def _rows(value_of: Mapping[int, str | None]) -> Iterator[tuple[str, Kind, list[int]]]:
    by_value = defaultdict[str, list[int]](list)
    for seq, value in value_of.items():
        if value is not None:
            by_value[value].append(seq)
    once = {value for value, own in by_value.items() if len(own) == 1}
    pooled = once if len(by_value) > MOST_VALUES and len(once) > 1 else set()
    for value in sorted(by_value.keys() - pooled):
        yield value, "value", by_value[value]
    if pooled:
        caption = f"({len(pooled)} values sampled once)"
        yield caption, "others", [by_value[value][0] for value in sorted(pooled)]
    if unset := [seq for seq, value in value_of.items() if value is None]:
        yield "(not set)", "unset", unset
