"""Diagnoses many cases at once, where nothing but ids and ranks is known of them.

It gives what `quality.diagnosis.diagnose` gives for each, at a twentieth of the cost.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.evaluate.formats.id_lists import IdLists
from monitor.quality import diagnosis
from monitor.quality.chunks import place_of
from monitor.quality.diagnosis import TOP, Diagnosis
from monitor.quality.ranking import Floats, Ints, Mask


def diagnose_by_ids(
    cases: Mask, labels: IdLists, relevant: Mask, ranks: Floats, results: IdLists
) -> dict[int, Diagnosis]:
    """For those of `cases` that miss a passage. `relevant` and `ranks` have one entry a label."""
    case_of = np.repeat(np.arange(len(cases)), labels.counts)
    missed = np.flatnonzero(cases[case_of] & relevant & (ranks > TOP))
    keys = {
        "case": case_of[missed],
        "absent": np.isinf(ranks[missed]),
        "doc": labels.docs.take(missed),
    }
    missed = missed[pc.sort_indices(pa.table(keys), [(key, "ascending") for key in keys])]
    first = missed[np.diff(case_of[missed], prepend=-1) != 0]
    lost, absent = first[np.isfinite(ranks[first])], first[np.isinf(ranks[first])]

    docs, places = labels.docs.take(lost).to_pylist(), ranks[lost].astype(int).tolist()
    found = dict(
        zip(case_of[lost].tolist(), map(diagnosis.past_the_top, docs, places), strict=True)
    )
    docs, counts = labels.docs.take(absent).to_pylist(), results.counts[case_of[absent]].tolist()
    found.update(zip(case_of[absent].tolist(), map(diagnosis.absent, docs, counts), strict=True))

    gone = missed[np.isin(case_of[missed], case_of[absent], kind="table")]
    chunks = _numbered_chunks(case_of[gone], labels.docs.take(gone))
    hits = np.flatnonzero(relevant & (ranks <= TOP))
    is_hit = np.zeros((len(cases), TOP), bool)
    is_hit[case_of[hits], ranks[hits].astype(int) - 1] = True
    for case, strays in _strays(list(chunks), results, is_hit):
        found[case] = diagnosis.numbered_neighbour(strays, chunks[case]) or found[case]
    return found


def _numbered_chunks(cases: Ints, docs: pa.Array) -> dict[int, list[str]]:
    """Only these can have a neighbour."""
    chunks: dict[int, list[str]] = {}
    for case, doc in zip(cases.tolist(), docs.to_pylist(), strict=True):
        if place_of(doc)[1] is not None:
            chunks.setdefault(case, []).append(doc)
    return chunks


def _strays(cases: list[int], results: IdLists, is_hit: Mask) -> Iterator[tuple[int, list[str]]]:
    """Each case's top results that are not relevant."""
    tops = results.take(np.array(cases, np.int64)).first(TOP)
    for case, top, hits in zip(cases, tops.lists(), is_hit[cases].tolist(), strict=True):
        relevant = {doc for doc, hit in zip(top, hits, strict=False) if hit}
        yield case, [doc for doc in top if doc not in relevant]
