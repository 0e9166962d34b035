"""Which settings are in force: the store's, which a daemon sets and a lone command can change.

A privacy pattern may spell out the secret that it hides, so only a fingerprint is recorded. A
command gets the patterns from the daemon, or else must be given them to store any record.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from datetime import datetime
from typing import Any

from xxhash import xxh32_hexdigest

from monitor.config.settings import Settings
from monitor.config.shared import ADDRESS, PATTERNS, PRIVACY, Values, shared_values, with_values
from monitor.errors import InputError
from monitor.store.state import shared_settings as store
from monitor.store.state.shared_settings import Figure, Recorded
from monitor.weeks import Week
from monitor.workspace import Workspace


def changes(ws: Workspace) -> list[Recorded]:
    return store.changes(ws.db)


def in_force(ws: Workspace) -> dict[str, Recorded]:
    defaults = [Recorded(*default, None) for default in shared_values(Settings()).items()]
    return {one.name: one for one in defaults + changes(ws)}


def _differences(ws: Workspace, values: Values) -> Iterator[tuple[Recorded, Any]]:
    """Each setting that is unrecorded or recorded otherwise, with what would be recorded."""
    before = in_force(ws)
    for name, value in values.items():
        if (new := _recordable(name, value)) != before[name].value or not before[name].since:
            yield before[name], new


def record(ws: Workspace, values: Values, now: datetime) -> list[str]:
    """Returns what to tell the user. Where nothing is new, nothing is written."""
    notes = []
    # A daemon must start on a full disk too, or it could not free it.
    room = ws.db.spare_room() if any(_differences(ws, values)) else nullcontext()
    with room, ws.db.transaction():
        for old, new in _differences(ws, values):
            store.add(ws.db, Recorded(old.name, new, now), old.value)
            if new != old.value and old.name not in ADDRESS:
                was = f", and no longer {shown(old.value)}" if old.since else ""
                notes.append(f"This store now follows {old.name} = {shown(new)}{was}.")
    return notes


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


def beside_daemon(daemon: Settings, own: Settings) -> tuple[Settings, list[str]]:
    """The command's settings with the daemon's shared ones, and what to tell the user."""
    values, notes = shared_values(daemon), []
    for name, given in shared_values(own, given_only=True).items():
        held, asked = _recordable(name, values[name]), _recordable(name, given)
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
        raise InputError(
            f"This store follows {PATTERNS}, which it does not keep, since they may be secret. "
            "Nothing was stored. Start the daemon, or give them with --config or RAGMON_CONFIG."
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
