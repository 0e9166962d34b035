"""How a metric is declared and given values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from monitor.workspace import Workspace


@dataclass(frozen=True)
class Buckets:
    """A histogram's value: how many observations were at most each bound, infinity last."""

    at_most: Sequence[tuple[float, int]]
    total: float


@dataclass(frozen=True)
class Metric:
    name: str
    """As it is scraped, so a counter's ends in `_total`."""
    kind: Literal["gauge", "counter", "histogram"]
    help: str
    labels: tuple[str, ...] = ()

    def __call__(self, value: float | Buckets | None, **labels: str | None) -> "Sample":
        """A value of None or NaN is not known, and is left out of the scrape."""
        return Sample(self, tuple(labels[name] or "" for name in self.labels), value)


@dataclass(frozen=True)
class Sample:
    metric: Metric
    labels: tuple[str, ...]
    value: float | Buckets | None


@dataclass(frozen=True)
class Collector:
    """Metrics that are read together, in the background, so that a scrape never waits for them."""

    metrics: Sequence[Metric]
    collect: Callable[[Workspace, datetime], Iterable[Sample]]
    every_seconds: float = 2
    """0 for one that reads only memory, which is done at each scrape."""
    is_urgent: bool = True
    """Otherwise it rests for longer, since its values seldom change and cost much."""
    per_replica: bool = False
    """Otherwise they are the store's figures, which only the leader exports."""
    take_over: Callable[[Workspace, datetime], object] = lambda ws, now: None
    """Called before `collect`, where another replica has exported them meanwhile."""
