"""`ragmon sample`, `review`, `docs` and `report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli import baseline, review_import
from monitor.cli.common import (
    JsonOption,
    PipelineOption,
    now,
    open_session,
    print_json,
    read_bytes,
    say,
    warn,
)
from monitor.cli.week_option import parse_week, pastable
from monitor.errors import InputError
from monitor.files import write_file

if TYPE_CHECKING:
    from monitor.review.export import Form

app = typer.Typer()
review = typer.Typer(no_args_is_help=True, help="Hand out a review sheet, and read it back.")
docs = typer.Typer(no_args_is_help=True, help="Passage texts for reviewers.")
review.add_typer(review_import.app)
app.add_typer(review, name="review")
app.add_typer(baseline.app, name="baseline")
app.add_typer(docs, name="docs")

WeekOption = Annotated[
    str | None, typer.Option("--week", help="Such as 2026-W50. By default, the newest sampled.")
]
_FORMS: dict[str, "Form"] = {".xlsx": "xlsx", ".csv": "csv", ".jsonl": "jsonl"}


@app.command()
def sample(
    week: Annotated[
        str | None,
        typer.Option(help="Such as 2026-W50. By default last week, or a new pipeline's first."),
    ] = None,
    pipeline: PipelineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Draw a week's review queue. A second call changes nothing."""
    from monitor.insights.default_week import choose_week
    from monitor.review.sampling import draw_sample, last_week, newest_week, review_path

    asked = parse_week(week)
    with open_session() as session:
        last = session.call(last_week, now())
        name, nearest = session.call(choose_week, pipeline, asked, now())
        # An older week is drawn only when it is named.
        drawn = session.call(draw_sample, name, asked or max(last, nearest), now())
        newest = None if drawn.sampled else session.call(newest_week, name, now())
    http, page = session.settings.http, None
    if drawn.sampled and (session.with_daemon or http.public_url):
        page = http.base_url + review_path(name, drawn.week)
    if drawn.new and drawn.week > last:
        warn(
            f"{drawn.week} is not over, so this sample covers only the requests so far. "
            "If more arrive, the first draw after the week ends replaces it."
        )
    if as_json:
        print_json(vars(drawn) | {"review_url": page})
    elif not drawn.sampled:
        usable = " whose results are known" if drawn.requests else ""
        say(f"{name} has no stored requests{usable} in {drawn.week}.")
        if newest and newest != drawn.week:
            say(f"Its newest are in {newest}: {pastable('sample', pipeline, newest)}")
    else:
        done = "Drew" if drawn.new else "Already drawn:"
        say(f"{done} {drawn.sampled} of the {drawn.requests:,} requests of {name} in {drawn.week}.")
        start = "Review" if session.with_daemon else "Start `ragmon run`, and review"
        say(f"{start} them at {page}" if page else f"{start} them on its pages.")
        say(f"Or in a sheet: {pastable('review export', pipeline, drawn.week)}")


@review.command("export")
def export(
    week: WeekOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="An .xlsx, .csv or .jsonl file. By default, a new workbook here."
        ),
    ] = None,
    remaining: Annotated[
        bool, typer.Option("--remaining", help="Only the requests that nobody has reviewed.")
    ] = False,
    pipeline: PipelineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write a week's queue as a sheet to fill in."""
    from monitor.review.export import export_queue
    from monitor.review.queues import choose_queue

    form = _FORMS.get(output.suffix.lower() if output else ".xlsx")
    if form is None:
        raise InputError(f"{output} must end in .xlsx, .csv or .jsonl.")
    with open_session() as session:
        name, chosen = session.call(choose_queue, pipeline, parse_week(week), now())
        sheet = session.call(export_queue, name, chosen, form, remaining=remaining)
    path = output or Path(sheet.name)
    if output is None and path.exists():
        raise InputError(f"{path} is there already and may have marks in it. Name a file with -o.")
    write_file(path, sheet.data)
    if sheet.without_text:
        warn(
            f"{sheet.without_text} passages have no text. Log retrieved_texts, load them with "
            "ragmon docs import, or set review.passage_url."
        )
    if as_json:
        print_json({"week": chosen, "pipeline": name, "requests": sheet.requests, "file": path})
    else:
        say(f"Wrote {sheet.requests} requests of {name}, {chosen} to {path}.")


@docs.command("import")
def import_docs(
    file: Annotated[
        Path, typer.Argument(help="JSON Lines, JSON, CSV or a workbook, with ids and texts.")
    ],
    replace: Annotated[
        bool, typer.Option("--replace", help="The file is the whole corpus: forget other passages.")
    ] = False,
    pipeline: Annotated[
        str | None, typer.Option(help="The pipeline that they belong to. By default, every one.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Load passage texts by id, for logs that do not carry them."""
    from monitor.pipelines import pipeline_names
    from monitor.review.documents import import_documents

    data = read_bytes(file)
    with open_session() as session:
        loaded = session.call(
            import_documents, data, file.name, now(), pipeline=pipeline, replace=replace
        )
        names = session.call(pipeline_names)
    if pipeline is not None and names and pipeline not in names:
        warn(f"No pipeline called {pipeline!r} has sent requests yet.")
    if loaded.without_text:
        warn(f"Left out {loaded.without_text:,} rows that have no text.")
    if as_json:
        print_json(loaded)
    else:
        ids = f"the ids in {loaded.id_column}" if loaded.id_column else "ids from their texts"
        say(f"Loaded {loaded.imported:,} passages, with {ids}.")


@app.command()
def report(
    week: WeekOption = None,
    html: Annotated[
        Path | None, typer.Option(help="Also save it as one self-contained page.")
    ] = None,
    pipeline: PipelineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a week's recall, its verdict, and where retrieval failed."""
    from monitor.cli.report_view import say_report
    from monitor.review.queues import choose_queue
    from monitor.review.report import weekly_report

    with open_session() as session:
        name, chosen = session.call(choose_queue, pipeline, parse_week(week), now())
        found = session.call(weekly_report, name, chosen)
        if html:
            from monitor.web.pages.report_file import report_html

            write_file(html, session.call(report_html, name, chosen).encode())
            warn(f"Saved {html}.")
    if as_json:
        from monitor.operate.replies import report_reply

        print_json(report_reply(found))
    else:
        say_report(found)
