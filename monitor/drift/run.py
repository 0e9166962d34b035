"""What a pipeline's scan takes from the store, and what it leaves there."""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

from monitor.drift import checkpoint, marks
from monitor.drift.incidents import findings, ledger
from monitor.drift.sample import to_datetime, to_time
from monitor.drift.scan import Scanned, ScanStart
from monitor.store.state import drift_state
from monitor.store.state.drift_state import Kept, Position
from monitor.store.state.marks import replace_noticed
from monitor.store.traffic import drift_requests
from monitor.store.traffic.drift_requests import Names
from monitor.workspace import Workspace

_SOURCE = "requests"
_MARK = itemgetter("marked_at", "text", "noticed_at")


@dataclass(frozen=True)
class DetectorRun:
    ws: Workspace
    pipeline: str
    kept: Kept
    start: Position
    form: str

    def load(self) -> ScanStart:
        scores, state = self.ws.settings.scores, None
        if self.start in self.kept.checkpoints:
            state = drift_state.load_checkpoint(self.ws.db, self.pipeline, self.start, self.form)
        acceptances = [
            (to_time(since), [(row["test"] or row["family"], row["segment_key"]) for row in rows])
            for since, rows in groupby(self.kept.acceptances, lambda row: row["since"])
        ]
        declared = scores.pipelines.get(self.pipeline, scores.kind)
        return ScanStart(state, acceptances, None if declared == "auto" else declared == "distance")

    def save(self, scanned: Scanned, names: Names) -> None:
        """Takes the write lock only where something has changed."""
        ws, pipeline, resumed = self.ws, self.pipeline, to_datetime(self.start.time)
        stored = ledger.found_by(_SOURCE, self.kept.findings)
        found = {key: one for key, one in stored.items() if one.detected_at <= resumed}
        for key in found.keys() - scanned.followed:
            # The detector has started afresh, or an acceptance has ended it.
            found[key] = found[key].model_copy(update={"ended_at": found[key].ended_at or resumed})
        found |= {key: findings.finding(*seen, names) for key, seen in scanned.seen.items()}
        marked = marks.automatic(pipeline, scanned.changes, names)
        was_marked = [row for row in self.kept.marks if row["noticed_at"] > resumed]
        remarked = sorted(map(_MARK, marked)) != sorted(map(_MARK, was_marked))
        rewound = self.kept.furthest > self.start
        if not (rewound or scanned.checkpoint or remarked or found != stored):
            return
        with ws.db.transaction():
            if rewound:
                drift_state.drop_checkpoints_after(ws.db, pipeline, self.start)
            if scanned.checkpoint:
                reached, state = scanned.checkpoint
                earlier = [at for at in self.kept.checkpoints if at <= self.start]
                drift_state.save_checkpoint(
                    ws.db, pipeline, Position(*reached), self.form, state, earlier
                )
            if remarked:
                replace_noticed(ws.db, pipeline, resumed, marked)
            ledger.record(ws, pipeline, _SOURCE, found, regardless=remarked)


def checkpoint_format(ws: Workspace) -> str:
    return f"{checkpoint.FORMAT}-{drift_requests.hash_edition(ws.db)}"
