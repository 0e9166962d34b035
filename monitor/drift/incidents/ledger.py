"""Keeps each pipeline's findings, and its incidents in step with them."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from pydantic_core import to_json

from monitor.drift.incidents import explain
from monitor.drift.incidents.grouping import Group, group
from monitor.drift.model import Finding, Incident, Mark
from monitor.store.database import Row
from monitor.store.state import drift_state, marks
from monitor.store.state import incidents as store
from monitor.workspace import Workspace

_KEPT = [f"{action}_by" for action in ("acknowledged", "silenced", "accepted")]
_KEPT += ["acknowledged_at", "silenced_until", "accepted_at", "told", "inherited"]
# An older mark is unlikely to be the cause.
_MARK_WITHIN = timedelta(days=1)


def findings(ws: Workspace, pipeline: str | None, source: str) -> dict[str, Finding]:
    """What one source has found, by the keys that it gave them."""
    return found_by(source, store.findings(ws.db, pipeline, source))


def found_by(source: str, stored: Iterable[Row]) -> dict[str, Finding]:
    own = (row for row in stored if row["source"] == source)
    return {row["key"]: Finding.model_validate_json(row["finding"]) for row in own}


def record(
    ws: Workspace,
    pipeline: str | None,
    source: str,
    found: Mapping[str, Finding],
    *,
    regardless: bool = False,
) -> None:
    """Replaces all that one source has found. If that is no change, regroups only `regardless`."""
    rows = {key: finding.model_dump_json() for key, finding in found.items()}
    stored = {row["key"]: row["finding"] for row in store.findings(ws.db, pipeline, source)}
    if rows == stored and not regardless:
        return
    with ws.db.transaction():
        store.replace_findings(ws.db, pipeline, source, rows)
        regroup(ws, pipeline)


def regroup(ws: Workspace, pipeline: str | None) -> None:
    """Derives the incidents again. Each keeps the id of the one it was, and what was done to it."""
    with ws.db.transaction():
        stored, noted = store.of_pipeline(ws.db, pipeline), marks.search(ws.db, pipeline)
        known = [Mark(**row) for row in noted] if pipeline else []
        groups = group(all_findings(ws, pipeline))
        new = [_row(ws, pipeline, one, known) for one in groups]
        matched, derived = _predecessors(new, stored), []
        for place, row in enumerate(new):
            old = matched.get(place)
            kept = {name: old[name] if old else None for name in _KEPT}
            if old and old["inherited"] and old["ended_at"]:
                derived.append(old)
            else:
                derived.append({"id": old["id"] if old else store.new_id(ws.db)} | row | kept)
        for row in stored:
            if row["inherited"] and row not in matched.values():
                derived.append(row | {"ended_at": row["ended_at"] or _latest(ws, row)})
        outdated = [row["id"] for row in stored if row not in derived]
        store.replace(ws.db, outdated, [row for row in derived if row not in stored])


def all_findings(ws: Workspace, pipeline: str | None) -> list[Finding]:
    """In the order of their detection. One that was accepted ends there."""
    found = [Finding.model_validate_json(row["finding"]) for row in store.findings(ws.db, pipeline)]
    for acceptance in drift_state.acceptances(ws.db, pipeline):
        since, test = acceptance["since"], acceptance["test"]
        for one in found:
            named = (one.test or one.signal, one.watched) == (test, acceptance["segment"])
            covered = named if test else one.family == acceptance["family"]
            if covered and one.detected_at <= since <= (one.ended_at or since):
                one.ended_at, one.recovering_since = since, None
                if acceptance["harmless"]:
                    one.severity = "notice"
                    one.evidence.sentence += " By reviewers' labels, retrieval is no worse."
    return sorted(found, key=lambda one: one.detected_at)


def open_findings(ws: Workspace, incident: Incident) -> list[Finding]:
    """All of the incident's, including those that say the same as another and are not shown."""
    shown, groups = _key(incident.findings[0]), group(all_findings(ws, incident.pipeline))
    own = (one.core for one in groups if shown in map(_key, one.core))
    return [one for one in next(own, incident.findings) if not one.ended_at]


def accept(ws: Workspace, incident: Incident, now: datetime, *, harmless: bool = False) -> None:
    """Ends its findings, and has the detector learn each one's segment afresh."""
    progress = drift_state.progress(ws.db).get(incident.pipeline or "")
    found = open_findings(ws, incident)
    since = max([(progress and progress.analysed_through) or now, *(f.detected_at for f in found)])
    rows = [
        {
            "pipeline": incident.pipeline,
            "family": one.family,
            "since": since,
            # The detector knows an earlier release's findings only by their family.
            "test": None if one.strength and not one.test else one.test or one.signal,
            "segment": one.watched,
            "harmless": harmless,
        }
        for one in found
    ]
    with ws.db.transaction():
        drift_state.add_acceptances(ws.db, rows)
        regroup(ws, incident.pipeline)


def _key(finding: Finding) -> str:
    return f"{finding.test or finding.signal}/{finding.began_at.timestamp()}"


def _row(ws: Workspace, pipeline: str | None, one: Group, known: list[Mark]) -> Row:
    ordered = one.findings
    lead = ordered[0]
    # A sudden shift dates the onset best.
    began_at = (one.first if one.first.sudden else min(lead, one.first, key=_began)).began_at
    before = [m for m in known if began_at - _MARK_WITHIN <= m.at <= one.first.detected_at]
    # The onset is an estimate, so a mark soon after it may still be the cause.
    mark = min(before, key=lambda m: abs(m.at - began_at), default=None)
    details = {
        "inspect": lead.evidence.inspect,
        "passages": lead.evidence.passages,
        "sources": explain.sources(ordered),
        "examples": lead.evidence.examples,
        "pair": next((f.evidence.pair for f in ordered if f.evidence.pair), []),
        "mark": mark,
        "recovering_since": one.recovering_since,
        "findings": ordered,
        "keys": [_key(finding) for finding in one.core],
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
        "summary": explain.summary(ordered, began_at, mark, ws.settings.schedule.timezone),
        "details": to_json(details).decode(),
    }


def _predecessors(new: list[Row], stored: list[Row]) -> dict[int, Row]:
    """For each new incident, the stored one with the same findings, or else the same fault."""
    keys = {id(row): set(json.loads(row["details"]).get("keys", ())) for row in new + stored}

    def likeness(row: Row, old: Row) -> tuple[bool, bool, bool] | None:
        start = max(old["began_at"], row["began_at"])
        overlaps = all(start <= (one["ended_at"] or start) for one in (old, row))
        same = {name: old[name] == row[name] for name in ("severity", "segment", "signal")}
        alike = same["severity"] and (same["segment"] or bool(old["inherited"]))
        alike &= (old["family"] == row["family"]) or bool(old["inherited"])
        shared = bool(keys[id(row)] & keys[id(old)])
        return (shared, same["segment"], same["signal"]) if shared or (overlaps and alike) else None

    pairs = [
        (rank, row["severity"] == old["severity"], -old["id"], -place, old)
        for place, row in enumerate(new)
        for old in stored
        if (rank := likeness(row, old))
    ]
    matched: dict[int, Row] = {}
    for *_, place, old in sorted(pairs, key=lambda pair: pair[:4], reverse=True):
        if -place not in matched and old not in matched.values():
            matched[-place] = old
    return matched


def _began(finding: Finding) -> datetime:
    return finding.began_at


def _latest(ws: Workspace, incident: Row) -> datetime:
    progress = drift_state.progress(ws.db).get(incident["pipeline"])
    latest: datetime = (progress and progress.analysed_through) or incident["detected_at"]
    return latest
