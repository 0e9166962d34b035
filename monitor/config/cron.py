"""Standard cron expressions."""

import re
from datetime import UTC, datetime, tzinfo
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}
# cronsim knows a Sunday that ends a range only as 7.
_TO_SUNDAY = re.compile(r"(?<!sun)(?<!0)-(sun|0)\b(?=\S*$)")


def next_run(expression: str, zone: tzinfo, after: datetime) -> datetime:
    """The first time later than `after` at which the expression fires, in UTC."""
    text = expression.strip().lower()
    text = _TO_SUNDAY.sub("-7", _SHORTHANDS.get(text, text))
    if len(text.split()) != 5:
        raise ValueError("it needs five fields: minute, hour, day of month, month and weekday")
    try:
        runs = CronSim(text, after.astimezone(zone))
    except CronSimError as error:
        raise ValueError(str(error).lower()) from None
    for run in runs:
        # In the hour that repeats when clocks go back, cronsim can answer with the first round.
        if run.astimezone(UTC) > after:
            return run.astimezone(UTC)
    raise ValueError("it names a day that never comes")


def _checked(expression: str) -> str:
    try:
        next_run(expression, UTC, datetime(2000, 1, 1, tzinfo=UTC))
    except ValueError as error:
        raise ValueError(f"{expression!r} is not a cron expression: {error}") from None
    return expression


Cron = Annotated[str, AfterValidator(_checked)]
