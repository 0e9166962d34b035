"""Lets another feature report a retrieval fault, so that it joins the incident for that fault."""

from collections.abc import Callable
from datetime import datetime

from monitor.drift.incidents import ledger
from monitor.drift.leases import analysis_paused
from monitor.drift.model import Evidence, Finding, Incident
from monitor.store.state import drift_state, incidents
from monitor.workspace import Workspace


def begin(
    ws: Workspace,
    pipeline: str,
    signal: str,
    evidence: Evidence,
    *,
    began_at: datetime,
    detected_at: datetime,
) -> None:
    """While a finding is open, or for the same `detected_at`, this only renews its evidence."""
    with ws.db.transaction():
        found = ledger.findings(ws, pipeline, signal)
        key = next((key for key, one in found.items() if not one.ended_at), detected_at.isoformat())
        new = Finding(
            signal=signal,
            family="retrieval",
            severity="alert",
            began_at=began_at,
            detected_at=detected_at,
            evidence=evidence,
        )
        found.setdefault(key, new).evidence = evidence
        ledger.record(ws, pipeline, signal, found)


def end(ws: Workspace, pipeline: str, signal: str, *, ended_at: datetime) -> None:
    with ws.db.transaction():
        found = ledger.findings(ws, pipeline, signal)
        for finding in found.values():
            finding.ended_at = finding.ended_at or max(ended_at, finding.detected_at)
        ledger.record(ws, pipeline, signal, found)


def clear_changes(ws: Workspace, pipeline: str, no_worse_since: Callable[[datetime], bool]) -> None:
    """Makes a notice of each open change of ranking that labels show to be no worse."""
    if not _cleared(ws, pipeline, no_worse_since):
        return
    # Asked again, since the analysis that was waited for may have found harm.
    with analysis_paused(ws.db, pipeline):
        for incident in _cleared(ws, pipeline, no_worse_since):
            ledger.accept(ws, incident, incident.detected_at, harmless=True)


def _cleared(
    ws: Workspace, pipeline: str, no_worse_since: Callable[[datetime], bool]
) -> list[Incident]:
    cleared = []
    for incident in map(Incident.from_row, incidents.search(ws.db, pipeline, None, True)):
        if incident.pipeline != pipeline or incident.severity != "alert" or incident.segment:
            continue
        # Imported here, so that an idle daemon does not hold SciPy.
        from monitor.drift.signals.catalogue import is_change

        tests = {one.test for one in ledger.open_findings(ws, incident)}
        if all(is_change(test, tests) for test in tests) and no_worse_since(incident.began_at):
            cleared.append(incident)
    return cleared


def normal_since(ws: Workspace, pipeline: str) -> datetime | None:
    """When a change in all retrieval was last accepted as the new normal."""
    accepted = drift_state.acceptances(ws.db, pipeline)
    whole = (
        row
        for row in accepted
        if row["family"] == "retrieval" and not (row["segment"] or row["harmless"])
    )
    return max((row["since"] for row in whole), default=None)
