"""Settings of drift detection."""

from pydantic import Field

from monitor.config.section import SettingsTable


class DriftSettings(SettingsTable):
    """Detection without labels. It has no thresholds: each pipeline is held to its own history."""

    interval_seconds: float = Field(default=5, ge=0.1)
    """How often the daemon analyses new requests. After a long round it waits longer."""
