"""Scores a retriever against a golden set."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from monitor.errors import InputError
from monitor.evaluate.cases import Case, GoldenSet
from monitor.evaluate.confidence import false_confidence
from monitor.evaluate.golden_files import read_golden
from monitor.evaluate.passages import read_passages, with_details
from monitor.evaluate.patterns import find_patterns
from monitor.evaluate.result import HEADLINE, Result, Segment, estimate_known
from monitor.evaluate.retrieval import MAX_RESULTS, Retrieval, parse_reply
from monitor.evaluate.runs import MISSING, Run, read_run
from monitor.evaluate.tenants import find_leaks
from monitor.quality.ranking import Floats, Rankings, first_ranks

DEFAULT_KS = (1, 3, 5, 10, 20)
PATTERN_SAMPLE = 1000
MOST_SEGMENTS_A_TAG = 200
FilePath = str | PathLike[str]


def evaluate(
    golden: FilePath | GoldenSet | Iterable[Case],
    retriever: Callable[..., object] | FilePath | Mapping[str, object],
    *,
    ks: Iterable[int] = DEFAULT_KS,
    min_grade: float = 0,
    confident_score: float | None = None,
    passages: FilePath | None = None,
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
    corpus = read_passages(Path(passages)) if passages else None
    if callable(retriever):
        from monitor.evaluate.live import ask_all

        run = Run.of(ask_all(retriever, list(golden), cutoffs[-1], concurrency, timeout, progress))
    elif isinstance(retriever, Mapping):
        given = {str(key): parse_reply(reply) for key, reply in retriever.items()}
        run = Run.of([given.get(case, Retrieval(error=MISSING)) for case in golden.ids])
    else:
        run = read_run(Path(retriever), golden)
    if corpus:
        run = Run.of([with_details(run[n], corpus) for n in range(len(golden))], run.unused)
    return _score(golden, run, cutoffs, min_grade, confident_score)


def _score(
    golden: GoldenSet, run: Run, ks: Sequence[int], min_grade: float, confident_score: float | None
) -> Result:
    rankings = _rank(golden, run, min_grade)
    names = [f"{name}@{k}" for name in ("recall", "precision", "hit_rate", "ndcg") for k in ks]
    values = {name: rankings.values(name) for name in (*names, "mrr")}
    other_values = {}
    if confidence := false_confidence(golden, run, values["hit_rate@5"] == 1, confident_score):
        other_values["false_confidence"] = confidence.values
    sample = np.unique(np.linspace(0, len(golden) - 1, min(len(golden), PATTERN_SAMPLE), dtype=int))
    return Result(
        golden=golden,
        run=run,
        rankings=rankings,
        min_grade=min_grade,
        metrics={name: estimate_known(v) for name, v in {**values, **other_values}.items()},
        other_values=other_values,
        segments=_segments(golden, {**{name: values[name] for name in HEADLINE}, **other_values}),
        patterns=find_patterns(rankings, [(golden[n], run[n]) for n in sample.tolist()]),
        leaks=find_leaks(golden, run),
        confidence_rule=confidence.rule if confidence else None,
        notes=_notes(golden, run, rankings),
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


def _segments(golden: GoldenSet, values: Mapping[str, Floats]) -> list[Segment]:
    members: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, case in enumerate(golden.described):
        for tag, value in case.tags.items():
            members[tag][value].append(index)
    segments = []
    for tag, groups in sorted(members.items()):
        largest = sorted(groups, key=lambda value: -len(groups[value]))[:MOST_SEGMENTS_A_TAG]
        # A tag with a new value for nearly every case, such as a date, is not a segment.
        if len(groups) > 20 and len(groups) > sum(map(len, groups.values())) / 2:
            continue
        for value in sorted(largest):
            estimates = {name: estimate_known(v[groups[value]]) for name, v in values.items()}
            known = {name: estimate for name, estimate in estimates.items() if estimate}
            segments.append(Segment(tag, value, len(groups[value]), known))
    return segments


def _notes(golden: GoldenSet, run: Run, rankings: Rankings) -> list[str]:
    notes = []
    if run.unused:
        notes.append(
            f"Queries in the run but not in the golden set, so not scored: {run.unused:,}."
        )
    if run.unused and len(run.errors) == len(golden):
        notes.append(
            f"No query of the run matches a case, such as {golden.ids[0]!r}. "
            "Do the two files use the same query ids?"
        )
    if len(run.final.docs) and rankings.mean("mrr") == 0:
        notes.append(
            "No relevant passage was retrieved at all. Are the ids spelled alike? The golden set "
            f"has {golden.labels.docs[0].as_py()!r}, the results {run.final.docs[0].as_py()!r}."
        )
    return notes
