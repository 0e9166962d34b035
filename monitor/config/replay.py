"""Replaying a golden set against a live retriever."""

from typing import Any, Self

from pydantic import Field, SecretStr, field_validator, model_validator

from monitor.config.alerts import SecretUrl
from monitor.config.cron import Cron
from monitor.config.section import AbsolutePath, SettingsTable
from monitor.quality.metric_names import DEFAULT_MAX_DROP, checked_limits


class ReplaySettings(SettingsTable):
    endpoint: SecretUrl = None
    """The retriever's URL, to which each question is POSTed. Setting it turns replay on."""
    file: AbsolutePath | None = None
    """The golden set, read anew for each replay. Without one, reviewed requests are replayed."""
    headers: dict[str, SecretStr] = Field(default_factory=dict)
    """Headers for the endpoint, such as `Authorization`."""
    body: dict[str, Any] | None = None
    """What to POST in place of `query` and `k`. "$query", "$k" and "$tenant" are filled in."""
    schedule: Cron = "0 6 * * *"
    """When to replay, as a cron expression."""
    floors: dict[str, float] = Field(default_factory=dict)
    """The lowest passing value of each metric, such as `{"recall@5" = 0.85, mrr = 0.70}`."""
    ceilings: dict[str, float] = Field(default_factory=dict)
    """The highest passing value of each metric, such as `{false_confidence = 0.2}`."""
    max_drop: float = Field(DEFAULT_MAX_DROP, ge=0, lt=1)
    """How far recall@5 may fall from the last passing replay, as a share of it."""
    concurrency: int = Field(4, ge=1, le=256)
    """How many questions are asked at once."""
    timeout_seconds: float = Field(30, gt=0, le=3600)
    """How long to wait for each question."""

    @field_validator("floors")
    @classmethod
    def _known_floors(cls, limits: dict[str, float]) -> dict[str, float]:
        return checked_limits(limits, ceilings=False)

    @field_validator("ceilings")
    @classmethod
    def _known_ceilings(cls, limits: dict[str, float]) -> dict[str, float]:
        return checked_limits(limits, ceilings=True)


class GoldenSettings(ReplaySettings):
    pipeline: str | None = None
    """The pipeline that the endpoint serves. May be left out where there is only one."""
    pipelines: dict[str, ReplaySettings] = Field(default_factory=dict)
    """For several retrievers: a table for each pipeline, with the keys above."""

    @model_validator(mode="after")
    def _each_pipeline_has_one_endpoint(self) -> Self:
        for name, replay in self.pipelines.items():
            if not replay.endpoint:
                raise ValueError(f"pipelines.{name} needs an endpoint")
        if self.endpoint and self.pipelines and self.pipeline in (None, *self.pipelines):
            raise ValueError("beside pipelines, endpoint needs a pipeline of its own")
        return self
