"""What the worker is given of a week. It imports no store, which the worker would wait for."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import pyarrow as pa

from monitor.quality.score_kinds import Kind
from monitor.weeks import Week

MATCHED_REQUESTS, MATCHED_PASSAGES = 6_000, 3
# Fused ranks and scaled scores say nothing about how good the best passage is.
SIGNS: dict[Kind, int] = {"similarity": 1, "bm25": 1, "distance": -1}


@dataclass(frozen=True)
class WeekContext:
    """What is known of a week apart from its requests. It is quick to read."""

    pipeline: str
    week: Week
    span: tuple[datetime, datetime]
    score_kinds: dict[str, Kind]
    """By embedding model, where its scores tell anything."""
    misses: dict[int, bool]
    """By seq, whether reviewers found no relevant passage near the top."""
    relevance: dict[int, float] = field(compare=False)
    """By seq, the local cross-encoder's."""


@dataclass(frozen=True)
class WeekEvidence:
    context: WeekContext
    requests: pa.Table
    """Each stands for `weight` requests. Any first few rows hold every kind of evidence."""
    texts: dict[int, str]
    current_hashes: dict[str, int]
    earlier: list[tuple[int, list[dict[str, Any]]]]
    """Each week's number of requests and a sample of them, oldest first."""
