"""`ragmon forget`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.cli.baseline import own_name
from monitor.cli.common import (
    JsonOption,
    call,
    local_clock,
    now,
    print_json,
    print_table,
    say,
    settings,
    warn,
)
from monitor.errors import InputError
from monitor.subjects import PIPELINE, REQUEST, SESSION, SOURCE, TAG, USER

if TYPE_CHECKING:
    from monitor.erasure.forgetting import Forgotten

app = typer.Typer()
Values = list[str] | None


@app.command()
def forget(
    user: Annotated[Values, typer.Option(metavar="ID", help="A user's id.")] = None,
    session: Annotated[Values, typer.Option(metavar="ID", help="A session's id.")] = None,
    request: Annotated[Values, typer.Option(metavar="ID", help="A request's id.")] = None,
    tag: Annotated[Values, typer.Option(metavar="NAME=VALUE", help="A tag's value.")] = None,
    source: Annotated[
        Values,
        typer.Option(metavar="NAME", help="A document, with the requests that retrieved it."),
    ] = None,
    pipeline: Annotated[Values, typer.Option(metavar="NAME", help="A pipeline.")] = None,
    yes: Annotated[
        bool, typer.Option("--yes", help="Erase it. Without this, only say what would go.")
    ] = False,
    history: Annotated[bool, typer.Option("--history", help="List past erasures.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Erase requests for good. Repeat an option for more values; combine options to narrow."""
    from monitor.erasure import forgetting
    from monitor.store.opening import looked_in, store_exists

    named = {USER: user, SESSION: session, REQUEST: request, SOURCE: source, PIPELINE: pipeline}
    subject = {field: values for field, values in named.items() if values}
    for name, equals, value in (pair.partition("=") for pair in tag or ()):
        if not (name and equals):
            raise InputError("--tag takes NAME=VALUE, such as tenant=acme.")
        subject.setdefault(TAG + name, []).append(value)
    if not store_exists(settings()):
        raise InputError("Nothing is stored in {}. Check {}.".format(*looked_in(settings())))
    if history:
        if subject or yes:
            raise InputError("--history lists every erasure, and erases nothing. Give it alone.")
        _show_history(call(forgetting.history), as_json)
        return
    found = call(forgetting.forget, subject, own_name(), now(), confirmed=yes)
    for warning in (*found.warnings, *found.problems):
        warn(warning)
    if as_json:
        print_json(found)
    else:
        _show(found)


def _show(found: "Forgotten") -> None:
    counts = {
        "Requests": found.requests,
        "Of them, sampled for review": found.sampled,
        "Rejects": found.rejects,
        "Recent traces": found.traces,
        "Passages": found.passages,
        "Archived requests and rejects": found.archived,
    }
    say("Erased:" if found.erased else "This would erase:")
    for name, count in counts.items():
        if count or name == "Requests":
            say(f"  {name}: {count:,}")
    if found.requests:
        say("  Their thumbs, notes, spans, and the passage texts that nothing else uses")
    for path in found.sheets:
        say(f"  Their rows in {path}")
    for path in found.set_aside_stores:
        say(f"  All of {path}, which a restore set aside")
    if found.erased:
        say("Backups, and golden sets and sheets kept elsewhere, are as they were.")
    else:
        say("Counts and past verdicts stay. Nothing was changed: add --yes to erase.")


def _show_history(past: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(past)
        return
    when = local_clock()
    rows = [
        (
            when(one["erased_at"]),
            one["erased_by"],
            ", ".join(one["fields"]),
            one["requests"],
            when(one["finished_at"]) or "not yet",
        )
        for one in past
    ]
    print_table(["Asked", "By", "Named by", "Requests", "Finished"], rows)
