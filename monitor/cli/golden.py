"""`ragmon golden`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import (
    JsonOption,
    PipelineOption,
    call,
    local_clock,
    now,
    print_json,
    print_table,
    say,
    warn,
)
from monitor.errors import InputError
from monitor.text import shorten

if TYPE_CHECKING:
    from monitor.evaluate import Case

app = typer.Typer()
golden = typer.Typer(no_args_is_help=True, help="Build, check and replay golden sets.")
app.add_typer(golden, name="golden")

Output = Annotated[
    Path,
    typer.Option(
        "--output", "-o", help="A .jsonl, .json, .csv or .xlsx file. Cases already in it stay."
    ),
]
Tags = Annotated[
    list[str] | None,
    typer.Option(
        "--tag", metavar="NAME", help="Also write this tag, beside tenant, language and locale."
    ),
]
# Any other may name a person, and a golden set goes into version control.
_HARMLESS_TAGS = ("tenant", "language", "lang", "locale")
_PROBLEMS = {
    "changed": "text changed since it was labelled",
    "gone": "gone",
    "not_retrieved": "not retrieved for 30 days",
}
_MOST_ROWS = 100


@golden.command()
def export(
    output: Output,
    merge_from: Annotated[
        Path | None, typer.Option("--merge", help="Another golden set to take cases from.")
    ] = None,
    prefer_reviews: Annotated[
        bool,
        typer.Option("--prefer-reviews", help="Replace the file's labels with the reviewers'."),
    ] = False,
    tags: Tags = None,
    pipeline: PipelineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add the reviewed requests to a golden set, without duplicates."""
    from monitor.evaluate import read_golden
    from monitor.evaluate.golden.merging import merge
    from monitor.pipelines import choose_pipeline
    from monitor.replay.reviewed import reviewed_cases, unlabelled_cases, with_stored_texts

    existing = _cases_in(output)
    others = list(read_golden(merge_from)) if merge_from else []
    name = call(choose_pipeline, pipeline)
    known, others = (call(with_stored_texts, name, cases) for cases in (existing, others))
    other = merge(known, others, prefer_incoming=False)
    reviewed = call(reviewed_cases, name)
    merged = merge(other.cases, _with_only(tags, reviewed.cases), prefer_reviews)
    sent = merge(merged.cases, _with_only(tags, call(unlabelled_cases, name)), False)
    merged = replace(merged, cases=sent.cases, added=merged.added + sent.added)
    if not merged.cases:
        raise InputError("No reviewed request has a relevant passage or is marked unanswerable.")
    if merged.cases != existing:
        _write(output, merged.cases)
    conflicts = other.conflicts + ([] if prefer_reviews else merged.conflicts)
    if conflicts:
        warn(
            f"Kept the file's labels where they conflict: {', '.join(conflicts[:10])}. "
            "--prefer-reviews takes the reviewers'."
        )
    if reviewed.unusable:
        warn(f"Left out, as misses whose right passage nobody named: {reviewed.unusable:,}.")
    added = other.added + merged.added
    updated = sum(old != new for old, new in zip(existing, merged.cases, strict=False))
    if as_json:
        counts = {"cases": len(merged.cases), "added": added, "updated": updated}
        print_json(counts | {"left_out": reviewed.unusable, "conflicts": conflicts})
    else:
        say(f"{output} has {len(merged.cases):,} cases: {added:,} added, {updated:,} updated.")


@golden.command()
def draw(
    output: Output,
    size: Annotated[int, typer.Option("--size", "-n", min=1, max=100_000, help="How many.")] = 100,
    days: Annotated[int, typer.Option(min=1, max=36_500, help="How far back to look.")] = 90,
    tags: Tags = None,
    pipeline: PipelineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add distinct real questions to a golden set, for an expert to label."""
    from monitor.evaluate.golden.merging import merge
    from monitor.pipelines import choose_pipeline
    from monitor.quality.questions import question_key
    from monitor.replay.drawing import draw_questions

    existing = _cases_in(output)
    known = {question_key(case.question) for case in existing}
    drawn = call(draw_questions, call(choose_pipeline, pipeline), size, days, known, now())
    merged = merge(existing, _with_only(tags, drawn), prefer_incoming=False)
    _write(output, merged.cases)
    if merged.added < size:
        warn(f"The last {days} days hold only {merged.added:,} distinct new questions.")
    if as_json:
        print_json({"cases": len(merged.cases), "added": merged.added})
    else:
        say(f"Added {merged.added:,} questions to {output}.")
        say("Fill in relevant_doc_ids or should_abstain. candidate_doc_ids is what was retrieved.")


@golden.command()
def check(
    file: Annotated[Path, typer.Argument(help="The golden set.")],
    passages: Annotated[
        Path | None,
        typer.Option(
            help="The whole corpus, as ids and texts. Without it, what is stored is used."
        ),
    ] = None,
    pipeline: PipelineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Flag cases whose passages have changed or gone. Exits 1 if any have."""
    from monitor.evaluate import read_golden
    from monitor.evaluate.runs.corpus import read_passages
    from monitor.pipelines import choose_pipeline
    from monitor.replay.staleness import Stale, stale_in_corpus, stale_in_store

    cases = list(read_golden(file))
    if passages:
        found: list[Stale] | None = stale_in_corpus(cases, read_passages(passages).values())
    else:
        found = call(stale_in_store, call(choose_pipeline, pipeline), cases, now())
    stale = found or []
    unhashed = sum(
        bool(case.relevant) and not (case.passage_hashes or case.relevant_texts) for case in cases
    )
    if found is None:
        warn("Nothing is stored to look for their passages in. Give --passages to do that.")
    if as_json:
        print_json({"cases": len(cases), "without_fingerprints": unhashed, "flagged": stale})
    elif found is None:
        say(f"{file} has {len(cases):,} cases, labelled by their texts.")
    else:
        if stale:
            rows = [(one.case_id, one.doc_id, _PROBLEMS[one.problem]) for one in stale]
            print_table(("Case", "Passage", "Problem"), rows[:_MOST_ROWS])
        say(f"{len({one.case_id for one in stale}):,} of {len(cases):,} cases are flagged.")
        if len(stale) > _MOST_ROWS:
            say("--json lists them all.")
        if unhashed:
            say(f"Without texts or passage_hashes, so a changed text would not show: {unhashed:,}.")
    raise typer.Exit(int(any(one.problem != "not_retrieved" for one in stale)))


@golden.command("replay")
def replay_command(
    accept: Annotated[
        bool, typer.Option("--accept", help="Make the result the baseline, even if it is lower.")
    ] = False,
    pipeline: PipelineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Replay the golden set against golden.endpoint now. Exits 1 on a regression."""
    from monitor.replay.golden_replay import replay
    from monitor.sections import show

    replayed = call(replay, pipeline, now(), accept=accept)
    if as_json:
        typer.echo(replayed.json, nl=False)
    else:
        show(replayed.sections)
    raise typer.Exit(int(not replayed.passed))


@golden.command()
def status(as_json: JsonOption = False) -> None:
    """Show the latest replays, and recall on production requests with known answers."""
    from monitor.replay.status import golden_status

    found = call(golden_status, now())
    if as_json:
        print_json(found)
        return
    for one in found.known_answers:
        say(
            f"{one.pipeline}: recall@5 on known answers is {one.recall:.3f}, from {one.requests:,} "
            f"repeats of {one.questions:,} labelled questions in the last day."
        )
    if not found.known_answers:
        say("No request has repeated a labelled question in the last day.")
    if not found.replays:
        say("Nothing has been replayed. Set golden.endpoint to replay on a schedule.")
        return
    shown = local_clock()
    rows = [
        (
            shown(one.ran_at),
            one.pipeline,
            one.figures["counts"]["cases"],
            None if (recall := one.figures["metrics"]["recall@5"]) is None else f"{recall:.3f}",
            " ".join(one.figures["failures"]) or "passed",
        )
        for one in found.replays
    ]
    say()
    print_table(("Replayed", "Pipeline", "Cases", "Recall@5", "Gate"), rows)


def _with_only(tags: list[str] | None, logged: list["Case"]) -> list["Case"]:
    kept = {*_HARMLESS_TAGS, *(tags or ())}
    if left_out := sorted({name for case in logged for name in case.tags} - kept):
        names = shorten(", ".join(left_out), 200)
        warn(f"Tags that are not written, as they may name people: {names}. --tag NAME adds one.")
    return [
        replace(case, tags={name: tag for name, tag in case.tags.items() if name in kept})
        for case in logged
    ]


def _cases_in(output: Path) -> list["Case"]:
    from monitor.evaluate.formats.files import read_file
    from monitor.evaluate.golden.reading import parse_cases

    data = read_file(output) if output.exists() else b""
    if data and output.suffix.lower() == ".xlsx":
        raise InputError(
            f"Rewriting {output} would lose its formatting and other sheets. Name a new file; "
            f"`golden export --merge {output}` carries the cases over."
        )
    return parse_cases(data, str(output)) if data.strip() else []


def _write(output: Path, cases: list["Case"]) -> None:
    from monitor.evaluate.golden.writing import golden_bytes
    from monitor.files import write_file

    write_file(output, golden_bytes(cases, output))
