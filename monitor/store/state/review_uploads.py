"""The sheets that were imported, and the labels that each stored."""

from dataclasses import dataclass
from datetime import datetime

from monitor.store.database import Database
from monitor.weeks import Week


@dataclass(frozen=True)
class Upload:
    id: int
    name: str
    uploaded_by: str
    uploaded_at: datetime
    reviewers: list[str]
    labels: int
    queues: list[tuple[str, Week]]
    undone: bool


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    reviewers: list[str]


def add_upload(
    db: Database, name: str, by: str, now: datetime, sheet: Fingerprint, label_ids: range
) -> int:
    with db.transaction():
        upload_id = int(db.value("SELECT coalesce(max(id), 0) + 1 FROM review_uploads"))
        row = {"id": upload_id, "name": name, "uploaded_by": by, "uploaded_at": now} | vars(sheet)
        labels = {"first_label": label_ids[0], "last_label": label_ids[-1]}
        db.insert("review_uploads", [row | labels])
    return upload_id


def last_imported(db: Database, sheet: Fingerprint, *, any_name: bool) -> int | None:
    """The newest label's id when this sheet was last imported, unless that was undone."""
    last: int | None = db.value(
        """
        SELECT max(last_label) FROM review_uploads
        WHERE digest = ? AND (? OR reviewers = ?::VARCHAR[]) AND NOT undone
        """,
        [sheet.digest, any_name, sheet.reviewers],
    )
    return last


def uploads(db: Database) -> list[Upload]:
    """Newest first."""
    rows = db.rows(
        """
        SELECT u.id, name, uploaded_by, uploaded_at, reviewers, u.undone, count(*) AS labels,
            list_sort(list(DISTINCT (pipeline, week))) AS queues
        FROM review_uploads u JOIN review_labels l ON l.id BETWEEN first_label AND last_label
            JOIN review_requests USING (seq)
        GROUP BY ALL ORDER BY u.id DESC
        """
    )
    for row in rows:
        row["queues"] = [(pipeline, Week(monday)) for pipeline, monday in row["queues"]]
    return [Upload(**row) for row in rows]


def undo(db: Database, upload_id: int) -> None:
    with db.transaction():
        db.execute(
            """
            UPDATE review_labels l SET undone = true FROM review_uploads u
            WHERE u.id = ? AND l.id BETWEEN first_label AND last_label
            """,
            [upload_id],
        )
        db.execute("UPDATE review_uploads SET undone = true WHERE id = ?", [upload_id])
