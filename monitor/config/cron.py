"""Standard cron expressions. APScheduler reads some fields differently, so they are translated."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated, Any

from pydantic import AfterValidator

_WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


def next_run(expression: str, zone: tzinfo, after: datetime) -> datetime:
    """The first time later than `after` at which the expression fires, in UTC."""
    fields = _fields(expression)
    trigger = _trigger(fields, zone)
    while True:
        after = after.astimezone(UTC).replace(microsecond=0) + timedelta(seconds=1)
        fires: datetime | None = trigger.get_next_fire_time(None, after)
        if fires is None:
            raise ValueError("it names a day that never comes")
        after = fires.astimezone(UTC)
        # When clocks go back, a job at a fixed hour runs only the first time round.
        if not after.astimezone(zone).fold or fields[1].startswith("*"):
            return after


def _fields(expression: str) -> list[str]:
    text = expression.strip().lower()
    fields = _SHORTHANDS.get(text, text).split()
    if len(fields) != 5:
        raise ValueError("it needs five fields: minute, hour, day of month, month and weekday")
    return fields


def _trigger(fields: list[str], zone: tzinfo) -> Any:
    from apscheduler.triggers.combining import OrTrigger
    from apscheduler.triggers.cron import CronTrigger

    minute, hour, day, month, weekday = fields
    times = {"minute": minute, "hour": hour, "month": month, "timezone": zone}
    weekdays = ",".join(_WEEKDAYS[n % 7] for part in weekday.split(",") for n in _weekdays(part))
    if day.startswith("*") or weekday.startswith("*"):
        return CronTrigger(day=day, day_of_week=weekdays, **times)
    # In cron, naming both a day of the month and a weekday means either.
    return OrTrigger([CronTrigger(day=day, **times), CronTrigger(day_of_week=weekdays, **times)])


def _weekdays(part: str) -> range:
    numbered = re.sub("|".join(_WEEKDAYS), lambda name: str(_WEEKDAYS.index(name[0])), part)
    match = re.fullmatch(r"([0-7])(?:-([0-7]))?(?:/([1-7]))?", numbered.replace("*", "0-6"))
    if match:
        first = int(match[1])
        last = int(match[2]) if match[2] else 7 if match[3] else first
        if days := range(first, (7 if first and not last else last) + 1, int(match[3] or 1)):
            return days
    raise ValueError(f"{part!r} is not a weekday or a range of them")


def _checked(expression: str) -> str:
    try:
        next_run(expression, UTC, datetime(2000, 1, 1, tzinfo=UTC))
    except ValueError as error:
        raise ValueError(f"{expression!r} is not a cron expression: {error}") from None
    return expression


Cron = Annotated[str, AfterValidator(_checked)]
