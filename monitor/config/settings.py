"""All settings. Each section is a table in the TOML file."""

from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from monitor.config.alerts import AlertmanagerSettings, SlackSettings, WebhookSettings
from monitor.config.core import (
    LogSettings,
    MetricSettings,
    ScheduleSettings,
    ScoreSettings,
    StoreSettings,
)
from monitor.config.drift import DriftSettings
from monitor.config.http import HttpSettings
from monitor.config.ingest import MappingSettings, OtlpSettings, PrivacySettings
from monitor.config.judge import JudgeSettings
from monitor.config.kafka import KafkaSettings, SchemaRegistrySettings
from monitor.config.operate import BackupSettings, RetentionSettings
from monitor.config.replay import GoldenSettings
from monitor.config.review import ReviewSettings
from monitor.config.section import AbsolutePath, SettingsTable


class Settings(SettingsTable):
    data_dir: AbsolutePath = Field(default=Path("~/.local/share/ragmon"), validate_default=True)
    """The folder that holds everything ragmon stores."""

    http: HttpSettings = HttpSettings()
    kafka: KafkaSettings = KafkaSettings()
    schema_registry: SchemaRegistrySettings = SchemaRegistrySettings()
    otlp: OtlpSettings = OtlpSettings()
    mapping: MappingSettings = MappingSettings()
    privacy: PrivacySettings = PrivacySettings()
    scores: ScoreSettings = ScoreSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    review: ReviewSettings = ReviewSettings()
    drift: DriftSettings = DriftSettings()
    golden: GoldenSettings = GoldenSettings()
    judge: JudgeSettings = JudgeSettings()
    slack: SlackSettings = SlackSettings()
    alertmanager: AlertmanagerSettings = AlertmanagerSettings()
    webhook: WebhookSettings = WebhookSettings()
    metrics: MetricSettings = MetricSettings()
    retention: RetentionSettings = RetentionSettings()
    backup: BackupSettings = BackupSettings()
    store: StoreSettings = StoreSettings()
    log: LogSettings = LogSettings()

    @model_validator(mode="after")
    def _backs_up_elsewhere(self) -> Self:
        if self.backup.dir and self.backup.dir.is_relative_to(self.data_dir):
            raise ValueError("backup.dir is in the data folder. Keep backups somewhere else")
        return self

    @model_validator(mode="after")
    def _has_a_token_for_the_registry(self) -> Self:
        if self.schema_registry.oauth and not self.kafka.oauth_token_url:
            raise ValueError("schema_registry.oauth needs kafka.oauth_token_url")
        return self
