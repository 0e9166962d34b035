"""Every per-request signal."""

import numpy as np

from monitor.drift.signals import (
    changes,
    crowding,
    duplicates,
    outcomes,
    overdue,
    repeats,
    scores,
    silent,
)

SIGNALS = [
    *crowding.SIGNALS,
    *duplicates.SIGNALS,
    *silent.SIGNALS,
    *overdue.SIGNALS,
    *repeats.SIGNALS,
    *scores.SIGNALS,
    *outcomes.SIGNALS,
    *changes.SIGNALS,
]

FAMILY = np.array([signal.family for signal in SIGNALS])
DIFFERS = np.array([signal.differs_by_segment for signal in SIGNALS])
SCORED = np.array([signal in scores.SIGNALS for signal in SIGNALS])
