"""What the review page sends with each keystroke, and the operation that it stands for."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from monitor.judge.audit import save_audit
from monitor.review import marking
from monitor.workspace import Workspace


class Change(BaseModel):
    """It names its request and the state wanted, so sending it twice does no harm."""

    kind: Literal["passage", "missing", "none", "unanswerable", "notes", "offered", "audit"]
    seq: int = Field(gt=0, lt=2**63)
    on: bool = True
    value: str = ""
    """A passage's id, the notes, or the audit's "yes" or "no"."""

    def save(self, ws: Workspace, reviewer: str, now: datetime) -> None:
        where = ws, self.seq, reviewer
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
                save_audit(*where, self.value == "yes" if self.on else None, now)
