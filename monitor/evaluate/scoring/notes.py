"""Points out what in a golden set or a run is probably a mistake."""

import re
from collections.abc import Sequence
from itertools import product

from monitor.evaluate.golden.cases import Case, GoldenSet
from monitor.evaluate.runs.replies import Retrieval
from monitor.evaluate.runs.run import Run
from monitor.evaluate.scoring.placing import Placement
from monitor.passages.matching import same_passage
from monitor.quality.ranking import Rankings
from monitor.text import shorten


def find_notes(
    golden: GoldenSet,
    run: Run,
    rankings: Rankings,
    placement: Placement,
    sample: Sequence[tuple[Case, Retrieval]],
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
    if aside := int((placement.set_aside & (golden.labels.values > 0)).sum()):
        remedy = (
            "Give the golden set relevant_texts, which `ragmon golden export` adds"
            if run.has_texts
            else "Have the retriever return texts, or give --passages"
        )
        notes.append(
            f"Set aside, as neither found nor missed: {aside:,} "
            f"{'label' if aside == 1 else 'labels'} that can no longer be placed. {remedy}."
        )
    if len(run.final.docs) and rankings.mean("mrr") == 0:
        notes.append(
            f"No relevant passage was retrieved at all. {_likely_cause(golden, run, sample)}"
        )
    if joined := _joined_ids(sample):
        notes.append(
            f"{joined!r} is read as one id, and only a part of it was retrieved. Separate ids "
            'with commas, and write grades as {"id": 2}.'
        )
    return notes


def _likely_cause(golden: GoldenSet, run: Run, sample: Sequence[tuple[Case, Retrieval]]) -> str:
    for case, retrieval in sample:
        for label, result in product(case.passages, retrieval.final_passages):
            if label.id == result.id and result.text and not same_passage(label, result):
                was = repr(shorten(label.text, 60)) if label.text else "another"
                return (
                    f"The ids are there, but over unrelated texts: {label.id!r} was labelled as "
                    f"{was} and came back as {shorten(result.text, 60)!r}. Was the index built "
                    "again with the same ids, or is the wrong field returned as the text?"
                )
    labelled, found = golden.labels.docs[0].as_py(), run.final.docs[0].as_py()
    if labelled == found:
        return f"{found!r} is there, but for another question or with too low a grade."
    return f"Are the ids spelled alike? The golden set has {labelled!r}, the results {found!r}."


def _joined_ids(sample: Sequence[tuple[Case, Retrieval]]) -> str | None:
    """A label such as `a b` or `a:2`, which could as well be one id."""
    for case, retrieval in sample:
        for doc in case.relevant:
            parts = re.split(r"\s+|[:=](?=\d$)", doc)
            found = retrieval.final_ids if len(parts) > 1 else ()
            if doc not in found and any(part in found for part in parts):
                return doc
    return None
