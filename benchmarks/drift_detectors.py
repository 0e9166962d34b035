"""The detectors under test. Each takes the same log records and says when it would alert."""

import json
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from scipy.stats import wasserstein_distance

from monitor.config.settings import Settings
from monitor.drift.incidents.ledger import all_findings
from monitor.drift.model import Finding, Incident
from monitor.drift.operations import catch_up, list_incidents
from monitor.ingest.batching import build_batch
from monitor.ingest.parsing import RecordParser
from monitor.ingest.payloads import Payloads
from monitor.store.traffic.append import append
from monitor.workspace import open_workspace


class Product:
    """ragmon with its default settings: validation, the store, and what `ragmon drift` lists."""

    def __init__(self, scratch: Path, history: list[dict]) -> None:
        self._scratch = scratch
        self._history = scratch / "history"
        shutil.rmtree(self._history, ignore_errors=True)
        self.while_learning, _ = _replay(self._history, history)

    def alerts(self, records: list[dict]) -> list[Incident]:
        """The alerts that these records raise, if they follow the history."""
        return self._after(records)[0]

    def findings(self, records: list[dict]) -> list[Finding]:
        """What those alerts are made of, in the order of detection."""
        return self._after(records)[1]

    def _after(self, records: list[dict]) -> list[list]:
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            shutil.copytree(self._history, folder, dirs_exist_ok=True)
            start = datetime.fromisoformat(records[0]["timestamp"])
            found = _replay(Path(folder), records)
            return [[one for one in some if one.detected_at >= start] for some in found]


def mean_top_falls(history: np.ndarray, day: np.ndarray) -> bool:
    return day.mean() < 0.95 * history.mean()


def wasserstein(history: np.ndarray, day: np.ndarray) -> bool:
    """Evidently's default rule for a numeric column of this size."""
    return wasserstein_distance(history, day) >= 0.1 * history.std()


def daily_alarms(rule, history: list[dict], records: list[dict], per_day: int) -> list[int]:
    """After how many requests a rule on the top-1 scores of daily windows goes off."""
    before, after = (
        np.array([(record["retrieval_scores"] or [0])[0] for record in part])
        for part in (history, records)
    )
    ends = range(per_day, len(after) + 1, per_day)
    return [end for end in ends if rule(before, after[end - per_day : end])]


def _replay(folder: Path, records: list[dict]) -> list[list]:
    now = datetime.now(UTC)
    payloads = Payloads("file", [json.dumps(record).encode() for record in records], str)
    with open_workspace(Settings(data_dir=folder)) as ws:
        append(ws.db, build_batch(payloads, RecordParser(ws.settings), now))
        catch_up(ws, now)
        found = list_incidents(ws), all_findings(ws, "default")
        return [[one for one in some if one.severity == "alert"] for some in found]
