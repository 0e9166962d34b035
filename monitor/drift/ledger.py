"""Keeps each pipeline's findings, and its incidents in step with them."""

import json
from collections.abc import Mapping
from datetime import datetime

from monitor.drift import explain
from monitor.drift.grouping import Group, group
from monitor.drift.model import Finding
from monitor.store.database import Row
from monitor.store.state import drift_state
from monitor.store.state import incidents as store
from monitor.workspace import Workspace

_MARKS = [f"{mark}_by" for mark in ("acknowledged", "silenced", "accepted")]
_MARKS += ["acknowledged_at", "silenced_until", "accepted_at"]


def findings(ws: Workspace, pipeline: str | None, source: str) -> dict[str, Finding]:
    """What one source has found, by the keys that it gave them."""
    rows = store.findings(ws.db, pipeline, source)
    return {row["key"]: Finding.model_validate_json(row["finding"]) for row in rows}


def record(ws: Workspace, pipeline: str | None, source: str, found: Mapping[str, Finding]) -> None:
    """Replaces all that one source has found."""
    rows = {key: finding.model_dump_json() for key, finding in found.items()}
    if rows == {row["key"]: row["finding"] for row in store.findings(ws.db, pipeline, source)}:
        return
    with ws.db.transaction():
        store.replace_findings(ws.db, pipeline, source, rows)
        regroup(ws, pipeline)


def regroup(ws: Workspace, pipeline: str | None) -> None:
    """Derives the incidents again. Each keeps the id and marks of the one it overlaps."""
    with ws.db.transaction():
        accepted = drift_state.acceptances(ws.db, pipeline)
        rows = store.findings(ws.db, pipeline)
        found = [_cut_short(Finding.model_validate_json(row["finding"]), accepted) for row in rows]
        stored = store.of_pipeline(ws.db, pipeline)
        unclaimed, derived = list(stored), []
        for one in group(sorted(found, key=lambda finding: finding.detected_at)):
            row = _row(ws, pipeline, one)
            old = _predecessor(row, unclaimed)
            if old:
                unclaimed.remove(old)
            kept = {name: old[name] if old else None for name in _MARKS}
            derived.append({"id": old["id"] if old else store.new_id(ws.db)} | row | kept)
        outdated = [row["id"] for row in stored if row not in derived]
        store.replace(ws.db, outdated, [row for row in derived if row not in stored])


def _cut_short(finding: Finding, accepted: list[Row]) -> Finding:
    for acceptance in accepted:
        since: datetime = acceptance["since"]
        covers = finding.detected_at <= since <= (finding.ended_at or since)
        if covers and finding.family in acceptance["families"]:
            finding.ended_at = since
    return finding


def _row(ws: Workspace, pipeline: str | None, one: Group) -> Row:
    ordered = one.findings
    lead = ordered[0]
    began_at = min(lead.began_at, one.first.detected_at)
    details = {
        "inspect": lead.evidence.inspect,
        "passages": lead.evidence.passages,
        "sources": explain.sources(ordered),
        "examples": [example.model_dump() for example in lead.evidence.examples],
        "findings": [finding.model_dump(mode="json") for finding in ordered],
    }
    return {
        "pipeline": pipeline,
        "signal": lead.signal,
        "family": lead.family,
        "severity": lead.severity,
        "segment": lead.evidence.segment,
        "began_at": began_at,
        "detected_at": one.first.detected_at,
        "ended_at": one.ended_at,
        "title": explain.title(lead),
        "summary": explain.summary(ordered, began_at, ws.settings.schedule.timezone),
        "details": json.dumps(details),
    }


def _predecessor(new: Row, stored: list[Row]) -> Row | None:
    def overlaps(old: Row) -> bool:
        start = max(old["began_at"], new["began_at"])
        return all(start <= (row["ended_at"] or start) for row in (old, new))

    def kind(row: Row) -> tuple[str, bool]:
        return row["severity"], row["family"] == "model"

    alike = [old for old in stored if kind(old) == kind(new) and overlaps(old)]
    return min(alike, key=lambda old: abs(old["detected_at"] - new["detected_at"]), default=None)
