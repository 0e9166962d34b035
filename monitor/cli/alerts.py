"""`ragmon alerts`."""

import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import JsonOption, call, local_clock, print_json, print_table, say

if TYPE_CHECKING:
    from monitor.alerts.events import Alert
    from monitor.alerts.overview import Overview

app = typer.Typer()

_WIDTH = 94


@app.command()
def alerts(
    pipeline: Annotated[str | None, typer.Option(help="Show this pipeline only.")] = None,
    limit: Annotated[
        int, typer.Option(min=1, max=100_000, help="How many of the latest events to list.")
    ] = 20,
    as_json: JsonOption = False,
) -> None:
    """Show what is firing, the latest events, and what is not delivered yet."""
    from monitor.alerts.overview import overview

    found = call(overview, pipeline, limit)
    if as_json:
        print_json(
            {
                "firing": [alert.as_json(found.base_url) for alert in found.firing],
                "events": [event.as_json(found.base_url) for event in found.events],
                "channels": found.channels,
            }
        )
        return
    _show_firing(found)
    _show_events(found)
    _show_channels(found)


def say_alert(alert: "Alert", base_url: str | None) -> None:
    """Links are left out without a `base_url`."""
    say(f"{alert.severity.upper()} since {local_clock()(alert.since)}: {alert.message.title}")
    for line in alert.message.lines:
        # Ids stay whole, so that they can be copied.
        wrapped = textwrap.fill(line, _WIDTH, break_long_words=False, break_on_hyphens=False)
        say(textwrap.indent(wrapped, "  "))
    for label, url in alert.message.absolute_links(base_url) if base_url else []:
        say(f"  {label}: {url}")
    say()


def _show_firing(found: "Overview") -> None:
    if not found.firing:
        say("Nothing is firing.\n")
    for alert in found.firing:
        say_alert(alert, found.base_url)


def _show_events(found: "Overview") -> None:
    if found.events:
        shown = local_clock()
        rows = [
            (shown(e.at), e.severity if e.kind == "firing" else e.kind, e.message.title)
            for e in found.events
        ]
        print_table(["When", "Event", "Title"], rows)
        say()


def _show_channels(found: "Overview") -> None:
    if not found.channels:
        say("Alerts are sent nowhere. To send them, run the daemon with slack.webhook_url set.")
    for backlog in found.channels:
        if backlog.oldest:
            waiting = f"{backlog.waiting} waiting, the oldest since {local_clock()(backlog.oldest)}"
            say(f"{backlog.channel}: {waiting}. {backlog.last_error or ''}".rstrip())
        else:
            say(f"{backlog.channel}: everything is delivered.")
