"""Alert delivery, as jobs of the daemon. Each channel has its own, so none waits for another."""

from functools import partial

from monitor.alerts.channels import alertmanagers, configured
from monitor.alerts.outbox import deliver, repeat_to_alertmanager
from monitor.config.settings import Settings
from monitor.scheduling import Job


def jobs(settings: Settings) -> list[Job]:
    scheduled = [Job("alerts", partial(deliver, only=[]))]
    for channel in configured(settings):
        scheduled.append(Job(f"alerts/{channel.name}", partial(deliver, only=[channel])))
    for replica in alertmanagers(settings):
        repeat = partial(repeat_to_alertmanager, only=[replica])
        scheduled.append(Job(replica.name, repeat, every_seconds=replica.repeat_seconds))
    return scheduled
