"""Settings of retention and of scheduled backups."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from monitor.config.cron import Cron
from monitor.config.section import AbsolutePath, SettingsTable

FEWEST_DAYS = 21


class RetentionSettings(SettingsTable):
    """Deleting old requests. Sampled requests, labels, rollups and incidents always stay."""

    days: int | None = Field(default=None, le=36_500)
    """How many days requests and rejects are kept, at least 21. Unset, nothing is deleted."""
    archive_dir: AbsolutePath | None = None
    """A folder where they are written as Parquet before they are deleted."""

    @field_validator("days")
    @classmethod
    def _outlasts_the_review(cls, days: int | None) -> int | None:
        if days is not None and days < FEWEST_DAYS:
            raise ValueError(
                f"must be at least {FEWEST_DAYS}, since a week's sample and its top-up are drawn "
                "from all of its requests in the two weeks after it. Unset, nothing is deleted"
            )
        return days

    @model_validator(mode="after")
    def _archives_only_what_expires(self) -> Self:
        if self.archive_dir and not self.days:
            raise ValueError("archive_dir needs days, since only what expires is archived")
        return self


class BackupSettings(SettingsTable):
    """Backups that the daemon makes by itself."""

    dir: AbsolutePath | None = None
    """A folder for them, best on another disk. Unset, none is made."""
    schedule: Cron = "0 3 * * *"
    """When one is made, as standard cron in `schedule.timezone`."""
    keep: int = Field(default=7, ge=1)
    """How many are kept. An older one is removed once a new one is on disk."""
