"""Finds where each labelled passage stands in its case's results."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.evaluate.formats.passage_lists import PassageLists
from monitor.evaluate.golden.cases import GoldenSet
from monitor.evaluate.runs.run import Run
from monitor.passages.ids import FROM_TEXT, derived_id, hash_text
from monitor.passages.matching import Match, first_match, hash_of, is_in_doubt, may_match
from monitor.passages.passage import Passage
from monitor.passages.texts import letters
from monitor.quality.ranking import Floats, Mask, Rankings, first_ranks, rank_lists

# Labels that only an id or a hash can find are taken to be from another index where under this
# share of them is anywhere in the run. A working retriever returns most, and a poor one many.
_LEAST_SEEN = 0.2
_FEWEST_TO_TELL = 5


@dataclass
class Placement:
    """One entry for each label of the golden set, in order."""

    ranks: Floats
    set_aside: Mask
    """Those that are neither found nor known to be missed."""
    by_id_alone: Mask
    """For each case, whether ids alone tell where its labels stand."""
    matches: dict[int, Match] = field(default_factory=dict)
    """For those that were found in the other cases."""

    def counts(self, relevant: Mask) -> dict[str, int]:
        """How the relevant labels were found."""
        how = Counter(match.how for label, match in self.matches.items() if relevant[label])
        found = int(np.isfinite(self.ranks[relevant]).sum())
        others = {name: how[name] for name in ("text", "overlap")}
        return {"id": found - sum(others.values()), **others}


def place(golden: GoldenSet, run: Run, corpus: Mapping[str, Passage]) -> tuple[Run, Placement]:
    """Also gives the run as it was read: bare strings may prove to be texts, and not ids."""
    placement = _place(golden, run, corpus)
    has_texts = any(case.relevant_texts for case in golden.described)
    if has_texts and not run.has_texts and not np.isfinite(placement.ranks).any():
        as_texts = _ids_as_texts(run)
        if (by_text := _place(golden, as_texts, corpus)).matches:
            return as_texts, by_text
    return run, placement


def by_document(
    golden: GoldenSet, run: Run, placement: Placement, relevant: Mask, corpus: Mapping[str, Passage]
) -> Rankings | None:
    """With sources in place of passages. A case counts where those of its labels are known."""
    named = any(case.relevant_sources for case in golden.described) or corpus
    if not named or "sources" not in run.retrieved.details:
        return None
    lists, wanted = [], []
    for index, start in enumerate(golden.labels.starts.tolist()):
        final = run[index].final
        sources: list[str | None] = [None] * (final[-1][0] if final else 0)
        for rank, passage in reversed(final):
            sources[rank - 1] = passage.source
        own = set()
        for label, passage in enumerate(_labels(golden, index, corpus, lend_texts=False), start):
            # A passage that was found shows what its document is called now.
            found = placement.ranks[label] < np.inf and sources[int(placement.ranks[label]) - 1]
            if relevant[label]:
                own.add(passage.source and (found or passage.source))
        lists.append(sources)
        is_known = None not in own and (any(sources) or not sources)
        wanted.append(list(filter(None, own)) if is_known else [])
    return rank_lists(lists, wanted) if any(wanted) else None


def _place(golden: GoldenSet, run: Run, corpus: Mapping[str, Passage]) -> Placement:
    labels, final = golden.labels, run.final
    # The corpus gives labels their texts only for results that come from another one.
    lend = bool(corpus) and run.has_texts and not corpus.keys() >= {*final.docs.unique().tolist()}
    has_evidence = np.zeros(len(golden), bool) | lend
    has_evidence[: len(golden.described)] |= np.array(
        [bool(case.relevant_texts or case.passage_hashes) for case in golden.described], bool
    )
    odd = _odd_ids(labels) | _odd_ids(run.retrieved) | _odd_ids(final)
    by_id_alone = ~(has_evidence | odd)
    ranks = _ranks_by_id(labels, final)
    placement = Placement(ranks, np.zeros(len(labels.docs), bool), by_id_alone)
    if by_id_alone.all() and not run.has_texts:
        return placement
    textless = dict.fromkeys(np.flatnonzero(by_id_alone[labels.owners]).tolist())
    hashes: dict[int, int | None] = dict(textless)
    unchanged = _unchanged(golden, run, ranks) & ~odd[labels.owners]
    by_id_alone |= ~(odd | labels.having(~unchanged))
    found = np.flatnonzero(unchanged & np.isfinite(ranks))
    for label, doc in zip(found.tolist(), labels.docs.take(found).to_pylist(), strict=True):
        placement.matches[label] = Match(int(ranks[label]), Passage(doc), "id")
    for index in np.flatnonzero(~by_id_alone & labels.having(~unchanged)).tolist():
        results = run[index].final
        for label, passage in enumerate(_labels(golden, index, corpus, lend), labels.starts[index]):
            if unchanged[label]:
                continue
            match = first_match(passage, results)
            placement.ranks[label] = match.rank if match else np.inf
            if match:
                placement.matches[int(label)] = match
            else:
                placement.set_aside[label] = is_in_doubt(passage, results)
            if not (passage.text and run.has_texts):
                hashes[int(label)] = hash_of(passage)
    if has_evidence.any() or run.has_texts:
        placement.set_aside[_from_another_index(labels, run, placement, hashes)] = True
    return placement


def _unchanged(golden: GoldenSet, run: Run, ranks: Floats) -> Mask:
    """The labels that no closer look could move: their text first stands where their id does,
    or neither is in the final list and no other result is like them."""
    if not (run.has_texts and any(case.relevant_texts for case in golden.described)):
        return np.zeros(len(ranks), bool)
    retrieved, reranked = run.retrieved, run.reranked
    labelled = [case.relevant_texts.get(doc) for case in golden.described for doc in case.relevant]
    returned = retrieved.details["texts"].tolist()
    folded: dict[bytes, int] = {}
    code = {
        text: folded.setdefault(letters(text), len(folded)) if text else -1
        for text in {*labelled, *returned}
    }
    wanted, codes = (np.array([*map(code.get, texts)], int) for texts in (labelled, returned))
    before = _ranks_by_id(reranked, retrieved)
    is_placed = np.isfinite(before)
    places = np.where(is_placed, retrieved.starts[reranked.owners] + before - 1, -1).astype(int)
    reordered = replace(reranked, values=np.append(codes, -1)[places])
    final = reordered.or_else(replace(retrieved, values=codes.astype(float), details={}))
    labels, has_text = golden.labels, wanted >= 0
    wanted[~has_text] = len(folded)
    by_text = first_ranks(final.counts, final.values.astype(int), labels.counts, wanted)
    unchanged: Mask = has_text & (by_text == ranks) & ~reranked.having(~is_placed)[labels.owners]
    missed = np.flatnonzero(unchanged & np.isinf(ranks))
    texts, has_sources = list(folded), "sources" in retrieved.details
    own_ranks = _ranks_by_id(labels, retrieved)
    for label in missed.tolist():
        own, others = wanted[label], codes[retrieved.span(labels.owners[label])].tolist()
        is_as_labelled = own_ranks[label] == np.inf or others.pop(int(own_ranks[label]) - 1) == own
        results = [texts[other] for other in others if other >= 0]
        unchanged[label] = is_as_labelled and not may_match(texts[own], results, has_sources)
    return unchanged


def _ranks_by_id(labels: PassageLists, results: PassageLists) -> Floats:
    labelled = labels.docs.dictionary_encode()
    codes = pc.index_in(results.docs, labelled.dictionary).fill_null(-1)
    return first_ranks(
        results.counts,
        codes.to_numpy().astype(np.int64),
        labels.counts,
        labelled.indices.to_numpy().astype(np.int64),
    )


def _odd_ids(lists: PassageLists) -> Mask:
    """The lists with an id that is absent or made from a text."""
    odd = pc.equal(lists.docs, "")
    # One search of all the ids is far quicker than a search of each.
    if FROM_TEXT.encode() in (lists.docs.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
        odd = pc.or_(odd, pc.match_substring(lists.docs, FROM_TEXT))
    if not odd.true_count:
        return np.zeros(len(lists.counts), bool)
    return lists.having(odd.to_numpy(zero_copy_only=False))


def _labels(
    golden: GoldenSet, index: int, corpus: Mapping[str, Passage], lend_texts: bool
) -> list[Passage]:
    labels = golden[index].passages
    for label in labels:
        if known := corpus.get(label.id):
            label.source = label.source or known.source
            if lend_texts and not label.text and label.text_hash in (None, hash_of(known)):
                label.text = known.text
    return labels


def _from_another_index(
    labels: PassageLists, run: Run, placement: Placement, hashes: Mapping[int, int | None]
) -> list[int]:
    """Of the labels that no text can follow, those that new ids or new cuts have left behind."""
    asked = (labels.values > 0) & (run.final.counts > 0)[labels.owners]
    wanted = [label for label in hashes if asked[label]]
    unfound = [label for label in wanted if placement.ranks[label] == np.inf]
    how = Counter(match.how == "overlap" for match in placement.matches.values())
    was_recut = how[True] > max(how[False], _FEWEST_TO_TELL)
    if not was_recut and (len(wanted) < _FEWEST_TO_TELL or len(unfound) <= len(wanted) / 2):
        return []
    docs = set(run.retrieved.docs.unique().to_pylist())
    texts = set(map(hash_text, filter(None, set(run.retrieved.details.get("texts", ())))))
    unseen = [
        label
        for label, doc in zip(unfound, labels.docs.take(unfound or [0]).to_pylist(), strict=False)
        if doc not in docs and hashes[label] not in texts
    ]
    # A retriever that gives every question the same few results is broken, whatever its ids.
    varied = (
        len(docs) >= min(len(wanted), len(labels.counts)) and len(docs) > run.final.counts.max()
    )
    return unseen if was_recut or (varied and len(unseen) > (1 - _LEAST_SEEN) * len(wanted)) else []


def _ids_as_texts(run: Run) -> Run:
    def named(lists: PassageLists) -> PassageLists:
        texts = lists.docs.to_pylist()
        docs = pa.array([text and derived_id(hash_text(text)) for text in texts], pa.string())
        details = {**lists.details, "texts": np.array(texts, object)}
        return replace(lists, docs=docs, details=details)

    return replace(run, retrieved=named(run.retrieved), reranked=named(run.reranked))
