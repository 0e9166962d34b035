"""Sends a gap's questions to the golden set, and to the reviewers who will label them."""

from collections.abc import Sequence
from datetime import datetime

from monitor.insights.extra_review import Queued, add_to_queue, copies_to_queue
from monitor.insights.gaps.results import GapGroup, GapQuestion
from monitor.quality.questions import question_key
from monitor.store.state import golden_picks, review_queue
from monitor.workspace import Workspace


def distinct_questions(gap: GapGroup) -> dict[str, GapQuestion]:
    """By `question_key`, without blank ones."""
    firsts: dict[str, GapQuestion] = {}
    for question in gap.questions:
        firsts.setdefault(question_key(question.query), question)
    firsts.pop("", None)
    return firsts


def send_to_golden(ws: Workspace, pipeline: str, seqs: Sequence[int], now: datetime) -> Queued:
    """Counts those that are new to the golden set, and those that were sent before."""
    with ws.db.lease(review_queue.COPYING):
        copies = copies_to_queue(ws, pipeline, seqs)
        with ws.db.transaction():
            week = add_to_queue(ws, pipeline, copies, now).week
            known = golden_picks.seqs(ws.db)
            new = [seq for seq in copies["seq"].to_pylist() if seq not in known]
            golden_picks.add(ws.db, new)
    return Queued(pipeline, week, len(new), len(copies) - len(new))


def sent_questions(ws: Workspace, pipeline: str) -> set[str]:
    """By `question_key`."""
    return {question_key(one.query) for one in golden_picks.picked_requests(ws.db, pipeline)}
