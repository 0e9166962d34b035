"""Whether an incident has outgrown what people knew when it was sent, acknowledged or silenced."""

from datetime import datetime

from pydantic import BaseModel

from monitor.drift.model import Finding, Incident

# Worse is twice as many requests affected and a tenth of all more, or else two fifths more.
_FACTOR, _LEAST, _ANYWAY = 2, 0.1, 0.4
# Standard errors by which the new figure must clear that.
_SURE = 2.5


class Told(BaseModel):
    at: datetime
    """The time of the newest request then."""
    excess: dict[str, float]
    """For each test and segment, the share of requests affected beyond the usual."""
    kinds: set[str]


def told(incident: Incident, at: datetime) -> Told:
    alerts = _alerts(incident)
    excess = {_key(one): one.excess + one.excess_error for one in alerts}
    return Told(at=at, excess=excess, kinds={one.kind for one in alerts})


def worse(incident: Incident, known: Told, *, answered: bool) -> Finding | None:
    """The finding that is news. Once someone has `answered`, so is any that has its own cause."""
    largest = max(known.excess.values(), default=1)
    # A silence also covers the incident that the same fault makes when it returns.
    since = max(known.at, incident.detected_at)
    for one in _alerts(incident):
        if one.ended_at or one.recovering_since:
            continue
        # A signal that builds up grows by itself, so only the incident as a whole can tell.
        before = known.excess.get(_key(one), largest)
        bar = min(max(_FACTOR * before, before + _LEAST), before + _ANYWAY)
        if one.excess - _SURE * one.excess_error > (
            before + _ANYWAY if one.test == "overdue" else bar
        ):
            return one
        apart = one.kind not in known.kinds or (one.earliest_at or since) > since
        if answered and apart and _key(one) not in known.excess and one.kind != "feedback":
            return one
    return None


def _alerts(incident: Incident) -> list[Finding]:
    return [finding for finding in incident.findings if finding.severity == "alert"]


def _key(finding: Finding) -> str:
    return finding.test or finding.signal
