"""The detectors under test. Each takes the same log records and says when it would alert."""

import json
import shutil
import tempfile
from bisect import bisect_right
from datetime import UTC, datetime
from math import inf
from pathlib import Path
from statistics import fmean, median

import numpy as np
from scipy.stats import wasserstein_distance

from monitor.config.settings import Settings
from monitor.drift.incidents.ledger import all_findings
from monitor.drift.model import Incident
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

    def after(self, records: list[dict]) -> tuple[list[Incident], dict[str, int]]:
        """The alerts that follow, and after how many of these records each test raised its own."""
        times = [datetime.fromisoformat(record["timestamp"]) for record in records]
        with tempfile.TemporaryDirectory(dir=self._scratch) as folder:
            shutil.copytree(self._history, folder, dirs_exist_ok=True)
            incidents, findings = (
                [one for one in found if one.detected_at >= times[0]]
                for found in _replay(Path(folder), records)
            )
        return incidents, {one.test: bisect_right(times, one.detected_at) for one in findings[::-1]}


def show_ablation(faults: list[dict[str, int]], within: int) -> None:
    """What is left of the catches without each test's alerts."""
    for left_out in ["", *sorted(set().union(*faults))]:
        delays = [
            min((n for test, n in one.items() if test != left_out), default=inf) for one in faults
        ]
        caught, capped = sum(n <= within for n in delays), fmean(min(n, within) for n in delays)
        name = f"Without {left_out}" if left_out else "With every test"
        print(f"{name:24} caught {caught}, median {median(delays):,.0f}, mean {capped:,.0f}")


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
