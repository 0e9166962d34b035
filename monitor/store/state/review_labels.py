"""Reviewers' labels, with every earlier version and who made it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Literal

from monitor.quality.labels import Label
from monitor.store.database import Database
from monitor.store.state.review_queue import seq_among
from monitor.weeks import Week

Source = Literal["page", "file"]

_ID_SETS = ("relevant", "not_relevant", "missing")
_IN_QUEUE = """
    seq IN (SELECT seq FROM review_requests WHERE pipeline = $1 AND ($2 IS NULL OR week = $2))
"""


@dataclass(frozen=True)
class StoredLabel:
    id: int
    """Rises with every change."""
    seq: int
    labelled_at: datetime
    source: Source
    label: Label


def current_labels(db: Database, pipeline: str, week: Week | None = None) -> dict[int, list[Label]]:
    """By seq: one label a reviewer, the most recently changed last."""
    return _bare(_current(db, _IN_QUEUE, [pipeline, week.monday if week else None]))


def labels_of(db: Database, seqs: Sequence[int]) -> dict[int, list[Label]]:
    return _bare(stored_labels(db, seqs))


def stored_labels(db: Database, seqs: Sequence[int]) -> dict[int, list[StoredLabel]]:
    return _current(db, seq_among(seqs), [])


def last_id(db: Database) -> int:
    return int(db.value("SELECT coalesce(max(id), 0) FROM review_labels"))


def add_labels(
    db: Database, labels: Sequence[tuple[int, Label]], source: Source, now: datetime
) -> None:
    with db.transaction():
        first_id = last_id(db) + 1
        rows = [
            vars(label)
            | {name: sorted(getattr(label, name)) for name in _ID_SETS}
            | {"text_hashes": dict(label.text_hashes), "source": source, "labelled_at": now}
            | {"id": label_id, "seq": seq}
            for label_id, (seq, label) in enumerate(labels, first_id)
        ]
        db.insert("review_labels", rows)


def undo_last(db: Database, reviewer: str, pipeline: str, week: Week) -> int | None:
    """Takes back the reviewer's last change if it was made on the page, and returns its seq."""
    with db.transaction():
        last = db.row(
            f"""
            SELECT id, seq, source FROM review_labels
            WHERE {_IN_QUEUE} AND reviewer = $3 AND NOT undone
                AND seq NOT IN (SELECT seq FROM review_requests WHERE erasure IS NOT NULL)
            ORDER BY id DESC LIMIT 1
            """,
            [pipeline, week.monday, reviewer],
        )
        if last is None or last["source"] != "page":
            return None
        db.execute("UPDATE review_labels SET undone = true WHERE id = ?", [last["id"]])
        return int(last["seq"])


def labels_version(db: Database) -> int:
    """Rises whenever any label changes."""
    return int(db.value("SELECT count(*) + count(*) FILTER (undone) FROM review_labels"))


def _bare(stored: dict[int, list[StoredLabel]]) -> dict[int, list[Label]]:
    return {seq: [each.label for each in own] for seq, own in stored.items()}


def _current(
    db: Database, where: str, params: Sequence[str | date | None]
) -> dict[int, list[StoredLabel]]:
    rows = db.rows(
        f"""
        SELECT * EXCLUDE (undone) FROM review_labels
        WHERE id IN (
            SELECT max(id) FROM review_labels WHERE {where} AND NOT undone GROUP BY seq, reviewer
        )
        ORDER BY id
        """,
        params,
    )
    labels: defaultdict[int, list[StoredLabel]] = defaultdict(list)
    for row in rows:
        made = {name: row.pop(name) for name in ("id", "seq", "labelled_at", "source")}
        row.update({name: frozenset(row[name]) for name in _ID_SETS})
        labels[made["seq"]].append(StoredLabel(**made, label=Label(**row)))
    return dict(labels)
