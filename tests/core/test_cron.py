from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from monitor.config.cron import next_run


def test_a_night_job_is_not_due_again_in_the_hour_that_repeats():
    second_round = datetime(2026, 10, 25, 1, 10, tzinfo=UTC)
    due = next_run("30 2 * * *", ZoneInfo("Europe/Berlin"), second_round)
    assert due == datetime(2026, 10, 26, 1, 30, tzinfo=UTC)


@pytest.mark.parametrize(("weekdays", "day"), [("sun-sun", 13), ("0-0", 13), ("6-0", 12)])
def test_a_range_may_end_on_sunday(weekdays, day):
    assert next_run(f"0 9 * * {weekdays}", UTC, datetime(2026, 12, 7, tzinfo=UTC)).day == day


@pytest.mark.parametrize("expression", ["0 9 30 2 *", "0 9 31 4 *", "0 0 9 * * 1"])
def test_a_day_that_never_comes_or_a_sixth_field_is_refused(expression):
    with pytest.raises(ValueError):
        next_run(expression, UTC, datetime(2026, 1, 1, tzinfo=UTC))
