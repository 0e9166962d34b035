"""Thumbs that arrive apart from their request. The `requests` view shows the latest."""

import pyarrow as pa

from monitor.store.database import Database


def add(db: Database, feedback: pa.Table) -> list[int]:
    """Stores each thumb that changes something, and returns the positions of the others."""
    if not len(feedback):
        return []
    earlier = db.rows(
        """
        SELECT request_id, pipeline, feedback, place
        FROM late_feedback SEMI JOIN incoming USING (request_id) ORDER BY seq
        """,
        incoming=feedback,
    )
    current = {(row["request_id"], row["pipeline"]): row["feedback"] for row in earlier}
    places = {row["place"] for row in earlier} - {None}
    last = db.value("SELECT coalesce(max(seq), 0) FROM late_feedback")
    fresh: list[dict[str, object]] = []
    repeats = []
    for row in feedback.to_pylist():
        position, request = row.pop("position"), (row["request_id"], row["pipeline"])
        if row["place"] in places:
            repeats.append(position)
            continue
        if current.get(request) == row["feedback"]:
            repeats.append(position)
            # A repeat in a file is kept for its place, or a second reading would take it as new.
            if row["place"] is None:
                continue
        current[request] = row["feedback"]
        places |= {row["place"]} - {None}
        fresh.append(row | {"seq": last + len(fresh) + 1})
    db.insert("late_feedback", fresh)
    return repeats
