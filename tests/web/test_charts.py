from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from monitor.web.charts.geometry import Chart, round_ticks, time_ticks


def test_ticks_are_round_figures():
    assert round_ticks([3, 97]) == [0, 20, 40, 60, 80, 100]
    assert [round(tick, 2) for tick in round_ticks([0.8, 0.801])] == [
        0.76,
        0.78,
        0.8,
        0.82,
        0.84,
        0.86,
    ]


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=4))
def test_a_few_rising_ticks_cover_any_values(values):
    ticks = round_ticks(values)
    assert 2 <= len(ticks) <= 8
    assert ticks == sorted(set(ticks))
    slack = (ticks[-1] - ticks[0]) * 1e-5
    assert all(ticks[0] - slack <= v <= ticks[-1] + slack for v in values if abs(v) < 1e299)


def test_a_line_breaks_where_there_is_no_data():
    chart = Chart("", (0, 10), (0, 1))
    chart.add_line("top", "series-0", [(0, 0), (1, 1), (5, 0.5), (9, 1), (10, 1)], gap=1)
    assert chart.lines[0].path == "M0.0,100.0 10.0,0.0M50.0,50.0M90.0,0.0 100.0,0.0"
    assert [(dot.x, dot.y) for dot in chart.dots] == [(50, 50)]


def test_time_is_marked_in_the_configured_zone():
    start = datetime(2026, 3, 2, 20, tzinfo=UTC)
    chart = Chart("", (start.timestamp(), (start + timedelta(hours=6)).timestamp()), (0, 1))
    labels = [label for _, label in time_ticks(chart, ZoneInfo("Europe/Berlin"))]
    assert labels == ["21:00", "22:00", "23:00", "3 Mar", "01:00", "02:00", "03:00"]
