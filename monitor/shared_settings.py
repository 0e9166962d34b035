"""Which settings are in force: the store's, which a daemon sets and a lone command can change.

A privacy pattern may spell out the secret that it hides, so only a fingerprint is recorded. A
command gets the patterns from a daemon in its folder, or else must be given them to store any
record. Replicas follow the one that started last.
"""

import json
import logging
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache
from typing import Any

from xxhash import xxh32_hexdigest

from monitor.config.settings import Settings
from monitor.config.shared import (
    ADDRESS,
    PATTERNS,
    PRIVACY,
    SHARED,
    Values,
    shared_values,
    with_values,
)
from monitor.errors import InputError
from monitor.store import ALIVE
from monitor.store.state import shared_settings as store
from monitor.store.state import uptime
from monitor.store.state.shared_settings import Figure, Recorded
from monitor.weeks import Week
from monitor.workspace import Workspace

log = logging.getLogger(__name__)

_REJOIN_SECONDS = 3
_FOLLOWED = [name for name in SHARED if name not in (*PRIVACY, *ADDRESS)]


def replicas_alive(ws: Workspace) -> int:
    return ws.db.cluster.attendance(ALIVE).present if ws.db.cluster else 0


def changes(ws: Workspace) -> list[Recorded]:
    return store.changes(ws.db)


def in_force(ws: Workspace) -> dict[str, Recorded]:
    return {one.name: one for one in _defaults() + changes(ws)}


@cache
def _defaults() -> list[Recorded]:
    return [Recorded(*default, None) for default in shared_values(Settings()).items()]


def _differences(ws: Workspace, values: Values) -> Iterator[tuple[Recorded, Any]]:
    """Each setting that is unrecorded or recorded otherwise, with what would be recorded."""
    before = in_force(ws)
    for name, value in values.items():
        if (new := _recordable(name, value)) != before[name].value or not before[name].since:
            yield before[name], new


def record(
    ws: Workspace, values: Values, now: datetime, *, unless_alive: bool = False
) -> list[str]:
    """Returns what to tell the user. Where nothing is new, nothing is written."""
    notes: list[str] = []
    if not any(_differences(ws, values)):
        return notes
    if unless_alive and _finds_replicas(ws):
        return notes
    # A daemon must start on a full disk too, or it could not free it.
    with ws.db.spare_room(), ws.db.transaction():
        if unless_alive and replicas_alive(ws):
            return notes
        for old, new in _differences(ws, values):
            store.add(ws.db, Recorded(old.name, new, now), old.value)
            if new != old.value and old.name not in ADDRESS:
                was = f", and no longer {shown(old.value)}" if old.since else ""
                notes.append(f"This store now follows {old.name} = {shown(new)}{was}.")
    return notes


def _finds_replicas(ws: Workspace) -> bool:
    """Where there have been any, they get time to reconnect, as after a restart of Postgres."""
    if not replicas_alive(ws) and ws.db.is_shared and uptime.stretches(ws.db):
        time.sleep(_REJOIN_SECONDS)
    return bool(replicas_alive(ws))


def record_daemons(ws: Workspace, now: datetime) -> None:
    level = logging.WARNING if changes(ws) else logging.INFO
    # All of them, so that a line taken out of the daemon's file means the default again.
    for note in record(ws, shared_values(ws.settings), now):
        log.log(level, "%s", note)


def followed(rules: dict[str, Recorded], own: Settings) -> Settings:
    """A replica's settings, with the store's for the shared ones but its privacy and address."""
    return with_values(own, {name: rules[name].value for name in _FOLLOWED})


def lacking_privacy(rules: dict[str, Recorded], own: Settings) -> str | None:
    """Why a replica with these settings must store nothing."""
    values = shared_values(own)
    for name in PRIVACY:
        if not set(rules[name].value) <= set(_recordable(name, values[name])):
            return (
                f"The store now follows {name} = {shown(rules[name].value)}, which this replica "
                "was not given, so it stores nothing. Restart it with the others' settings."
            )
    return None


def stop_at_stricter_privacy(ws: Workspace) -> None:
    """For a command, beside which a replica can start with rules that the command lacks."""
    before = in_force(ws)

    def objection() -> str | None:
        rules = in_force(ws) if ws.db.in_transaction else before
        if all(set(rules[name].value) <= set(before[name].value) for name in PRIVACY):
            return None
        return "The store's privacy rules changed meanwhile. Run the command again."

    ws.db.objection = objection


def changed_by_a_start(ws: Workspace, daemon: Settings) -> list[str]:
    return [
        f"A daemon with these settings changes {old.name} from {shown(old.value)} to {shown(new)}."
        for old, new in _differences(ws, shared_values(daemon))
        if old.since and old.name not in ADDRESS
    ]


def without_daemon(ws: Workspace) -> Settings:
    """The command's settings, with the store's for the shared ones that it was not given."""
    stored = {name: one.value for name, one in in_force(ws).items() if name != PATTERNS}
    return with_values(ws.settings, stored | shared_values(ws.settings, given_only=True))


def beside_replicas(ws: Workspace) -> tuple[Settings, list[str]]:
    """As `beside_daemon`. Of the replicas' patterns, the command has those that it was given."""
    stored = {name: one.value for name, one in in_force(ws).items()}
    marks, given = stored[PATTERNS], ws.settings.privacy.patterns
    stored[PATTERNS] = [one for one in given if _recordable(PATTERNS, [one])[0] in marks]
    return beside_daemon(with_values(ws.settings, stored), ws.settings, marks)


def beside_daemon(
    daemon: Settings, own: Settings, marks: list[str] | None = None
) -> tuple[Settings, list[str]]:
    """The command's settings with the daemon's shared ones, and what to tell the user.

    `marks` are the fingerprints of its patterns, where `daemon` may not have them all.
    """
    values, notes = shared_values(daemon), []
    for name, given in shared_values(own, given_only=True).items():
        held, asked = _recordable(name, values[name]), _recordable(name, given)
        held = marks if marks and name == PATTERNS else held
        if held == asked or name in ADDRESS:
            continue
        outcome = "is ignored"
        if name in PRIVACY and (more := [rule for rule in given if rule not in values[name]]):
            # What someone has asked to remove is never stored.
            values[name], outcome = values[name] + more, "is added, for this command only"
        notes.append(
            f"The daemon has {name} = {shown(held)}, which holds. {shown(asked)} {outcome}. "
            "To change it, restart the daemon."
        )
    return with_values(own, values), notes


def for_storing(ws: Workspace) -> Settings:
    """The settings under which records may be stored."""
    known = _recordable(PATTERNS, ws.settings.privacy.patterns)
    if not set(in_force(ws)[PATTERNS].value) <= set(known):
        how = "Give" if ws.db.is_shared else "Start the daemon, or give"
        raise InputError(
            f"This store follows {PATTERNS}, which it does not keep, since they may be secret. "
            f"Nothing was stored. {how} them with --config or RAGMON_CONFIG."
        )
    return ws.settings


def of_weeks(
    ws: Workspace, figure: Figure, pipeline: str | None
) -> Callable[[str, Week], Settings]:
    """The settings that a pipeline's week was drawn and judged under."""
    kept = store.kept(ws.db, figure, pipeline)
    return lambda *week: with_values(ws.settings, kept[week]) if week in kept else ws.settings


def shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _recordable(name: str, value: Any) -> Any:
    if name == PATTERNS:
        # 16 bits show a change, and are too few to confirm a guess.
        value = [f"#{xxh32_hexdigest(pattern.encode())[:4]}" for pattern in value]
    return sorted(set(value)) if name in PRIVACY else value
