"""`ragmon compare`."""

from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import JsonOption, PipelineOption, now, open_session, print_json, say, warn
from monitor.cli.week_option import parse_week, pastable
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.comparison.results import Comparison, Contrast
    from monitor.insights.extra_review import Queued
    from monitor.sections import Section

app = typer.Typer()


@app.command()
def compare(
    tag: Annotated[
        str, typer.Option(help="The tag that names the variant, or embedding_model or llm_model.")
    ],
    value: Annotated[
        list[str] | None,
        typer.Option(help="A value to compare; repeat it for each. By default, the 8 busiest."),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(
            help="The value to hold the others against. By default, control or the oldest."
        ),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(help="The first day, such as 2026-12-07. By default, 28 days are read."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="The last day. By default, that of the newest request.")
    ] = None,
    week: Annotated[str | None, typer.Option(help="One week, such as 2026-W50.")] = None,
    queue: Annotated[
        bool, typer.Option("--queue", help="Queue the requests whose labels would settle recall.")
    ] = False,
    at_most: Annotated[
        int | None, typer.Option(help="With --queue: no more than this many, up to 1,000.")
    ] = None,
    pipeline: PipelineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the values of a tag on live traffic: is B better than A?"""
    from monitor.comparison import operations
    from monitor.comparison.results import Question
    from monitor.comparison.scope import parse_day
    from monitor.insights.extra_review import MOST_QUEUED

    if at_most is not None and not queue:
        raise InputError("--at-most goes with --queue.")
    days = parse_day(since), parse_day(until)
    question = Question(tag, pipeline, tuple(value or ()), baseline, *days, parse_week(week))
    with open_session() as session:
        most = MOST_QUEUED if at_most is None else at_most
        queued = session.call(operations.queue_labels, question, now(), most) if queue else None
        found = session.call(operations.compare, question, now())
    if as_json:
        print_json(found)
    else:
        _show(found)
    tell = warn if as_json else say
    if queued:
        tell("\n" + _about_queued(found, queued))
    elif found.to_queue and not as_json:
        say(
            f"\nAdd --queue to send {found.to_queue:,} requests to review, or fewer with --at-most."
        )
    if found.review_week and not as_json:
        export = pastable("review export", pipeline, found.review_week)
        say(f"Review those queued on the daemon's pages, or: {export} --remaining")


def _about_queued(found: "Comparison", queued: "Queued") -> str:
    if count := queued.added + queued.already:
        return f"Queued {count:,} requests for review. They do not count in the weekly figure."
    if not any(contrast.labels_needed for contrast in found.contrasts):
        return "Queued nothing: the labels already tell."
    return "Queued nothing: enough are waiting for review, or no more can be reviewed."


def _show(found: "Comparison") -> None:
    from monitor.comparison.wording import name
    from monitor.sections import Section, show

    counts = "; ".join(f"{each.requests:,} for {name(each.value)}" for each in found.values)
    title = f"{found.pipeline}, {found.since} to {found.until}, by {name(found.tag)}"
    opening = Section(title, [f"Requests: {counts}.", *found.notes])
    show([opening, *(_section(found, contrast) for contrast in found.contrasts)])


def _section(found: "Comparison", contrast: "Contrast") -> "Section":
    from monitor.comparison import wording
    from monitor.review.settled import RECALL
    from monitor.sections import Section

    names = [wording.name(value) for value in (found.baseline, contrast.value)]
    rows = [
        [
            wording.name(row.title),
            wording.figure(row.baseline, row),
            wording.figure(row.candidate, row),
            wording.change(row).removesuffix(" points"),
            wording.interval(row),
            wording.VERDICTS[row.verdict].lower(),
        ]
        for row in contrast.differences
    ]
    recall, thumbs = (
        next(row for row in contrast.differences if row.measure == name and row.source != "logged")
        for name in (RECALL, "thumbs_down")
    )
    counts = [
        f"{name} has {wording.basis(labels, recall)} and {wording.basis(rated, thumbs)}"
        for name, labels, rated in (
            (names[0], recall.baseline, thumbs.baseline),
            (names[1], recall.candidate, thumbs.candidate),
        )
    ]
    lines = ["; ".join(counts) + ".", *contrast.notes, *filter(None, [contrast.about_labels])]
    headers = ["Measure", *names, "Change", "Interval", "Verdict"]
    passed = {"better": True, "worse": False}.get(contrast.outcome)
    return Section(contrast.summary, lines, headers, rows, passed)
