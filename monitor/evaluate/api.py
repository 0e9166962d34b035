"""What a user's test calls: `evaluate`, its `Result`, and the `Gate`."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from monitor.errors import InputError
from monitor.evaluate.gate.checks import Limits
from monitor.evaluate.golden.cases import Case, GoldenSet
from monitor.evaluate.golden.reading import read_golden
from monitor.evaluate.output.as_json import to_json
from monitor.evaluate.output.summary import summarise
from monitor.evaluate.runs.corpus import read_passages
from monitor.evaluate.runs.parsing import run_of
from monitor.evaluate.runs.reading import in_order, read_run
from monitor.evaluate.runs.replies import as_record
from monitor.evaluate.scoring.result import Evaluation
from monitor.files import write_file
from monitor.limits import MAX_RESULTS
from monitor.passages.presets import preset_named

if TYPE_CHECKING:
    from monitor.config.judge import JudgeSettings

DEFAULT_KS = (1, 3, 5, 10, 20)
FilePath = str | PathLike[str]


class Result(Evaluation):
    def save(self, path: FilePath) -> None:
        """Writes the figures and each case's result as JSON, which also serves as a baseline."""
        write_file(Path(path), to_json(self))


class Gate(Limits):
    def require(self, result: Result) -> None:
        """Raises AssertionError with the whole report unless the gate passes. For tests."""
        __tracebackhide__ = True
        from monitor.sections import to_text

        outcome = self.check(result)
        if not outcome.passed:
            raise AssertionError(f"{outcome.failures[0]}\n\n{to_text(summarise(result, outcome))}")


def evaluate(
    golden: FilePath | GoldenSet | Iterable[Case],
    retriever: object,
    *,
    ks: Iterable[int] = DEFAULT_KS,
    min_grade: float = 0,
    confident_score: float | None = None,
    passages: FilePath | None = None,
    preset: str | None = None,
    judge: "JudgeSettings | None" = None,
    concurrency: int = 1,
    timeout: float | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Result:
    """Scores a function of the question, a framework's retriever, an Endpoint, a run file, or
    results by case id."""
    cutoffs = sorted({*ks, 5, 10})
    if cutoffs[0] < 1 or cutoffs[-1] > MAX_RESULTS:
        raise InputError(f"Each k must be between 1 and {MAX_RESULTS:,}.")
    if preset:
        preset_named(preset)
    if isinstance(golden, str | PathLike):
        golden = read_golden(golden, preset)
    elif not isinstance(golden, GoldenSet):
        golden = GoldenSet.of(golden)
    corpus = read_passages(Path(passages)) if passages else {}
    if isinstance(retriever, str | PathLike):
        run = read_run(Path(retriever), golden, preset)
    elif isinstance(retriever, Mapping) and not callable(retriever):
        run = run_of(list(map(as_record, retriever.values())))
        run = in_order(run, list(map(str, retriever)), golden.ids)
    else:
        from monitor.evaluate.runs.live import ask_all, function_of

        if not (ask := function_of(retriever)):
            raise InputError(
                "A retriever is a function, a run file, or a dict of results by case id."
            )
        run = run_of(ask_all(ask, list(golden), cutoffs[-1], concurrency, timeout, progress))
    run = run.with_details(corpus) if corpus else run
    result = Result.of(
        golden,
        run,
        corpus,
        cutoffs,
        min_grade,
        confident_score,
    )
    if judge:
        from monitor.evaluate.scoring.answers import with_grades

        return with_grades(result, judge, progress)
    return result
