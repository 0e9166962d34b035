"""The judge's grades of sampled answers, reviewers' own grades, and what the judge has cost."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, astuple, dataclass
from datetime import datetime
from typing import Any

from monitor.quality.grades import Claim, Grade, GradeSeries
from monitor.store.database import Database, Row
from monitor.store.state.review_queue import REPLACED, seq_among
from monitor.weeks import Week

_IN_SERIES = "model = ? AND prompts = ? AND passages = ? AND local = ?"
_UNFINISHED = "(outcome = 'failed' OR (outcome = 'answered' AND claims IS NULL))"


@dataclass(frozen=True)
class StoredGrade:
    seq: int
    week: Week
    batch: int
    llm_model: str | None
    series: GradeSeries
    had_passages: bool
    grade: Grade


def to_grade(
    db: Database,
    series: GradeSeries,
    weeks: tuple[Week, Week],
    *,
    pipeline: str | None = None,
    retry_due_at: datetime | None = None,
    limit: int | None = None,
) -> list[int]:
    """Sampled answers without a whole grade, the newest week first.

    With `retry_due_at`, one that was tried before waits 1, 4, 16, 64 and then 256 hours.
    """
    return db.column(
        f"""
        SELECT seq FROM review_requests
        LEFT JOIN (FROM answer_grades WHERE {_IN_SERIES}) USING (seq)
        WHERE answer IS NOT NULL AND week BETWEEN ? AND ? AND pipeline = coalesce(?, pipeline)
            AND batch <> {REPLACED} AND erasure IS NULL
            AND (outcome IS NULL OR ({_UNFINISHED} AND coalesce(
                graded_at + to_hours((4 ** (least(attempts, 5) - 1))::BIGINT) <= ?::TIMESTAMPTZ,
                true
            )))
        ORDER BY week DESC, batch, pipeline, position LIMIT ?
        """,
        [*astuple(series), weeks[0].monday, weeks[1].monday, pipeline, retry_due_at, limit],
    )


def answer_counts(db: Database, pipeline: str, batch: int) -> dict[Week, int]:
    """How many of each week's requests were logged with an answer."""
    rows = db.rows(
        "SELECT week, count(answer) AS answers FROM review_requests "
        "WHERE pipeline = ? AND batch = ? GROUP BY week",
        [pipeline, batch],
    )
    return {Week(row["week"]): row["answers"] for row in rows}


def put_grades(
    db: Database, series: GradeSeries, grades: Mapping[int, tuple[Grade, bool]], now: datetime
) -> None:
    """Each seq's grade, and whether its passages were known. A whole grade is never replaced."""
    own = f"{_IN_SERIES} AND {seq_among(list(grades))}"
    with db.transaction():
        tried = db.rows(
            f"DELETE FROM answer_grades WHERE {own} AND {_UNFINISHED} RETURNING seq, attempts",
            astuple(series),
        )
        attempts = {row["seq"]: row["attempts"] for row in tried}
        whole = set(db.column(f"SELECT seq FROM answer_grades WHERE {own}", astuple(series)))
        rows = [
            {name: value for name, value in asdict(grade).items() if name != "agreement"}
            | asdict(series)
            | {"seq": seq, "graded_at": now, "attempts": attempts.get(seq, 0) + 1}
            | {"had_passages": had_passages}
            for seq, (grade, had_passages) in grades.items()
            if seq not in whole
        ]
        db.insert("answer_grades", rows)


def stored_grades(db: Database, pipeline: str, week: Week | None = None) -> list[StoredGrade]:
    """Of every series, the most recently graded last."""
    rows = db.rows(
        f"""
        SELECT answer_grades.*, week, batch, llm_model
        FROM answer_grades JOIN review_requests USING (seq)
        WHERE pipeline = ? AND week = coalesce(?, week) AND batch <> {REPLACED}
        ORDER BY graded_at, seq
        """,
        [pipeline, week and week.monday],
    )
    return [
        StoredGrade(
            row["seq"],
            Week(row["week"]),
            row["batch"],
            row["llm_model"],
            GradeSeries(row["model"], row["prompts"], row["passages"], row["local"]),
            row["had_passages"],
            _grade(row),
        )
        for row in rows
    ]


def set_audit(db: Database, seq: int, reviewer: str, faithful: bool | None, now: datetime) -> None:
    with db.transaction():
        db.execute("DELETE FROM answer_audits WHERE seq = ? AND reviewer = ?", [seq, reviewer])
        if faithful is not None:
            row = {"seq": seq, "reviewer": reviewer, "faithful": faithful, "audited_at": now}
            db.insert("answer_audits", [row])


def audits(db: Database, pipeline: str) -> dict[int, dict[str, bool]]:
    """By seq, in queue order with the oldest week first: what each reviewer said, latest last."""
    rows = db.rows(
        """
        SELECT seq, reviewer, faithful FROM answer_audits JOIN review_requests USING (seq)
        WHERE pipeline = ? ORDER BY week, batch, position, audited_at
        """,
        [pipeline],
    )
    said: defaultdict[int, dict[str, bool]] = defaultdict(dict)
    for row in rows:
        said[row["seq"]][row["reviewer"]] = row["faithful"]
    return dict(said)


def fingerprints(db: Database) -> dict[str, int]:
    """For each pipeline with grades, a number that changes with its grades, audits and labels."""
    rows = db.rows(
        """
        SELECT pipeline, sum(hash(mark, batch)) AS fingerprint FROM review_requests JOIN (
            SELECT seq, hash(seq, model, graded_at, attempts) AS mark, true AS graded
            FROM answer_grades
            UNION ALL SELECT seq, hash(seq, reviewer, faithful), false FROM answer_audits
            UNION ALL SELECT seq, hash(id, undone), false FROM review_labels
        ) USING (seq)
        GROUP BY pipeline HAVING bool_or(graded) ORDER BY pipeline
        """
    )
    return {row["pipeline"]: row["fingerprint"] for row in rows}


def add_spending(db: Database, week: Week, usage: Mapping[str, Any]) -> None:
    db.insert("judge_spending", [{"week": week.monday, **usage}])


def spending(db: Database, week: Week | None = None) -> Row:
    """Summed over one week, or over all time. Empty where nothing was spent."""
    row = db.row(
        """
        SELECT sum(COLUMNS(* EXCLUDE (week, estimated))), bool_or(estimated) AS estimated
        FROM judge_spending WHERE week = coalesce(?, week) HAVING count(*) > 0
        """,
        [week and week.monday],
    )
    return row or {}


def _grade(row: Row) -> Grade:
    claims = None if row["claims"] is None else tuple(Claim(**claim) for claim in row["claims"])
    return Grade(
        row["outcome"],
        claims,
        row["relevance"],
        error=row["error"],
        judged_by=row["judged_by"],
        local=row["local"],
    )
