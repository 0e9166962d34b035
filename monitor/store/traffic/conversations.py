"""What a request was asked after, and in which words. It is read from the log each time, so that
no copy outlives an erasure or retention."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.store.database import Database
from monitor.store.traffic import extra_fields

LOOK_BACK = timedelta(hours=2)
MOST_EARLIER = 3
_LONGEST = 32_000
_TYPED = f"left({extra_fields.value('original_query')}, {_LONGEST})"


@dataclass(frozen=True)
class Turn:
    pipeline: str
    timestamp: datetime
    original_query: str | None
    """None where it is the query itself."""
    session_id: str | None
    typed: str


def turns(db: Database, seqs: Sequence[int]) -> dict[int, Turn]:
    """By seq, those of the requests that are still stored and have a session or were rewritten."""
    rows = db.rows(
        f"""
        SELECT seq, pipeline, timestamp, {extra_fields.column("session_id")},
            if(trim({_TYPED}) IN ('', trim(query)), NULL, {_TYPED}) AS original_query,
            coalesce({_TYPED}, left(query, {_LONGEST})) AS typed
        FROM request_log WHERE seq IN ({", ".join(f"{seq:d}" for seq in seqs) or "NULL"})
        """
    )
    return {
        row.pop("seq"): Turn(**row) for row in rows if row["session_id"] or row["original_query"]
    }


def earlier_questions(db: Database, turn: Turn) -> list[str]:
    """Oldest first, as the user typed them. An agent's other searches for this one are left out."""
    if not turn.session_id:
        return []
    latest = db.column(
        f"""
        SELECT coalesce({_TYPED}, left(query, {_LONGEST})) AS typed FROM request_log
        WHERE pipeline = $pipeline AND timestamp >= $start AND timestamp < $end
            AND {extra_fields.equals("session_id", "$session")}
        GROUP BY typed HAVING typed NOT IN ('', $typed)
        ORDER BY max(timestamp) DESC LIMIT {MOST_EARLIER}
        """,
        {
            "pipeline": turn.pipeline,
            "start": turn.timestamp - LOOK_BACK,
            "end": turn.timestamp,
            "session": turn.session_id,
            "typed": turn.typed,
        },
    )
    return latest[::-1]
