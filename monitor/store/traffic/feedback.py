"""Thumbs and answer scores that arrive apart from their request. The latest of each counts."""

from collections import defaultdict
from dataclasses import dataclass, field

import pyarrow as pa

from monitor.limits import MAX_SCORES
from monitor.store.database import Database, Row


@dataclass
class _Said:
    """About one request, so far."""

    thumb: str | None = None
    scores: dict[str, float] = field(default_factory=dict)

    def take(self, row: Row) -> bool:
        """Returns whether the row changes anything."""
        thumb, scores = row["feedback"] or self.thumb, dict(row["answer_scores"] or ())
        changed = thumb != self.thumb or not scores.items() <= self.scores.items()
        self.thumb, self.scores = thumb, dict([*(self.scores | scores).items()][-MAX_SCORES:])
        return changed


def add(db: Database, feedback: pa.Table) -> list[int]:
    """Stores each row that changes something, and returns the positions of the others."""
    if not len(feedback):
        return []
    earlier = db.rows(
        """
        SELECT request_id, pipeline, feedback, answer_scores, place
        FROM late_feedback SEMI JOIN incoming USING (request_id) ORDER BY seq
        """,
        incoming=feedback,
    )
    current: defaultdict[tuple[str, str | None], _Said] = defaultdict(_Said)
    for row in earlier:
        current[row["request_id"], row["pipeline"]].take(row)
    places = {row["place"] for row in earlier} - {None}
    last = db.value("SELECT coalesce(max(seq), 0) FROM late_feedback")
    fresh: list[dict[str, object]] = []
    repeats = []
    for row in feedback.to_pylist():
        position, said = row.pop("position"), current[row["request_id"], row["pipeline"]]
        if row["place"] in places:
            repeats.append(position)
            continue
        if not said.take(row):
            repeats.append(position)
            # A repeat in a file is kept for its place, or a second reading would take it as new.
            if row["place"] is None:
                continue
        places |= {row["place"]} - {None}
        scores = said.scores if row["answer_scores"] else None
        fresh.append(row | {"seq": last + len(fresh) + 1, "answer_scores": scores})
    db.insert("late_feedback", fresh)
    return repeats
