"""Alert delivery, as jobs of the daemon."""

from monitor.alerts.outbox import deliver, repeat_to_alertmanager
from monitor.config.settings import Settings
from monitor.scheduling import Job


def jobs(settings: Settings) -> list[Job]:
    scheduled = [Job("alerts", deliver, every_seconds=1)]
    if settings.alertmanager.url:
        scheduled.append(Job("alertmanager", repeat_to_alertmanager, every_seconds=60))
    return scheduled
