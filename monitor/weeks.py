"""ISO weeks, written 2026-W50."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from monitor.errors import InputError


@dataclass(frozen=True, order=True)
class Week:
    monday: date

    @classmethod
    def parse(cls, text: str) -> "Week":
        match = re.fullmatch(r"([12]\d{3})-?W(\d{1,2})", text.strip(), re.IGNORECASE)
        if not match:
            raise InputError(f"{text!r} is not a week. Write it like 2026-W50.")
        try:
            return cls(date.fromisocalendar(int(match[1]), int(match[2]), 1))
        except ValueError:
            raise InputError(f"{match[1]} has no week {match[2]}.") from None

    @classmethod
    def containing(cls, instant: datetime, zone: tzinfo) -> "Week":
        day = instant.astimezone(zone).date()
        return cls(day - timedelta(days=day.weekday()))

    @property
    def sunday(self) -> date:
        return self.monday + timedelta(days=6)

    def shift(self, weeks: int) -> "Week":
        return Week(self.monday + timedelta(weeks=weeks))

    def start(self, zone: tzinfo) -> datetime:
        return datetime.combine(self.monday, time(), zone).astimezone(UTC)

    def end(self, zone: tzinfo) -> datetime:
        """The first instant after the week."""
        return self.shift(1).start(zone)

    def __str__(self) -> str:
        year, number, _ = self.monday.isocalendar()
        return f"{year}-W{number:02d}"
