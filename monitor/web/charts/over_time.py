"""Charts over time: a pipeline's traffic, and the evidence of an incident."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from monitor.drift.model import Finding, Incident, Mark
from monitor.uptime import Downtime
from monitor.web.charts.geometry import Chart, new_chart, time_ticks
from monitor.web.rendering import local_time, number

Series = Mapping[str, Mapping[datetime, float]]
MOST_LINES, MOST_MARKS = 4, 60


@dataclass(frozen=True)
class Period:
    start: datetime
    end: datetime
    step: timedelta


def traffic_chart(
    measure: str,
    series: Series,
    period: Period,
    zone: tzinfo,
    incidents: Sequence[Incident],
    marks: Sequence[Mark] = (),
    downtimes: Sequence[Downtime] = (),
    *,
    from_zero: bool,
) -> Chart | None:
    """Each value stands for the step that begins at its time. None where there is no value."""
    known = [name for name, values in series.items() if values]
    latest = sorted(known, key=lambda name: max(series[name]))[-MOST_LINES:]
    shown = {name: series[name] for name in known if name in latest}
    if not shown:
        return None
    values = [value for own in shown.values() for value in own.values()]
    chart = new_chart(
        f"{measure} over time, between {number(min(values))} and {number(max(values))}",
        (period.start.timestamp(), period.end.timestamp()),
        [*values, 0] if from_zero else values,
        number,
    )
    chart.x_ticks = time_ticks(chart, zone)
    step = period.step.total_seconds()
    readouts = defaultdict(list)
    for index, (name, own) in enumerate(shown.items()):
        points = [(at.timestamp() + step / 2, value) for at, value in own.items()]
        chart.add_line(name, f"series-{index}", points, gap=1.5 * step)
        for at, value in own.items():
            readouts[at].append(f"{name} {number(value)}")
    for at, parts in readouts.items():
        text = f"{local_time(at, zone)}: {', '.join(parts)}"
        chart.readouts.append(chart.strip((at.timestamp(), at.timestamp() + step), text))
    for incident in incidents:
        ended_at = incident.ended_at or period.end
        if incident.began_at < period.end and ended_at >= period.start:
            span = (incident.began_at.timestamp(), ended_at.timestamp())
            link = f"/incidents/{incident.id}"
            chart.bands.append(chart.strip(span, incident.title, incident.severity, link))
            name = "Incident" if incident.severity == "alert" else "Notice"
            chart.legend[name] = f"{incident.severity} area"
    _add_downtimes(chart, downtimes)
    _add_marks(chart, marks, zone)
    return chart


def evidence_chart(
    finding: Finding, zone: tzinfo, marks: Sequence[Mark] = (), downtimes: Sequence[Downtime] = ()
) -> Chart | None:
    evidence = finding.evidence
    points = sorted((point.at.timestamp(), point.value) for point in evidence.series)
    if not points or points[0][0] == points[-1][0]:
        return None
    write = _share if evidence.is_share else number
    values = [value for _, value in points] + ([] if evidence.usual is None else [evidence.usual])
    chart = new_chart(
        evidence.sentence,
        (points[0][0], points[-1][0]),
        [*values, 0] if evidence.is_share else values,
        write,
    )
    chart.x_ticks = time_ticks(chart, zone)
    chart.add_line(evidence.measure[:1].upper() + evidence.measure[1:], "series-0", points)
    if evidence.usual is not None:
        chart.add_level("Usual", "reference", evidence.usual)
    over = finding.ended_at or finding.recovering_since
    end = over.timestamp() if over else points[-1][0]
    chart.bands.append(chart.strip((finding.began_at.timestamp(), end), "", finding.severity))
    chart.legend["Out of its usual range"] = f"{finding.severity} area"
    half = (points[-1][0] - points[0][0]) / (len(points) - 1) / 2
    for point in evidence.series:
        at, text = point.at.timestamp(), f"{local_time(point.at, zone)}: {write(point.value)}"
        chart.readouts.append(chart.strip((at - half, at + half), text))
    _add_downtimes(chart, downtimes)
    _add_marks(chart, marks, zone)
    return chart


def _add_downtimes(chart: Chart, downtimes: Sequence[Downtime]) -> None:
    for down in downtimes:
        span = down.start.timestamp(), down.end.timestamp()
        if span[1] <= chart.x_range[0] or span[0] >= chart.x_range[1]:
            continue
        if down.requests:
            chart.bands.append(chart.strip(span, "", "caught-up"))
            chart.legend["ragmon was down; requests came later"] = "caught-up area"
            # Under those of the steps, which have figures to show.
            chart.readouts.insert(0, chart.strip(span, down.description))
        else:
            chart.gaps.append(chart.strip(span, ""))
            chart.legend["ragmon was down"] = "gap area"
            chart.readouts.append(chart.strip(span, down.description))


def _add_marks(chart: Chart, marks: Sequence[Mark], zone: tzinfo) -> None:
    start, end = chart.x_range
    for mark in [one for one in marks if start <= one.at.timestamp() <= end][-MOST_MARKS:]:
        at = mark.at.timestamp()
        chart.add_line("Marked change", "mark", [(at, y) for y in chart.y_range])
        half, text = (end - start) / 150, f"{local_time(mark.at, zone)}: {mark.text}"
        chart.readouts.append(chart.strip((at - half, at + half), text))


def _share(value: float) -> str:
    return f"{number(100 * value)}%"
