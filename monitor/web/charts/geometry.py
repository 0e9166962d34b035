"""The geometry of a chart. Places are percentages, so that it fits any width with no script."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta, tzinfo
from itertools import count, takewhile

XY = tuple[float, float]


@dataclass(frozen=True)
class Line:
    style: str
    path: str


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    style: str
    interval: XY | None


@dataclass(frozen=True)
class Strip:
    """A stretch of the x axis, over the chart's whole height."""

    x: float
    width: float
    text: str
    style: str = ""
    link: str | None = None


@dataclass
class Chart:
    description: str
    x_range: XY
    y_range: XY
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    bands: list[Strip] = field(default_factory=list)
    gaps: list[Strip] = field(default_factory=list)
    """Where nothing is known. They hide the lines."""
    readouts: list[Strip] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)
    """From each name to its style."""

    def x(self, value: float) -> float:
        return _place(value, self.x_range)

    def y(self, value: float) -> float:
        return round(100 - _place(value, self.y_range), 2)

    def add_line(self, name: str, style: str, points: Sequence[XY], gap: float = math.inf) -> None:
        """The line breaks where points are more than `gap` apart: missing is not a slope."""
        runs: list[list[XY]] = []
        for point in points:
            if not runs or point[0] - runs[-1][-1][0] > gap:
                runs.append([])
            runs[-1].append(point)
        for run in runs:
            if len(run) == 1:
                self.add_dot(run[0], f"{style} lone")
        path = "".join("M" + " ".join(f"{self.x(x)},{self.y(y)}" for x, y in run) for run in runs)
        if path:
            self.lines.append(Line(style, path))
            self.legend[name] = style

    def add_level(self, name: str, style: str, value: float) -> None:
        self.add_line(name, style, [(x, value) for x in self.x_range])

    def add_dot(self, point: XY, style: str, interval: XY | None = None) -> None:
        ends = interval and (self.y(interval[0]), self.y(interval[1]))
        self.dots.append(Dot(self.x(point[0]), self.y(point[1]), style, ends))

    def strip(self, span: XY, text: str, style: str = "", link: str | None = None) -> Strip:
        left, right = map(self.x, span)
        width = max(round(right - left, 2), 0.4)
        return Strip(min(left, 100 - width), width, text, style, link)


def new_chart(
    description: str, x_range: XY, values: Iterable[float], write: Callable[[float], str]
) -> Chart:
    """With a y axis of round figures that covers the values."""
    ticks = round_ticks(list(values))
    chart = Chart(description, x_range, (ticks[0], ticks[-1]))
    chart.y_ticks = [(chart.y(tick), write(tick)) for tick in ticks]
    return chart


def round_ticks(values: Sequence[float]) -> list[float]:
    low, high = (max(-1e300, min(1e300, end)) for end in (min(values), max(values)))
    # A nearly flat line gets room around it, or noise would look like a collapse.
    least_span = max(abs(low), abs(high), 1e-300) / 10 if low or high else 1
    if high - low < least_span:
        middle = (low + high) / 2
        floor = 0.0 if low >= 0 else -math.inf
        low = max(floor, middle - least_span / 2)
        high = low + least_span
    magnitude = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(m * magnitude for m in (1, 2, 5, 10, 20) if (high - low) / (m * magnitude) <= 5)
    first, last = math.floor(round(low / step, 6)), math.ceil(round(high / step, 6))
    return [n * step for n in range(first, last + 1)]


def time_ticks(chart: Chart, zone: tzinfo) -> list[tuple[float, str]]:
    """For a chart whose x values are epoch seconds."""
    start, end = (datetime.fromtimestamp(x, zone) for x in chart.x_range)
    steps = [timedelta(minutes=m) for m in (1, 5, 15, 30, 60, 120, 240, 360, 720, 1440)]
    step = next((s for s in steps if end - start <= 7 * s), None)
    step = step or timedelta(days=math.ceil((end - start) / timedelta(days=7)))
    midnight = datetime.combine(start.date(), time(), zone)
    ticks = takewhile(lambda tick: tick <= end, (midnight + n * step for n in count()))
    return [
        (chart.x(t.timestamp()), f"{t:%H:%M}" if t.time() != time() else f"{t.day} {t:%b}")
        for t in ticks
        if t >= start
    ]


def _place(value: float, bounds: XY) -> float:
    share = (value - bounds[0]) / (bounds[1] - bounds[0])
    return round(100 * max(0.0, min(1.0, share)), 2)
