"""Lets another feature report a retrieval fault, so that it joins the incident for that fault."""

from datetime import datetime

from monitor.drift import ledger
from monitor.drift.model import Evidence, Finding
from monitor.store.state import drift_state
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


def normal_since(ws: Workspace, pipeline: str) -> datetime | None:
    """When a change in retrieval was last accepted as the new normal."""
    accepted = drift_state.acceptances(ws.db, pipeline)
    return max((row["since"] for row in accepted if "retrieval" in row["families"]), default=None)
