"""Scheduled work."""

from monitor.config.settings import Settings
from monitor.scheduling import Job


def jobs(settings: Settings) -> list[Job]:
    return []
