"""`ragmon demo`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import JsonOption, now, print_json, say, settings, warn

if TYPE_CHECKING:
    from monitor.demo.story import Story
    from monitor.workspace import Workspace

app = typer.Typer()


@app.command()
def demo(
    serve: Annotated[bool, typer.Option(help="Keep serving the pages afterwards.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Show the whole loop on simulated traffic, in a scratch folder, then serve the pages."""
    from monitor.daemon import running
    from monitor.demo.running import scratch_settings, send_live, stop_on_signals
    from monitor.demo.story import Story
    from monitor.logs import configure_logging
    from monitor.web.server import listen
    from monitor.workspace import open_workspace

    stop = stop_on_signals()
    show = _print_results if as_json else _say_results
    with scratch_settings(settings()) as scratch:
        configure_logging(scratch.log)
        if serve:
            # A port that is taken should be said at once, not after the simulation.
            listen(scratch.http).close()
        story = Story(now())
        with open_workspace(scratch) as ws:
            for line in story.play(ws):
                if stop.is_set():
                    return
                (warn if as_json else say)(line)
            if not serve:
                show(ws, story, None)
                return
        with running(scratch) as (ws, scheduler):
            show(ws, story, ws.settings.http.base_url)
            send_live(ws, scheduler, story.traffic, stop)


def _say_results(ws: "Workspace", story: "Story", url: str | None) -> None:
    from monitor.alerts.events import firing
    from monitor.cli.alerts import say_alert
    from monitor.cli.report_view import say_report
    from monitor.demo.traffic import PIPELINE
    from monitor.review.report import weekly_report

    report = weekly_report(ws, PIPELINE, story.broken_week)
    say("\nThe report on the week of the re-index, in short\n")
    say_report(replace(report, reranker=None, segments=[], feedback=[], gaps=[], history=[]))
    say("\nThe incident and the alert, as they would go to Slack\n")
    for alert in reversed(firing(ws)):
        say_alert(alert, url)
    if url:
        say(f"Open the pages      {url}/")
        say(f"Finish the review   {url}/review")
        say(f"See what to write   {url}/gaps")
        say(f"See what to fix     {url}/documents")
        say(f"Compare variants    {url}/compare?tag=variant")
        say(f"See the metrics     {url}/metrics")
        say(f"Try a command       ragmon --data-dir {ws.settings.data_dir} status")
        say("\nSimulated traffic keeps coming. Ctrl-C stops the demo and removes its data.")


def _print_results(ws: "Workspace", story: "Story", url: str | None) -> None:
    from monitor.alerts.events import firing
    from monitor.demo.traffic import PIPELINE
    from monitor.drift.operations import list_incidents
    from monitor.operate.replies import report_reply
    from monitor.review.report import weekly_report

    print_json(
        {
            "url": url,
            "data_dir": ws.settings.data_dir if url else None,
            "incidents": list_incidents(ws),
            "report": report_reply(weekly_report(ws, PIPELINE, story.broken_week)),
            "alerts": [alert.as_json(url or "") for alert in firing(ws)],
        }
    )
