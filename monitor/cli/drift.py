"""`ragmon drift`, and what can be done about an incident."""

import getpass
import re
import textwrap
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import (
    JsonOption,
    call,
    counting,
    local_clock,
    now,
    open_session,
    print_json,
    print_table,
    say,
)
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.drift.model import Incident

_LEARNING_SHOWN = 10

app = typer.Typer()
commands = typer.Typer(invoke_without_command=True)
app.add_typer(commands, name="drift")

IdArgument = Annotated[int, typer.Argument(metavar="ID", help="As `ragmon drift` lists it.")]
ByOption = Annotated[
    str | None, typer.Option("--by", help="Who did it. Your login name by default.")
]
_MINUTES = {"m": 1, "h": 60, "d": 24 * 60, "w": 7 * 24 * 60}


@commands.callback()
def drift(
    context: typer.Context,
    pipeline: Annotated[str | None, typer.Option(help="Only this pipeline's incidents.")] = None,
    open_only: Annotated[bool, typer.Option("--open", help="Only those not yet ended.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the incidents found in all stored traffic, without labels. Sends nothing."""
    if context.invoked_subcommand:
        return
    from monitor.drift import operations
    from monitor.pipelines import choose_pipeline
    from monitor.replay.known_answers import watch_known_answers

    with open_session() as session, counting("Analysing requests", shown=not as_json) as progress:
        session.report_progress_to(progress)
        if pipeline:
            session.call(choose_pipeline, pipeline)
        session.call(operations.catch_up, now())
        session.call(watch_known_answers)
        incidents = session.call(operations.list_incidents, pipeline, open_only=open_only)
        learning = session.call(operations.still_learning, pipeline)
    if as_json:
        from monitor.operate.replies import listed_incident

        print_json([listed_incident(incident, now()) for incident in incidents])
    else:
        _list(incidents, learning)


@commands.command()
def show(incident_id: IdArgument, as_json: JsonOption = False) -> None:
    """Show an incident with its evidence."""
    from monitor.drift.operations import get_incident
    from monitor.operate.replies import incident_reply

    incident = call(get_incident, incident_id)
    if as_json:
        print_json(incident_reply(incident, now()))
        return
    _describe(incident)
    say()
    when = local_clock()
    rows = [
        (when(f.detected_at), when(f.ended_at), f.signal, f.evidence.sentence)
        for f in incident.findings
    ]
    print_table(["Detected", "Ended", "Signal", "Evidence"], rows)


@commands.command()
def acknowledge(incident_id: IdArgument, by: ByOption = None, as_json: JsonOption = False) -> None:
    """Record that someone is on an incident. It stays open until it recovers."""
    from monitor.drift import operations

    incident = call(operations.acknowledge, incident_id, by=by or getpass.getuser(), now=now())
    _confirm(incident, f"acknowledged by {incident.acknowledged_by}", as_json)


@commands.command()
def silence(
    incident_id: IdArgument,
    duration: Annotated[
        str, typer.Option("--for", help="Such as 30m, 12h, 3d or 1w. 0h lifts a silence.")
    ] = "1d",
    by: ByOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send no alert for this fault for a while, even if it returns, unless it gets worse."""
    from monitor.drift import operations

    parts = re.fullmatch(r"(\d{1,4}(?:\.\d+)?) *([mhdw])", duration.strip().lower())
    if not parts:
        raise InputError(f"--for takes a duration such as 30m, 12h, 3d or 1w, not {duration!r}.")
    at = now()
    until = at + timedelta(minutes=float(parts[1]) * _MINUTES[parts[2]])
    incident = call(
        operations.silence, incident_id, by=by or getpass.getuser(), until=until, now=at
    )
    _confirm(
        incident,
        f"silenced until {local_clock()(until)}" if until > at else "not silenced",
        as_json,
    )


@commands.command()
def accept(
    incident_ids: Annotated[
        list[int], typer.Argument(metavar="ID...", help="As `ragmon drift` lists them.")
    ],
    by: ByOption = None,
    as_json: JsonOption = False,
) -> None:
    """End an incident by taking its fault, in its segment, for the new normal."""
    from monitor.drift import operations

    first, *others = incident_ids
    incident = call(
        operations.accept, first, by=by or getpass.getuser(), now=now(), along_with=others
    )
    _confirm(incident, "accepted as the new normal", as_json)


@app.command()
def mark(
    text: Annotated[str, typer.Argument(help="What changed, such as 'Deployed 4.2'.")],
    pipeline: Annotated[str | None, typer.Option(help="Only this pipeline changed.")] = None,
    at: Annotated[
        str | None, typer.Option(help="When, as in 2026-01-19T09:30Z. Now by default.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Record a deploy, a re-index or another change, for charts and incidents to show."""
    from monitor.drift import marks

    try:
        when = datetime.fromisoformat(at) if at else now()
    except ValueError:
        raise InputError(f"--at takes a time such as 2026-01-19T09:30Z, not {at!r}.") from None
    made = call(marks.add, text, when.replace(tzinfo=when.tzinfo or UTC), pipeline)
    if as_json:
        print_json(made.model_dump())
    else:
        say(f"Marked at {local_clock()(made.at)}: {made.text}")


@commands.command("marks")
def list_marks(
    pipeline: Annotated[str | None, typer.Option(help="Only this pipeline's marks.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the changes that were marked, by people or by ragmon."""
    from monitor.drift import marks

    found, when = call(marks.list_marks, pipeline), local_clock()
    if as_json:
        print_json([one.model_dump() for one in found])
    elif found:
        rows = [(when(one.at), one.pipeline or "all", one.text) for one in found]
        print_table(["When", "Pipeline", "What"], rows)
    else:
        say("No marks. Add one with: ragmon mark TEXT")


def _list(incidents: list["Incident"], learning: dict[str, int]) -> None:
    if incidents:
        at, when = now(), local_clock()
        rows = [
            (
                i.id,
                i.severity,
                i.status(at),
                i.pipeline,
                when(i.detected_at),
                when(i.ended_at),
                i.title,
            )
            for i in incidents
        ]
        print_table(["ID", "Severity", "Status", "Pipeline", "Detected", "Ended", "What"], rows)
        for incident in incidents:
            if incident.severity == "alert" and not incident.ended_at:
                say()
                _describe(incident)
        say("\nFor an incident's evidence: ragmon drift show ID")
    else:
        say("No incidents.")
    for pipeline, requests in islice(learning.items(), _LEARNING_SHOWN):
        say(f"Pipeline {pipeline} has only {requests:,} requests, too few to judge it by.")
    if (others := len(learning) - _LEARNING_SHOWN) > 0:
        say(f"The same holds for {others:,} more.")


def _describe(incident: "Incident") -> None:
    where = f" in pipeline {incident.pipeline}" if incident.pipeline else ""
    status: str = incident.status(now())
    by = {"accepted": incident.accepted_by, "acknowledged": incident.acknowledged_by}.get(status)
    say(f"Incident {incident.id}{where}: {incident.severity}, {status}{f' by {by}' if by else ''}")
    paragraphs = [incident.summary, f"Inspect first: {incident.inspect}"]
    if incident.examples:
        ids = ", ".join(example.request_id for example in incident.examples)
        paragraphs.append(f"Example requests: {ids}")
    for paragraph in paragraphs:
        lines = textwrap.wrap(paragraph, 96, break_on_hyphens=False, break_long_words=False)
        say("\n".join(f"  {line}" for line in lines))


def _confirm(incident: "Incident", outcome: str, as_json: bool) -> None:
    from monitor.operate.replies import incident_reply

    if as_json:
        print_json(incident_reply(incident, now()))
    else:
        say(f"Incident {incident.id} is {outcome}.")
