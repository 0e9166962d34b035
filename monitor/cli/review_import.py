"""`ragmon review import`, `uploads` and `undo`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.baseline import own_name
from monitor.cli.common import (
    JsonOption,
    call,
    local_clock,
    now,
    print_json,
    print_table,
    read_bytes,
    say,
    warn,
)
from monitor.cli.week_option import parse_week, pastable
from monitor.text import shorten

if TYPE_CHECKING:
    from monitor.review.history import WeekResult
    from monitor.review.importing import Imported
    from monitor.review.replacing import Clash

app = typer.Typer()

_LISTED = 10


@app.command("import")
def import_sheet(
    file: Annotated[Path, typer.Argument(help="A filled-in workbook, CSV or JSON Lines file.")],
    reviewer: Annotated[
        str | None,
        typer.Option(help="Who labelled. By default, the sheet's reviewer column, or your login."),
    ] = None,
    week: Annotated[
        str | None, typer.Option(help="Needed only where the ids fit several queues.")
    ] = None,
    pipeline: Annotated[
        str | None, typer.Option(help="Needed only where the ids fit several queues.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say what it would replace, and store nothing.")
    ] = False,
    replace_newer: Annotated[
        bool, typer.Option("--replace-newer", help="Also replace labels made after the sheet.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Read labels back. A file with any problem changes nothing, and newer work is kept."""
    from monitor.review.importing import import_labels

    imported = call(
        import_labels,
        read_bytes(file),
        file.name,
        now(),
        reviewer=reviewer,
        default_reviewer=own_name(),
        pipeline=pipeline,
        week=parse_week(week),
        replace_through=sys.maxsize if replace_newer else 0,
        dry_run=dry_run,
    )
    for warning in imported.warnings:
        warn(warning)
    if imported.kept:
        warn(
            f"{len(imported.kept)} stored labels are newer than {file.name}, and stay as they are. "
            "--replace-newer takes the file's."
        )
    if as_json:
        print_json(vars(imported) | {"weeks": _summaries(imported.weeks)})
    else:
        _say_imported(imported, dry_run)


@app.command()
def uploads(
    week: Annotated[str | None, typer.Option(help="Only this week's, such as 2026-W50.")] = None,
    pipeline: Annotated[str | None, typer.Option(help="Only this pipeline's.")] = None,
    as_json: JsonOption = False,
) -> None:
    """List the sheets that were imported or uploaded, newest first."""
    from monitor.review.uploads import list_uploads

    found = call(list_uploads, pipeline, parse_week(week))
    if as_json:
        print_json(found)
    elif not found:
        say("No sheet has been imported.")
    else:
        shown = local_clock()
        rows = [
            [
                *(each.id, shown(each.uploaded_at), each.uploaded_by, each.name),
                "; ".join(f"{name}, {own}" for name, own in each.queues),
                "undone" if each.undone else each.labels,
            ]
            for each in found
        ]
        print_table(["Upload", "When", "Who", "File", "Queue", "Labels"], rows)


@app.command()
def undo(
    upload: Annotated[int, typer.Argument(help="Its number, from `ragmon review uploads`.")],
    as_json: JsonOption = False,
) -> None:
    """Take back an import or upload, and restore the labels that it replaced."""
    from monitor.review.uploads import undo_upload

    undone = call(undo_upload, upload, now())
    labels = 0 if undone.upload.undone else undone.upload.labels
    if as_json:
        print_json({"upload": upload, "labels": labels, "weeks": _summaries(undone.weeks)})
        return
    name = undone.upload.name
    say(f"Took back the {labels} labels of {name}." if labels else f"{name} was already undone.")
    _say_weeks(undone.weeks)


def _summaries(results: Sequence["WeekResult"]) -> list[object]:
    from monitor.operate.replies import week_summary

    return list(map(week_summary, results))


def _say_imported(imported: "Imported", dry_run: bool) -> None:
    by = f" by {', '.join(imported.reviewers)}" if imported.reviewers else ""
    say(f"Read labels for {imported.requests} requests{by}; {imported.changed} new or changed.")
    _say_clashes("Would replace" if dry_run else "Replaced", imported.replaced)
    _say_clashes("Would outvote" if dry_run else "Outvoted", imported.outvoted)
    _say_clashes("Would keep the newer" if dry_run else "Kept the newer", imported.kept)
    if dry_run:
        say("Nothing was stored.")
    if imported.upload:
        say(f"To take it back: ragmon review undo {imported.upload}")
    _say_weeks(imported.weeks)


def _say_clashes(verb: str, clashes: Sequence["Clash"]) -> None:
    if not clashes:
        return
    shown = local_clock()
    say(f"{verb} labels of {len({each.request_id for each in clashes})} requests:")
    rows = [
        [
            c.request_id,
            c.reviewer,
            shown(c.labelled_at),
            shorten(c.stored, 60),
            shorten(c.in_sheet, 60),
        ]
        for c in clashes[:_LISTED]
    ]
    print_table(["Request", "By", "When", "Stored", "In the file"], rows)
    if len(clashes) > _LISTED:
        say(f"and {len(clashes) - _LISTED} more, which --json lists.")


def _say_weeks(results: Sequence["WeekResult"]) -> None:
    from monitor.cli.report_view import say_result

    for result in results:
        say()
        say_result(result)
        if result.top_up and not result.top_up.counted:
            command = pastable("review export", result.pipeline, result.week)
            say(f"Get it with: {command} --remaining -o top-up.xlsx")
