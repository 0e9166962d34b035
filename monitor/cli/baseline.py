"""`ragmon baseline`."""

import getpass
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import (
    JsonOption,
    PipelineOption,
    local_clock,
    now,
    open_session,
    print_json,
    print_table,
    say,
)
from monitor.cli.week_option import pastable
from monitor.errors import InputError
from monitor.weeks import Week

if TYPE_CHECKING:
    from monitor.review.history import WeeklyHistory
    from monitor.store.state.review_state import BaselineChange

app = typer.Typer(no_args_is_help=True, help="The reference for weekly recall.")


@app.command()
def show(pipeline: PipelineOption = None, as_json: JsonOption = False) -> None:
    """Show the baseline and target, and who changed them."""
    from monitor.pipelines import choose_pipeline
    from monitor.review.history import history_of

    with open_session() as session:
        name = session.call(choose_pipeline, pipeline)
        _show(name, session.call(history_of, name), as_json)


@app.command("set")
def set_(
    recall: Annotated[
        float | None, typer.Argument(metavar="[VALUE]", help="A recall, such as 0.8.")
    ] = None,
    value: Annotated[float | None, typer.Option(help="The same as VALUE.")] = None,
    week: Annotated[
        list[str] | None, typer.Option(help="Take this week's recall. Repeat it to pool weeks.")
    ] = None,
    relearn: Annotated[
        bool, typer.Option("--relearn", help="Learn the baseline again, once any drop is over.")
    ] = False,
    from_week: Annotated[
        str | None,
        typer.Option(
            "--from", help="The first week it applies to. By default, the newest reviewed."
        ),
    ] = None,
    target: Annotated[
        float | None, typer.Option(help="A goal to show beside the baseline. 0 removes it.")
    ] = None,
    reason: Annotated[str, typer.Option(help="Why, for the record.")] = "",
    by: Annotated[
        str | None, typer.Option(help="Who, for the record. By default, your login.")
    ] = None,
    pipeline: PipelineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Move the baseline, or set a target beside it. Earlier weeks keep their verdicts."""
    from monitor.pipelines import choose_pipeline
    from monitor.review.baseline import Author, check_recall, set_baseline, set_target

    if recall is not None and value is not None:
        raise InputError("Give the value once.")
    value = recall if value is None else value
    check_recall(target or None, "target")
    weeks, author = list(map(Week.parse, week or [])), Author(by or own_name(), reason)
    with open_session() as session:
        name = session.call(choose_pipeline, pipeline)
        if target is None or value is not None or weeks or relearn:
            start = Week.parse(from_week) if from_week else None
            history = session.call(
                set_baseline, name, author, now(), value, weeks, relearn=relearn, from_week=start
            )
        if target is not None:
            history = session.call(set_target, name, author, now(), target or None)
    _show(name, history, as_json)


def own_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # As in a container that runs under a bare user id.
        return "unnamed"


def _show(pipeline: str, history: "WeeklyHistory", as_json: bool) -> None:
    from monitor.review.wording import describe_baseline

    baseline = history.baseline
    if as_json:
        print_json(
            {
                "pipeline": pipeline,
                "value": baseline.value if baseline else None,
                "baseline": baseline,
                "unanswerable": history.unanswerable_baseline,
                "awaiting_recovery": history.awaiting_recovery,
                "target": history.target,
                "changes": history.changes,
            }
        )
        return
    if baseline:
        say(f"The baseline of {pipeline} is {baseline.value:.3f} ({describe_baseline(baseline)}).")
    else:
        say(f"{pipeline} has no baseline yet. It is learned from the first reviewed weeks.")
    if history.unanswerable_baseline is not None:
        say(f"Usually {history.unanswerable_baseline:.0%} of its questions are unanswerable.")
    if history.awaiting_recovery:
        say("A drop is not learned from, so learning begins with the next week that is ok.")
        if latest := history.latest:
            command = pastable("baseline set", pipeline, latest.week)
            say(f"To accept the new level instead: {command}")
    if history.target:
        say(f"The target is {history.target:g}.")
    if history.changes:
        shown = local_clock()
        say()
        print_table(
            ["When", "Who", "Change", "From", "Why"],
            [
                [shown(c.set_at), c.set_by, _describe(c), c.from_week, c.reason]
                for c in history.changes
            ],
        )


def _describe(change: "BaselineChange") -> str:
    if change.kind == "target":
        return f"target {change.value:g}" if change.value else "no target"
    if change.kind == "value":
        return f"baseline {change.value:g}"
    return f"baseline of {', '.join(map(str, change.weeks))}" if change.weeks else "learn again"
