"""Keeps a command that was not given the daemon's settings from storing what the daemon removes."""

import logging

from monitor.errors import InputError
from monitor.ingest.privacy import Privacy
from monitor.store.state import privacy_rules
from monitor.workspace import Workspace

log = logging.getLogger(__name__)


def remember_rules(ws: Workspace) -> None:
    """For the daemon, whose settings decide what the store may hold."""
    before, rules = privacy_rules.stored(ws.db), Privacy(ws.settings).rules
    if lifted := before - rules:
        log.warning("Privacy rules of the last run are now off: %s", ", ".join(sorted(lifted)))
    if rules != before:
        privacy_rules.replace(ws.db, rules)


def require_rules(ws: Workspace) -> None:
    if lacking := privacy_rules.stored(ws.db) - Privacy(ws.settings).rules:
        raise InputError(
            f"The daemon of {ws.settings.data_dir} has privacy rules that this command lacks: "
            f"{', '.join(sorted(lacking))}. Nothing was stored. Give the command the daemon's "
            "settings, with --config or RAGMON_CONFIG. To lift a rule, start the daemon without it."
        )
