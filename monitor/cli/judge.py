"""`ragmon judge`: grade a week's answers, and audit the judge."""

from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import common
from monitor.cli.common import JsonOption, PipelineOption, print_json, say, warn
from monitor.cli.week_option import LastWeekOption
from monitor.errors import InputError
from monitor.weeks import Week

app = typer.Typer()
judge = typer.Typer(help="Grade answers with a model, and audit it.", no_args_is_help=True)
app.add_typer(judge, name="judge")


@judge.command()
def grade(
    week: LastWeekOption = None,
    pipeline: PipelineOption = None,
    traffic: Annotated[
        bool,
        typer.Option(
            "--traffic",
            help="Grade the local models' share of all requests: the week's, or the last 14 days'.",
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Grade the answers of a week's sample, or those of them that have no verdict yet.

    The daemon does this by itself for the last four weeks.
    """
    from monitor.judge import backlog
    from monitor.judge.weekly import weekly_answers
    from monitor.judge.wording import weekly_lines
    from monitor.pipelines import choose_pipeline
    from monitor.review.sampling import last_week

    pipeline = common.call(choose_pipeline, pipeline)
    if traffic:
        _grade_traffic(pipeline, Week.parse(week) if week else None, as_json)
        return
    chosen = Week.parse(week) if week else common.call(last_week, common.now())
    # The calls are made from here, so that the data folder is free in the meantime.
    work = common.call(backlog.of_week, pipeline, chosen, common.now())
    try:
        with common.counting("Grading") as progress:
            work.run(common.settings(), progress)
    finally:
        common.call(backlog.save, work, common.now())
    answers = common.call(weekly_answers, pipeline, chosen)
    if as_json:
        found = {"answers": answers, "usage": work.usage, "stopped": work.stopped}
        print_json({"week": chosen, "pipeline": pipeline} | found)
    else:
        spent = [] if common.settings().judge.local_model else [work.usage.sentence]
        say("\n".join([*(weekly_lines(answers) if answers else ()), *spent]))
    if work.stopped:
        raise InputError(f"Grading stopped before the end. {work.stopped}")


def _grade_traffic(pipeline: str, week: Week | None, as_json: bool) -> None:
    from monitor.judge.local import traffic

    period = common.call(traffic.begin_by_hand, pipeline, week, common.now())
    done, problem = 0, None
    with common.counting("Grading") as progress:
        while (work := common.call(traffic.next_due, common.now(), period, pipeline)).requests:
            work.reranker_problem = problem
            try:
                work.run(common.settings().judge)
            finally:
                common.call(traffic.save, work.rows)
            done, problem = done + len(work.rows), work.reranker_problem
            progress(done, done + work.waiting)
    graded = common.call(traffic.graded_in, pipeline, period)
    if as_json:
        print_json({"pipeline": pipeline} | common.plain(graded))
    else:
        say("\n".join(graded.lines))
    if problem:
        raise InputError(f"Passages were not scored. {problem}")


@judge.command()
def audit(
    file: Annotated[
        Path | None,
        typer.Argument(help="Labelled answers, with the columns query, context, answer and label."),
    ] = None,
    sample: Annotated[
        int | None, typer.Option(min=1, help="Grade only this many rows, drawn with a fixed seed.")
    ] = None,
    pipeline: PipelineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the judge with people: on a labelled file, or else with the review page's grades.

    Exits with 1 if the judge disagrees, or gave too few verdicts.
    """
    if file is None and sample:
        raise InputError("--sample needs a labelled file.")
    flagged = _audit_file(file, sample, as_json) if file else _audit_reviews(pipeline, as_json)
    if flagged:
        raise typer.Exit(1)


def _audit_file(file: Path, sample: int | None, as_json: bool) -> bool:
    from monitor.judge.labelled import audit_labelled, random_subset, read_labelled
    from monitor.judge.wording import audit_lines

    labelled, blank = read_labelled(common.read_bytes(file), str(file))
    if blank:
        warn(f"Rows without a label, which are left out: {blank:,}.")
    with common.counting("Grading") as progress:
        chosen = random_subset(labelled, sample) if sample else labelled
        result = audit_labelled(common.settings().judge, chosen, progress)
    if as_json:
        whole = common.plain(result)
        print_json(whole.pop("audit") | {"flagged": result.flagged} | whole)
    else:
        lines = [f"Judge: {result.series}", result.scored_detail, *result.notes]
        spent = [result.usage.sentence] if result.usage else []
        say("\n".join([*lines, *audit_lines(result.audit), *spent]))
    return result.flagged


def _audit_reviews(pipeline: str | None, as_json: bool) -> bool:
    from monitor.judge.weekly import current_audit
    from monitor.judge.wording import audit_lines

    series, result = common.call(current_audit, pipeline)
    if as_json:
        print_json(common.plain(result) | {"flagged": result.flagged, "series": series})
    else:
        say("\n".join([f"Judge: {series}", *audit_lines(result)]))
    return result.flagged
