"""All settings. Each section is a table in the TOML file."""

from pathlib import Path

from pydantic import Field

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
from monitor.config.kafka import KafkaSettings
from monitor.config.operate import RetentionSettings
from monitor.config.replay import GoldenSettings
from monitor.config.review import ReviewSettings
from monitor.config.section import AbsolutePath, Section


class Settings(Section):
    data_dir: AbsolutePath = Field(default=Path("~/.local/share/ragmon"), validate_default=True)
    """The folder that holds everything ragmon stores."""

    http: HttpSettings = HttpSettings()
    kafka: KafkaSettings = KafkaSettings()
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
    store: StoreSettings = StoreSettings()
    log: LogSettings = LogSettings()
