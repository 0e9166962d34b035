"""`ragmon eval`."""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monitor.cli.common import JsonOption, counting, settings, warn
from monitor.errors import InputError
from monitor.text import printable

if TYPE_CHECKING:
    from monitor.evaluate import Outcome, Result

app = typer.Typer()

_ENDPOINT_CONCURRENCY = 8


def _option(*names: str, metavar: str, help: str) -> object:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


@app.command("eval")
def eval_command(
    golden: Annotated[Path, _option(metavar="FILE", help="The golden set, or a BEIR folder.")],
    run: Annotated[
        Path | None,
        _option(metavar="FILE", help="Saved results: JSON, CSV, Parquet or a TREC run."),
    ] = None,
    retriever: Annotated[
        str | None,
        _option(metavar="MODULE:NAME", help="A Python function, or a framework's retriever."),
    ] = None,
    endpoint: Annotated[
        str | None, _option(metavar="URL", help='A URL to POST {"query", "k"} to for each case.')
    ] = None,
    header: Annotated[
        list[str] | None,
        _option(metavar="NAME:VALUE", help="A header for the endpoint. Repeatable."),
    ] = None,
    body: Annotated[
        str | None, _option(metavar="JSON", help='What to POST, with "$query", "$k" and "$tenant".')
    ] = None,
    concurrency: Annotated[
        int | None,
        typer.Option(
            min=1, max=256, help="Questions at once: 8 for an endpoint, 1 for a function."
        ),
    ] = None,
    timeout: Annotated[
        float, typer.Option(min=0, help="Seconds to wait for each question. 0 for no limit.")
    ] = 30,
    k: Annotated[
        list[str] | None,
        _option(
            "--k", "-k", metavar="LIST", help="Cut-offs (1,3,5,10,20). 5 and 10 are always in."
        ),
    ] = None,
    min_grade: Annotated[
        float, _option(metavar="GRADE", help="The lowest relevant grade. By default, any above 0.")
    ] = 0,
    confident_score: Annotated[
        float | None,
        _option(metavar="SCORE", help="The top score that is confident, for should-abstain cases."),
    ] = None,
    passages: Annotated[
        Path | None, _option(metavar="FILE", help="Passage texts and tenants by id: corpus.jsonl.")
    ] = None,
    preset: Annotated[
        str | None, _option(metavar="NAME", help="The tool that wrote a file with no signature.")
    ] = None,
    baseline: Annotated[
        Path | None, _option(metavar="FILE", help="Gate against what --save or --json gave before.")
    ] = None,
    max_drop: Annotated[
        str | None, _option(metavar="SHARE", help="How far recall@5 may fall from it (3%).")
    ] = None,
    allow_different_golden: Annotated[
        bool,
        typer.Option(
            "--allow-different-golden", help="Compare the unchanged cases of a changed golden set."
        ),
    ] = False,
    floor: Annotated[
        list[str] | None,
        _option("--min", metavar="METRIC=VALUE", help="A floor, as recall@5=0.85. Repeatable."),
    ] = None,
    ceiling: Annotated[
        list[str] | None,
        _option("--max", metavar="METRIC=VALUE", help="A ceiling, as errors=0. Repeatable."),
    ] = None,
    no_judge: Annotated[
        bool, typer.Option("--no-judge", help="Do not grade answers, even if a judge is set up.")
    ] = False,
    save: Annotated[
        Path | None,
        _option(
            "--save", "-o", metavar="FILE", help="Write each case's result: the next baseline."
        ),
    ] = None,
    markdown: Annotated[
        Path | None, _option(metavar="FILE", help="Write a summary for a pull request.")
    ] = None,
    junit: Annotated[Path | None, _option(metavar="FILE", help="Write a JUnit report.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Score a retriever against a golden set. With --baseline, --min or --max, gate on it."""
    # Arrow's own allocator reserves memory for later, which adds a fifth to one short run.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from monitor.evaluate import Gate, evaluate, read_golden
    from monitor.evaluate.api import DEFAULT_KS
    from monitor.quality.grades import ANSWER_METRICS
    from monitor.quality.metric_names import DEFAULT_MAX_DROP

    if [run, retriever, endpoint].count(None) != 2:
        raise InputError("Give one retriever to score: --run, --retriever or --endpoint.")
    if (max_drop or allow_different_golden) and not baseline:
        raise InputError("--max-drop and --allow-different-golden need a --baseline.")
    _refuse_overwriting([golden, run, passages], [save, markdown, junit], as_json)
    gate = Gate(
        floors=_limits(floor),
        ceilings=_limits(ceiling),
        baseline=baseline,
        max_drop=_share(max_drop) if max_drop else DEFAULT_MAX_DROP,
        allow_different_golden=allow_different_golden,
        ignore_baseline_answers=no_judge,
    )
    for metric in {*gate.floors, *gate.ceilings}.intersection(ANSWER_METRICS):
        if no_judge or not settings().judge.enabled:
            raise InputError(
                f"A limit on {metric} needs a judge. "
                "Set judge.base_url and judge.model, or judge.local_model."
            )
    cases = read_golden(golden, preset)
    if not run:
        gate.check_baseline(cases)
    # What a retriever prints must not end up in the JSON.
    with redirect_stdout(sys.stderr), counting("Asking", shown=not run) as progress:
        result = evaluate(
            cases,
            run or _live_retriever(retriever, endpoint, header or [], body),
            ks=_cutoffs(k) if k else DEFAULT_KS,
            min_grade=min_grade,
            confident_score=confident_score,
            passages=passages,
            preset=preset,
            concurrency=concurrency or (_ENDPOINT_CONCURRENCY if endpoint else 1),
            timeout=timeout or None,
            progress=progress,
        )
    if result.run.answers and not no_judge:
        from monitor.evaluate.scoring.answers import with_grades

        with counting("Grading") as progress:
            result = with_grades(result, settings().judge, progress)
    outcome = gate.check(result) if baseline or floor or ceiling or result.grading else None
    failed = outcome is not None and not outcome.passed
    if failed and save and baseline and save.resolve() == baseline.resolve():
        warn(f"The gate failed, so the baseline {baseline} is left as it was.")
        save = None
    _write(result, outcome, save, markdown, junit, as_json)
    raise typer.Exit(int(failed))


def _write(
    result: "Result",
    outcome: "Outcome | None",
    save: Path | None,
    markdown: Path | None,
    junit: Path | None,
    as_json: bool,
) -> None:
    from monitor.evaluate.output.as_json import to_json
    from monitor.evaluate.output.summary import summarise
    from monitor.files import write_file

    outputs: list[tuple[Path, bytes]] = []
    if save or as_json:
        data = to_json(result, outcome)
        outputs += [(path, data) for path in (save, Path("-") if as_json else None) if path]
    if markdown:
        from monitor.sections import to_markdown

        outputs.append((markdown, to_markdown(summarise(result, outcome)).encode()))
    if junit:
        from monitor.evaluate.output.as_junit import to_junit

        outputs.append((junit, to_junit(result, outcome)))
    if any(path == Path("-") for path, _ in outputs):
        _warn_of_problems(result, outcome)
    else:
        from monitor.sections import show

        show(summarise(result, outcome))
    for path, data in outputs:
        if path == Path("-"):
            typer.echo(data, nl=False)
        else:
            write_file(path, data)


def _warn_of_problems(result: "Result", outcome: "Outcome | None") -> None:
    if errors := result.run.errors:
        [(cause, _)] = Counter(errors.values()).most_common(1)
        warn(f"Failed or missing queries, each counted as a miss: {len(errors):,}.")
        warn(f"The most common cause: {printable(cause)}")
    for note in result.notes:
        warn(note)
    for failure in [] if outcome is None else outcome.failures:
        warn(f"Gate failed: {failure}")


def _refuse_overwriting(
    inputs: list[Path | None], outputs: list[Path | None], as_json: bool
) -> None:
    if outputs.count(Path("-")) + as_json > 1:
        raise InputError("Only one output can go to standard output.")
    read = {path.resolve() for path in inputs if path}
    for path in outputs:
        if path and path.resolve() in read:
            raise InputError(f"{path} is an input, and would be overwritten. Name another file.")


def _live_retriever(
    target: str | None, url: str | None, headers: list[str], body: str | None
) -> Callable[..., object]:
    from monitor.evaluate import Endpoint
    from monitor.evaluate.runs.live import import_retriever

    if url is None:
        return import_retriever(target or "")
    if not all(":" in header for header in headers):
        raise InputError('Write each header as "Name: value".')
    pairs = [header.split(":", 1) for header in headers]
    try:
        template = json.loads(body) if body else None
    except ValueError as error:
        raise InputError(f"--body is not JSON: {error}.") from None
    return Endpoint(url, headers={n.strip(): value.strip() for n, value in pairs}, body=template)


def _limits(texts: list[str] | None) -> dict[str, float]:
    limits = {}
    for text in ",".join(texts).split(",") if texts else []:
        metric, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"Write a limit as METRIC=VALUE, such as recall@5=0.85, not {text!r}.")
        limits[metric.rstrip("<>")] = _share(value)
    return limits


def _share(text: str) -> float:
    try:
        return float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        raise InputError(f"{text!r} is not a number such as 0.03 or 3%.") from None


def _cutoffs(texts: list[str]) -> list[int]:
    try:
        return [int(text) for text in " ".join(texts).replace(",", " ").split()]
    except ValueError:
        raise InputError("--k takes whole numbers, such as 1,5,20.") from None
