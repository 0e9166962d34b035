"""Settings of the weekly review."""

from typing import Literal

from pydantic import Field, field_validator

from monitor.config.cron import Cron
from monitor.config.section import AbsolutePath, SettingsTable
from monitor.quality.verdict import Rule


class ReviewSettings(SettingsTable):
    """The weekly sample, its labels and the verdict."""

    schedule: Cron = "0 9 * * 1"
    """When last week's sample is drawn, as standard cron in `schedule.timezone`."""
    sample_size: int = Field(default=50, ge=1, le=5000)
    """Requests drawn each week for each pipeline. A top-up is the same size."""
    due_days: float = Field(default=3, gt=0, le=365)
    """Days after the draw at which an unfinished queue gets a reminder."""
    rule: Literal["evidence", "threshold"] = "evidence"
    """`evidence` calls a low week a `drop` only when it is beyond sampling noise. `threshold`
    calls every low week one, and so also many healthy weeks."""
    drop_threshold: float = Field(default=0.05, gt=0, lt=1)
    """How far under the baseline a week is low, as a share of the baseline."""
    baseline_weeks: int = Field(default=8, ge=1)
    """The good weeks from which the baseline is learned before it holds still."""
    passage_url: str | None = None
    """A link to a passage for reviewers, such as `https://wiki.example.com/chunks/{doc_id}`."""
    export_dir: AbsolutePath | None = None
    """Where the weekly job writes its workbooks. By default, `exports` in the data folder."""

    @property
    def verdict_rule(self) -> Rule:
        return Rule(self.drop_threshold, self.baseline_weeks, self.rule == "evidence")

    @field_validator("passage_url")
    @classmethod
    def _is_link_template(cls, url: str | None) -> str | None:
        if url and not (url.startswith(("http://", "https://")) and "{doc_id}" in url):
            raise ValueError("it must start with http:// or https:// and hold {doc_id}")
        return url
