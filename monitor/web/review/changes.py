"""What the review page sends with each keystroke, and the operation that it stands for.

Each action has an id, and is done once however often it is sent. So the page can try again after
any failure, and a first try that arrives late cannot overwrite what came after it.
"""

from datetime import datetime
from secrets import token_hex
from typing import Literal

from pydantic import BaseModel, Field

from monitor.judge.audit import audit_question, save_audit
from monitor.review import marking
from monitor.store.state import answer_grades, review_page
from monitor.store.state.review_page import Action
from monitor.web.review.sitting import Sitting
from monitor.workspace import Workspace


class Sent(BaseModel):
    id: str = Field(default_factory=token_hex, min_length=1, max_length=64)

    def apply(self, ws: Workspace, at: Sitting, now: datetime) -> int | None:
        """Returns the seq of the request that it was done to."""
        with ws.db.transaction():
            done = review_page.action(ws.db, self.id, at.reviewer)
            if done is None:
                done = self._do(ws, at, now)
                review_page.add_action(ws.db, done)
        return done.seq

    def _do(self, ws: Workspace, at: Sitting, now: datetime) -> Action:
        raise NotImplementedError


class Change(Sent):
    """It names its request and the state wanted."""

    kind: Literal["passage", "missing", "none", "unanswerable", "notes", "offered", "audit"]
    seq: int = Field(gt=0, lt=2**63)
    on: bool = True
    value: str = ""
    """A passage's id, the notes, or the audit's "yes" or "no"."""

    def _do(self, ws: Workspace, at: Sitting, now: datetime) -> Action:
        where = ws, self.seq, at.reviewer
        match self.kind:
            case "passage":
                marking.mark_passage(*where, self.value, self.on or None, now)
            case "missing":
                marking.mark_missing(*where, self.value, self.on, now)
            case "none":
                marking.mark_none_relevant(*where, self.on, now)
            case "unanswerable":
                marking.mark_unanswerable(*where, self.on, now)
            case "notes":
                marking.save_notes(*where, self.value, now)
            case "offered":
                marking.accept_offered(*where, now)
            case "audit":
                asked = audit_question(*where)
                before = asked.faithful if asked else None
                faithful = self.value == "yes" if self.on else None
                save_audit(*where, faithful, now)
                return Action(self.id, at.reviewer, self.seq, now, faithful != before, before)
        return Action(self.id, at.reviewer, self.seq, now)


class Undo(Sent):
    """Takes back the reviewer's last change in the queue, to a label or to an audit."""

    def _do(self, ws: Workspace, at: Sitting, now: datetime) -> Action:
        audit = review_page.take_last_audit(ws.db, at.reviewer, at.pipeline, at.week)
        if audit and audit.seq:
            answer_grades.set_audit(ws.db, audit.seq, at.reviewer, audit.was_faithful, now)
            return Action(self.id, at.reviewer, audit.seq, now)
        card = marking.undo(ws, at.reviewer, at.pipeline, at.week, now)
        return Action(self.id, at.reviewer, card.request.seq if card else None, now)
