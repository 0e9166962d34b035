"""What the commands, the pages and the daemon can ask of drift detection."""

from collections.abc import Sequence
from datetime import datetime

from monitor.drift import analysis
from monitor.drift.incidents import ledger, notify
from monitor.drift.leases import GENERAL, analysis_paused
from monitor.drift.model import Incident
from monitor.drift.reference import WARM_UP
from monitor.errors import InputError, NotFound
from monitor.store.state import drift_state
from monitor.store.state import incidents as store
from monitor.store.traffic import rollups
from monitor.workspace import Workspace


def catch_up(ws: Workspace, now: datetime) -> None:
    """Analyses what is new in the store. Sends nothing."""
    analysis.analyse(ws, now)


def watch(ws: Workspace, now: datetime, *, listening: bool = True) -> bool:
    """One round of the daemon: analyses, notices silence if it has been `listening`, and alerts.

    A round takes on a few seconds of work. Returns whether that was all there was.
    """
    analysed = analysis.analyse(ws, now, in_rounds=True)
    if listening:
        analysis.note_silence(ws, now)
    if analysed or ws.membership.leads:
        with ws.db.lease(GENERAL):
            notify.send(ws, now, listening=listening)
    progress = drift_state.progress(ws.db) if analysed else {}
    return not any(progress[name].unread for name in analysed if name in progress)


def list_incidents(
    ws: Workspace,
    pipeline: str | None = None,
    *,
    since: datetime | None = None,
    open_only: bool = False,
) -> list[Incident]:
    """Oldest first. `since` leaves out those that had ended by then."""
    return [Incident.from_row(row) for row in store.search(ws.db, pipeline, since, open_only)]


def silences(ws: Workspace, now: datetime) -> list[Incident]:
    return [Incident.from_row(row) for row in store.silenced(ws.db, now)]


def still_learning(ws: Workspace, pipeline: str | None = None) -> dict[str, int]:
    """The pipelines with too few requests to be judged, and how many each has."""
    return {
        one.name: one.requests
        for one in rollups.pipelines(ws.db)
        if one.requests < WARM_UP and pipeline in (None, one.name)
    }


def get_incident(ws: Workspace, incident_id: int) -> Incident:
    row = store.by_id(ws.db, incident_id) if 0 < incident_id < 2**63 else None
    if row is None:
        raise NotFound(
            f"There is no incident {incident_id}.", in_terminal="`ragmon drift` lists them."
        )
    return Incident.from_row(row)


def acknowledge(ws: Workspace, incident_id: int, *, by: str, now: datetime) -> Incident:
    """Records that someone is on it. It stays open until it recovers."""
    with ws.db.lease(GENERAL), ws.db.transaction():
        if not (incident := get_incident(ws, incident_id)).acknowledged_at:
            notify.note_told(ws, incident)
            store.mark(ws.db, incident_id, {"acknowledged_at": now, "acknowledged_by": by})
    return get_incident(ws, incident_id)


def silence(
    ws: Workspace, incident_id: int, *, by: str, until: datetime, now: datetime
) -> Incident:
    """Sends no alert until then for this signal in this segment, unless it gets worse."""
    with ws.db.lease(GENERAL), ws.db.transaction():
        incident = get_incident(ws, incident_id)
        store.lift_silences(ws.db, incident.pipeline, incident.signal, incident.segment)
        if until > now:
            notify.note_told(ws, incident)
            store.mark(ws.db, incident_id, {"silenced_until": until, "silenced_by": by})
    return get_incident(ws, incident_id)


def accept(
    ws: Workspace, incident_id: int, *, by: str, now: datetime, along_with: Sequence[int] = ()
) -> Incident:
    """Ends the incident, and has the detector take that fault, in its segment, for normal."""
    with analysis_paused(ws.db):
        catch_up(ws, now)
        with ws.db.transaction():
            for number in dict.fromkeys((incident_id, *along_with)):
                _accept(ws, get_incident(ws, number), by, now)
    return get_incident(ws, incident_id)


def _accept(ws: Workspace, incident: Incident, by: str, now: datetime) -> None:
    if incident.severity == "notice":
        raise InputError(f"Incident {incident.id} is a notice, which is learnt by itself.")
    if incident.ended_at:
        raise InputError(f"Incident {incident.id} has ended, so there is nothing to accept.")
    store.mark(ws.db, incident.id, {"accepted_at": now, "accepted_by": by})
    ledger.accept(ws, incident, now)
    notify.resolve(ws, incident.id, now)
