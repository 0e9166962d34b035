"""A surge of rejected records. They have no pipeline or time of their own, so arrival is used."""

from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from monitor.drift.detect import cusum
from monitor.drift.incidents import explain, ledger
from monitor.drift.model import REJECTS_OVER_AFTER, Evidence, Finding
from monitor.store.database import Row
from monitor.store.state import drift_state
from monitor.store.traffic import drift_requests
from monitor.workspace import Workspace

_SOURCE = "rejects"
_ALLOWANCE, _STEP, _THRESHOLD = 0.12, 0.15, 30.0
_HALF_LIFE = timedelta(days=3)
# Records that arrived in a minute may still be on their way to the store for this long.
_SETTLING = timedelta(minutes=3)


class _Surges(BaseModel):
    """A fold over minutes."""

    through: datetime = datetime(2000, 1, 1, tzinfo=UTC)
    usual_rejected: float = 0
    usual_records: float = 0
    height: float = 0
    since: datetime | None = None
    rejected: int = 0
    records: int = 0
    last_excess: datetime | None = None
    key: str | None = None

    def add(self, minute: Row, found: dict[str, Finding]) -> None:
        self.lapse(minute["minute"], found)
        rejected, records = minute["rejected"], minute["rejected"] + minute["stored"]
        usual = self.usual_rejected / (self.usual_records + 1)
        tolerated = cusum.level(usual) + _ALLOWANCE
        evidence = records * float(cusum.log_ratio(rejected / records, tolerated, _STEP))
        if evidence > 0:
            self.last_excess = minute["last_at"]
        if not self.key:
            self.height = max(self.height + evidence, 0)
        if self.height == 0:
            self.since, self.rejected, self.records = None, 0, 0
            kept = 0.5 ** ((minute["minute"] - self.through) / _HALF_LIFE)
            self.usual_rejected = kept * self.usual_rejected + rejected
            self.usual_records = kept * self.usual_records + records
        elif not self.key:
            self.since = self.since or minute["minute"]
            self.rejected, self.records = self.rejected + rejected, self.records + records
            if self.height >= _THRESHOLD:
                self.key = minute["minute"].isoformat()
                found[self.key] = self._finding(minute, usual)
        self.through = minute["minute"] + timedelta(minutes=1)

    def lapse(self, now: datetime, found: dict[str, Finding]) -> None:
        if self.key and self.last_excess and now >= self.last_excess + REJECTS_OVER_AFTER:
            found[self.key].ended_at = self.last_excess + REJECTS_OVER_AFTER
            self.key, self.height = None, 0

    def _finding(self, minute: Row, usual: float) -> Finding:
        share = self.rejected / self.records
        return Finding(
            signal="rejected_records",
            family="rejects",
            severity="alert",
            began_at=self.since or minute["minute"],
            detected_at=minute["last_at"],
            evidence=Evidence(
                title="Many records are being rejected",
                sentence=f"{self.rejected:,} of {self.records:,} records "
                f"({explain.percent(share)}) could not be read, mostly from the {minute['source']} "
                f"source, against {explain.percent(usual)} normally.",
                inspect='Run ragmon sql "SELECT reason, count(*) FROM rejects GROUP BY ALL"',
                measure="share of records",
                usual=usual,
                observed=share,
            ),
        )


def review(ws: Workspace, now: datetime) -> None:
    stored = drift_state.marks(ws.db)["rejects"]
    surges = _Surges.model_validate_json(stored) if stored else _Surges()
    if not (surges.key or drift_requests.rejected_since(ws.db, surges.through)):
        return
    known = ledger.findings(ws, None, _SOURCE)
    found = {key: one for key, one in known.items() if one.detected_at < surges.through}
    if surges.key:
        found[surges.key].ended_at = None
    settled = stored
    for minute in drift_requests.intake_by_minute(ws.db, surges.through):
        surges.add(minute, found)
        if minute["minute"] <= now - _SETTLING:
            settled = surges.model_dump_json()
    surges.lapse(now, found)
    if surges.through <= now - _SETTLING:
        settled = surges.model_dump_json()
    with ws.db.transaction():
        if settled != stored:
            drift_state.set_rejects_state(ws.db, settled)
        ledger.record(ws, None, _SOURCE, found)
