"""Scores a retriever against a golden set."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc

from monitor.errors import InputError
from monitor.evaluate.golden.cases import Case, GoldenSet
from monitor.evaluate.golden.reading import read_golden
from monitor.evaluate.runs.corpus import read_passages, with_details
from monitor.evaluate.runs.retrieval import Passage, Retrieval, parse_reply
from monitor.evaluate.runs.run import MISSING, Run, read_run
from monitor.evaluate.scoring.confidence import false_confidence
from monitor.evaluate.scoring.patterns import find_patterns
from monitor.evaluate.scoring.result import Result
from monitor.evaluate.scoring.tenants import find_leaks
from monitor.limits import MAX_RESULTS
from monitor.quality.ranking import Rankings, first_ranks

if TYPE_CHECKING:
    from monitor.config.judge import JudgeSettings

DEFAULT_KS = (1, 3, 5, 10, 20)
PATTERN_SAMPLE = 1000
FilePath = str | PathLike[str]


def evaluate(
    golden: FilePath | GoldenSet | Iterable[Case],
    retriever: Callable[..., object] | FilePath | Mapping[str, object],
    *,
    ks: Iterable[int] = DEFAULT_KS,
    min_grade: float = 0,
    confident_score: float | None = None,
    passages: FilePath | None = None,
    judge: "JudgeSettings | None" = None,
    concurrency: int = 1,
    timeout: float | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Result:
    """Scores a function of the question, an Endpoint, a run file, or results by case id."""
    cutoffs = sorted({*ks, 5, 10})
    if cutoffs[0] < 1 or cutoffs[-1] > MAX_RESULTS:
        raise InputError(f"Each k must be between 1 and {MAX_RESULTS:,}.")
    if isinstance(golden, str | PathLike):
        golden = read_golden(golden)
    elif not isinstance(golden, GoldenSet):
        golden = GoldenSet.of(golden)
    corpus = read_passages(Path(passages)) if passages else {}
    if callable(retriever):
        from monitor.evaluate.runs.live import ask_all

        run = Run.of(ask_all(retriever, list(golden), cutoffs[-1], concurrency, timeout, progress))
    elif isinstance(retriever, Mapping):
        given = {str(key): parse_reply(reply) for key, reply in retriever.items()}
        found = [given.get(case, Retrieval(error=MISSING)) for case in golden.ids]
        run = Run.of(found, unused=sorted(given.keys() - set(golden.ids)))
    elif isinstance(retriever, str | PathLike):
        run = read_run(Path(retriever), golden)
    else:
        raise InputError("A retriever is a function, a run file, or a dict of results by case id.")
    if corpus:
        run = Run.of([with_details(run[n], corpus) for n in range(len(golden))], run.unused)
    result = _score(golden, run, corpus, cutoffs, min_grade, confident_score)
    if judge:
        from monitor.evaluate.scoring.answers import with_grades

        return with_grades(result, judge, progress)
    return result


def _score(
    golden: GoldenSet,
    run: Run,
    corpus: Mapping[str, Passage],
    ks: Sequence[int],
    min_grade: float,
    confident_score: float | None,
) -> Result:
    rankings = _rank(golden, run, min_grade)
    confidence = false_confidence(golden, run, rankings.values("hit_rate@5") == 1, confident_score)
    step = len(golden) // PATTERN_SAMPLE + 1
    sample = [(golden[n], run[n]) for n in range(0, len(golden), step)]
    return Result(
        golden=golden,
        run=run,
        corpus=corpus,
        rankings=rankings,
        ks=ks,
        min_grade=min_grade,
        other_values={"false_confidence": confidence.values} if confidence else {},
        patterns=find_patterns(rankings, sample),
        leaks=find_leaks(golden, run),
        confidence_rule=confidence.rule if confidence else None,
        notes=_notes(golden, run, rankings, sample),
    )


def _rank(golden: GoldenSet, run: Run, min_grade: float) -> Rankings:
    labelled = golden.labels.docs.dictionary_encode()
    results = pc.index_in(run.final.docs, labelled.dictionary).fill_null(-1)
    ranks = first_ranks(
        run.final.counts,
        results.to_numpy().astype(np.int64),
        golden.labels.counts,
        labelled.indices.to_numpy().astype(np.int64),
    )
    return Rankings(golden.labels.counts, golden.labels.values, ranks, min_grade)


def _notes(
    golden: GoldenSet, run: Run, rankings: Rankings, sample: Sequence[tuple[Case, Retrieval]]
) -> list[str]:
    notes = []
    if run.unused:
        notes.append(
            f"Queries in the run but not in the golden set, so not scored: {len(run.unused):,}."
        )
    if run.unused and len(run.errors) == len(golden):
        notes.append(
            "No query of the run matches a case. Are the ids spelled alike? The golden set has "
            f"{golden.ids[0]!r}, the run {run.unused[0].strip()[:80]!r}."
        )
    if len(run.final.docs) and rankings.mean("mrr") == 0:
        notes.append(
            "No relevant passage was retrieved at all. Are the ids spelled alike? The golden set "
            f"has {golden.labels.docs[0].as_py()!r}, the results {run.final.docs[0].as_py()!r}."
        )
    if joined := _joined_ids(sample):
        notes.append(
            f"{joined!r} is read as one id, and only a part of it was retrieved. Separate ids "
            'with commas, and write grades as {"id": 2}.'
        )
    return notes


def _joined_ids(sample: Sequence[tuple[Case, Retrieval]]) -> str | None:
    """A label such as `a b` or `a:2`, which could as well be one id."""
    for case, retrieval in sample:
        for doc in case.relevant:
            parts = re.split(r"\s+|[:=](?=\d$)", doc)
            found = retrieval.final_ids if len(parts) > 1 else ()
            if doc not in found and any(part in found for part in parts):
                return doc
    return None
