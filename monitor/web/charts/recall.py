"""Recall by week, with its interval, baseline and target."""

import math
from collections.abc import Sequence

from monitor.quality.intervals import interval
from monitor.review.history import WeekResult
from monitor.web.charts.geometry import Chart, new_chart
from monitor.web.rendering import VERDICTS, url

WEEKS_SHOWN = 26


def recall_chart(history: Sequence[WeekResult], target: float | None) -> Chart | None:
    """None until a week has a recall. The x values count weeks."""
    weeks = {result.week.monday.toordinal() // 7: result for result in history[-WEEKS_SHOWN:]}
    recalls = {x: result.recall for x, result in weeks.items() if result.recall}
    if not recalls:
        return None
    baselines = {x: result.baseline.value for x, result in weeks.items() if result.baseline}
    lowest = min(0.6, target or 1, *baselines.values(), *(r.low for r in recalls.values()))
    newest = max(recalls)
    chart = new_chart(
        f"Recall by week. {_readout(weeks[newest])}",
        (min(weeks) - 0.5, max(weeks) + 0.5),
        [lowest, 1],
        lambda tick: f"{tick:.1f}",
    )
    every = math.ceil((max(weeks) - min(weeks) + 1) / 9)
    chart.x_ticks = [
        (chart.x(x), str(result.week)[5:])
        for x, result in weeks.items()
        if (max(weeks) - x) % every == 0
    ]
    points = [(x, recall.value) for x, recall in recalls.items()]
    chart.add_line("Recall@5 with its 95% interval", "series-0", points, gap=1)
    steps = [(x + side, value) for x, value in baselines.items() for side in (-0.5, 0.5)]
    chart.add_line("Baseline", "reference", steps)
    if target is not None:
        chart.add_level(f"Target {target:.2f}", "target", target)
    for x, recall in recalls.items():
        words, tone = VERDICTS[weeks[x].verdict]
        style = tone if tone in ("warn", "bad") else "series-0"
        chart.add_dot((x, recall.value), style, (recall.low, recall.high))
        if style == tone:
            chart.legend[words] = f"{tone} point"
    for x, result in weeks.items():
        link = url(f"/reports/{result.week}", pipeline=result.pipeline)
        chart.readouts.append(chart.strip((x - 0.5, x + 0.5), _readout(result), link=link))
    return chart


def _readout(result: WeekResult) -> str:
    recall, words = result.recall, VERDICTS[result.verdict][0]
    if recall is None:
        return f"{result.week}: {words.lower()}"
    return f"{result.week}: {recall.value:.2f} ({interval(recall)}), {words.lower()}"
