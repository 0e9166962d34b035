"""Settings of the daemon itself and of the store."""

import re
from pathlib import Path
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, SecretStr, field_validator, model_validator

from monitor.config.section import SettingsTable
from monitor.quality.score_kinds import DeclaredKind
from monitor.resources import LEAST_QUERY_MIB, MIB_A_THREAD, query_memory_mib, store_memory_mib


class ScheduleSettings(SettingsTable):
    """The calendar."""

    timezone: ZoneInfo = ZoneInfo("UTC")
    """The IANA time zone of weeks and cron expressions, such as `Europe/Berlin`."""


class StoreSettings(SettingsTable):
    """The database."""

    postgres_url: SecretStr | None = None
    """With `lake_url`, selects the store that replicas share, as in
    `postgresql://ragmon:PASSWORD@db/ragmon`. It needs the extra `cluster`."""
    lake_url: str | None = None
    """The shared store's Delta table of requests: `s3://bucket/path`, another object store, or a
    folder."""
    memory_limit_mb: int = Field(default_factory=store_memory_mib, ge=MIB_A_THREAD)
    """Memory that the database may use for its cache and queries, in MiB. It runs a thread for each
    128, up to the number of cores. Unset, it is 128 for each core, from 256 to 1,024, and at most a
    quarter of the container's or machine's memory."""
    sql_timeout_seconds: float = Field(default=60, gt=0)
    """How long a `ragmon sql` query may run."""
    export_timeout_seconds: float = Field(default=3600, gt=0)
    """How long `ragmon sql -o` may run."""
    sql_memory_mb: int = Field(default_factory=query_memory_mib, ge=LEAST_QUERY_MIB)
    """Memory that the process of a `ragmon sql` query may use, in MiB. Unset, it is a third of the
    container's or machine's memory, from 384 to 768."""
    sql_disk_mb: int = Field(default=2048, ge=0)
    """Temporary files that a `ragmon sql` query may write in the data folder, in MiB. It never gets
    over half of the room that is free."""

    @property
    def is_shared(self) -> bool:
        return self.postgres_url is not None

    @field_validator("lake_url")
    @classmethod
    def _absolute(cls, url: str | None) -> str | None:
        if url and re.search(r"://(.*:.*@|.*\?)", url):
            raise ValueError("must hold no keys. Set them in the environment, as AWS_ACCESS_KEY_ID")
        return url and (url if "://" in url else str(Path(url).expanduser().absolute()))

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if self.is_shared != bool(self.lake_url):
            raise ValueError("postgres_url and lake_url must be set together")
        return self


class ScoreSettings(SettingsTable):
    """What logged scores mean."""

    kind: DeclaredKind = "auto"
    """`similarity`, `distance`, `bm25` (or any unbounded score), `rrf`, `scaled` (the top one is
    always 1), or `auto` to tell from the logged scores."""
    pipelines: dict[str, DeclaredKind] = Field(default_factory=dict)
    """The kind for single pipelines, such as `{ support = "distance" }`."""


class MetricSettings(SettingsTable):
    """The Prometheus export."""

    window_seconds: int = Field(default=900, ge=1)
    """How far back the gauges of recent traffic look."""


class LogSettings(SettingsTable):
    """The daemon's own log, on standard error."""

    level: Literal["debug", "info", "warning", "error"] = "info"
    """The least severe level that is written."""
    format: Literal["auto", "json", "text"] = "auto"
    """`auto` is text on a terminal and JSON Lines elsewhere."""
