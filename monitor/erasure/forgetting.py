"""Records an erasure, and carries out those that are unfinished."""

import logging
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from uuid import uuid4

from monitor.erasure.folders import note_folders, out_of_reach
from monitor.erasure.sweep import Found, Sweep
from monitor.errors import InputError
from monitor.ingest.privacy import Privacy
from monitor.limits import MAX_ID_LENGTH
from monitor.store.database import Row
from monitor.store.state import erasures
from monitor.store.state.erasures import Erasure
from monitor.subjects import SESSION, SOURCE, TAG, USER, Term
from monitor.workspace import Workspace

log = logging.getLogger(__name__)

MOST_VALUES = 10_000
_LEASE = "erasure"
_RECORD_FIELDS = {USER: "user_id", SESSION: "session_id", SOURCE: "retrieved_sources"}

Subject = Mapping[str, Sequence[str]]
"""For each field, the values of which a request must have one."""


@dataclass
class Forgotten(Found):
    erased: bool = False
    """False where it was only looked for."""
    set_aside_stores: Sequence[Path] = ()


def forget(
    ws: Workspace, subject: Subject, by: str, now: datetime, *, confirmed: bool
) -> Forgotten:
    """Unless it is `confirmed`, nothing changes."""
    erasure, set_aside = Erasure(str(uuid4()), now, by, _terms(subject)), ws.db.set_aside()
    if confirmed:
        with ws.db.spare_room(), ws.db.lease(_LEASE):
            # First, since whatever takes up an unfinished erasure must not delete a newer one.
            problems = [problem for path in set_aside if (problem := _delete(path))]
            with ws.db.transaction():
                erasures.add(ws.db, erasure)
                note_folders(ws)
            elsewhere = ws.db.is_shared and bool(out_of_reach(ws))
            raise_if_any(problems + (found := finish(ws, now, in_part=elsewhere)).problems)
        if elsewhere:
            found.warnings.append(
                "It is not finished: a running replica does the rest, with its own folders, in the "
                "next minutes. `ragmon forget --history` shows when it has."
            )
    else:
        found = Sweep(ws, [erasure], remove=False).run(now)
    found.warnings += _hidden_by_privacy(ws, subject)
    return Forgotten(**vars(found), erased=confirmed, set_aside_stores=set_aside)


def finish(ws: Workspace, now: datetime, *, in_part: bool = False) -> Found:
    """The erasures stay unfinished if it is done `in_part`, or the result has any `problems`."""
    with ws.db.lease(_LEASE):
        unfinished = erasures.start(ws.db)
        if not unfinished:
            return Found()
        found = Sweep(ws, unfinished, remove=True).run(now, in_part=in_part)
        ws.db.compact(ws.stopping)
        if not (found.problems or in_part):
            erasures.set_finished(ws.db, now)
    log.info("Erased", extra={"erasures": len(unfinished), "requests": found.requests})
    return found


def raise_if_any(problems: Sequence[str]) -> None:
    if problems:
        advice = "Mend or delete those files, and run `ragmon forget` again."
        raise InputError("\n".join(["The erasure is not finished.", *problems, advice]))


def history(ws: Workspace) -> list[Row]:
    return erasures.history(ws.db)


def _delete(path: Path) -> str | None:
    try:
        path.unlink()
    except OSError as error:
        return f"Cannot delete {path}: {error.strerror}."
    return None


def _terms(subject: Subject) -> list[Term]:
    pairs = [(field, value) for field, values in subject.items() for value in values]
    if not 0 < len(pairs) <= MOST_VALUES:
        raise InputError(
            f"Name what to erase, with 1 to {MOST_VALUES:,} values: "
            "a user, session, request, tag, source or pipeline."
        )
    for field, value in pairs:
        if field == TAG or not (value.strip() and len(value) <= MAX_ID_LENGTH):
            name = field.partition(":")[0]
            raise InputError(f"A {name} to erase must have 1 to {MAX_ID_LENGTH:,} characters.")
    return sorted({Term.of(*pair) for pair in pairs})


def _hidden_by_privacy(ws: Workspace, subject: Subject) -> list[str]:
    """Requests that were stored without the value cannot be found by it."""
    privacy, warnings = Privacy(ws.settings), []
    for field, values in subject.items():
        for value in values:
            if field.startswith(TAG):
                logged: Row = {"tags": {field.removeprefix(TAG): value}}
            else:
                logged = {_RECORD_FIELDS[field]: value} if field in _RECORD_FIELDS else {}
            stored = deepcopy(logged)
            privacy.clean(stored)
            if stored != logged:
                warnings.append(
                    f"The privacy settings remove such a {field.partition(':')[0]} before it is "
                    "stored, so requests cannot be found by it. Name their sessions or ids."
                )
    return list(dict.fromkeys(warnings))
