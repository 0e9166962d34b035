"""The channels that the settings ask for. A channel's libraries load only when it is used."""

from typing import TYPE_CHECKING

from monitor.alerts.channel import Channel
from monitor.config.settings import Settings

if TYPE_CHECKING:
    from monitor.alerts.alertmanager import Alertmanager


def configured(settings: Settings) -> list[Channel]:
    slack, base_url = settings.slack, settings.http.base_url
    channels: list[Channel] = []
    if slack.webhook_url:
        from monitor.alerts.slack import SlackWebhook

        channels.append(SlackWebhook(slack.webhook_url, base_url))
    if slack.bot_token and slack.channel:
        from monitor.alerts.slack import SlackBot

        channels.append(SlackBot(slack.bot_token, slack.channel, str(slack.api_url), base_url))
    channels += alertmanagers(settings)
    if settings.webhook.url:
        from monitor.alerts.webhook import Webhook

        channels.append(Webhook(settings.webhook.url, settings.webhook.token, base_url))
    return channels


def alertmanagers(settings: Settings) -> list["Alertmanager"]:
    if not settings.alertmanager.url:
        return []
    from monitor.alerts.alertmanager import Alertmanager

    return [
        Alertmanager(url, settings.http.base_url, "alertmanager" + f"-{number}" * (number > 1))
        for number, url in enumerate(settings.alertmanager.url, 1)
    ]
