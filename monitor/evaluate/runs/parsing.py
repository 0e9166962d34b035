"""Reads the replies to many questions into a run, a column at a time."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.errors import InputError
from monitor.evaluate.formats.columns import Column, Columns, as_list
from monitor.evaluate.formats.passage_lists import PassageLists
from monitor.evaluate.formats.trec import as_compared
from monitor.evaluate.runs import replies
from monitor.evaluate.runs.run import Run
from monitor.limits import MAX_RESULTS
from monitor.passages.ids import FAISS_PADDING, are_distinct, named_as_retrieved, with_hashes
from monitor.passages.passage import Passage
from monitor.passages.results import Results, completed, read_metadata, read_result
from monitor.quality.ranking import Ints, ranks_within
from monitor.tabular.fields import Names, as_collection, as_score, as_text
from monitor.tabular.lists import split_passages
from monitor.tabular.rows import cell_text


def run_of(records: Sequence[replies.Record]) -> Run:
    """A reply that cannot be read is its query's error."""
    return parse_replies(Columns.of(records, replies.FIELDS))[0]


def parse_replies(columns: Columns) -> tuple[Run, dict[int, str]]:
    """The run, and by position why some replies cannot be read."""
    parser = _Parser(columns)
    retrieved, reranked = parser.retrieved(), parser.passages(columns.first(replies.RERANKED))
    retrieved = _completed(retrieved.or_else(reranked) if len(reranked.docs) else retrieved)
    reported = {n: text[:300] for n, text in enumerate(columns.texts(("error",))) if text}
    problems = {n: why for n, why in sorted(parser.problems.items()) if n not in reported}
    errors = dict(sorted((reported | problems).items()))
    answers = {}
    if (given := columns.first(replies.ANSWER)) is not None:
        rows = zip(
            as_list(given), columns.texts(replies.ANSWER), columns.texts(replies.MODEL), strict=True
        )
        for n, (answer, text, model) in enumerate(rows):
            if answer is not None and n not in errors:
                answers[n] = text, model or None
    kept = np.arange(columns.length)
    kept[list(errors)] = -1
    lists = retrieved, _as_retrieved(_unpadded(reranked), retrieved)
    return Run(lists[0].take(kept), lists[1].take(kept), errors, answers), problems


def by_score(passages: Sequence[Passage]) -> list[Passage]:
    """trec_eval's order, for results that come with scores but in no order."""
    if any(passage.score is None for passage in passages):
        raise InputError("results without a rank or an order each need a score")
    scores = as_compared([passage.score or 0 for passage in passages]).tolist()
    ranked = sorted(
        zip(scores, passages, strict=True), key=lambda one: (one[0], one[1].id), reverse=True
    )
    return [passage for _, passage in ranked]


class _Parser:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self.problems: dict[int, str] = {}

    def retrieved(self) -> PassageLists:
        lists = self.passages(self._columns.first(replies.RESULTS))
        texts = self._apart(replies.TEXTS, _texts)
        if texts and not len(lists.docs):
            lists = PassageLists.of([[""] * count for count in texts[0].tolist()])
            if isinstance(texts[1], list) and set(map(type, texts[1])) - {str, type(None)}:
                objects = [{"text": one} if isinstance(one, str) else one for one in texts[1]]
                lists, texts = self._of_items(texts[0], objects), None
        if scores := self._apart(replies.SCORES):
            apart = _aligned(lists, scores[0], self._numbers(*scores), np.nan)
            lists = replace(lists, values=np.where(np.isnan(lists.values), apart, lists.values))
        # Chroma lists each passage's metadata apart as well.
        about = self._apart(("metadatas",))
        parts: list[tuple[str, Any, Callable[[Any], str | None]]] = [
            ("texts", texts, _text),
            ("sources", self._apart(replies.SOURCES), _name),
            ("tenants", self._apart(replies.TENANTS), _name),
            ("sources", about, lambda item: _metadata(item).source),
            ("tenants", about, lambda item: _metadata(item).tenant),
        ]
        for part, given, read in parts:
            if given:
                lists = lists.filled(part, _aligned(lists, given[0], _read(given[1], read), None))
        return lists

    def passages(self, column: Column | None) -> PassageLists:
        return self._of_items(*self._flat(column, _results))

    def _of_items(self, counts: Ints, items: Column) -> PassageLists:
        with suppress(pa.ArrowException, UnicodeError):
            if isinstance(items, pa.ChunkedArray) and not pa.types.is_floating(items.type):
                docs = items.cast(pa.string()).combine_chunks()
            else:
                docs = pa.array(as_list(items), pa.string())
            docs = pc.utf8_trim_whitespace(docs).fill_null("")
            return PassageLists(counts, docs, np.full(len(docs), np.nan))
        found = Results.of([one or Passage() for one in self._each(counts, items, _passage)])
        docs = pa.array(found.ids, pa.string()).fill_null("")
        lists = PassageLists(counts, docs, np.array(found.scores or [None] * len(docs), np.float64))
        for part in ("texts", "sources", "tenants"):
            lists = lists.filled(part, np.array(getattr(found, part) or [], object))
        return lists

    def _apart(
        self, names: Names, split: Callable[[object], list[Any]] | None = None
    ) -> tuple[Ints, Column] | None:
        """A part of the results that is listed beside them, and not the results themselves."""
        results = self._columns.among(replies.RESULTS)[:1]
        column = self._columns.first(tuple(name for name in names if name not in results))
        return None if column is None else self._flat(column, split or _items)

    def _flat(self, column: Column | None, split: Callable[[object], Any]) -> tuple[Ints, Column]:
        """How many items each record has, and all of them end to end."""
        if column is None:
            return np.zeros(self._columns.length, np.int64), []
        if isinstance(column, pa.ChunkedArray) and pa.types.is_list(column.type):
            counts = pc.list_value_length(column).to_numpy().astype(np.int64)
            items = pc.list_flatten(column)
        else:
            cells = [one or () for one in self._each(np.ones(len(column), np.int64), column, split)]
            counts, items = np.array(list(map(len, cells)), np.int64), list(chain(*cells))
        for row in np.flatnonzero(counts > MAX_RESULTS).tolist():
            self.problems.setdefault(row, f"more than {MAX_RESULTS:,} results for one query")
        return counts, items

    def _numbers(self, counts: Ints, items: Column) -> Any:
        with suppress(pa.ArrowException, UnicodeError):
            numbers = items.combine_chunks() if isinstance(items, pa.ChunkedArray) else items
            return pa.array(numbers, pa.float64()).to_numpy(zero_copy_only=False)
        return np.array(self._each(counts, items, as_score), np.float64)

    def _each(self, counts: Ints, items: Column, read: Callable[[Any], Any]) -> list[Any]:
        """None for an item that cannot be read, which costs its own record alone."""
        found, ends = [], np.cumsum(counts)
        for place, item in enumerate(as_list(items)):
            try:
                found.append(read(item))
            except InputError as error:
                self.problems.setdefault(int(ends.searchsorted(place, "right")), str(error))
                found.append(None)
        return found


def _aligned(lists: PassageLists, counts: Ints, values: Any, absent: object) -> Any:
    """One value for each passage, from lists of these lengths."""
    if np.array_equal(counts, lists.counts):
        return values
    ranks, starts = ranks_within(lists.counts) - 1, np.cumsum(counts) - counts
    places = np.where(ranks < counts[lists.owners], starts[lists.owners] + ranks, -1)
    return np.append(values, [absent])[places]


def _read(items: Column, read: Callable[[Any], str | None]) -> Any:
    """Each distinct text is read, and held in memory, once."""
    if isinstance(items, pa.ChunkedArray):
        encoded = items.dictionary_encode(null_encoding="encode").combine_chunks()
        return _read(encoded.dictionary.to_pylist(), read)[encoded.indices.to_numpy()]
    return np.array([read(item) or None for item in items], object)


def _unpadded(lists: PassageLists) -> PassageLists:
    padding = pc.equal(lists.docs, FAISS_PADDING)
    return lists.keep(~padding.to_numpy(zero_copy_only=False)) if padding.true_count else lists


def _completed(lists: PassageLists) -> PassageLists:
    lists = _unpadded(lists)
    if "texts" not in lists.details:
        return lists
    if not (unnamed := [(n, ids) for n, ids in enumerate(lists.lists()) if not are_distinct(ids)]):
        return lists
    docs, sources = lists.docs.to_pylist(), np.full(len(lists.docs), None, object)
    for index, ids in unnamed:
        span = lists.span(index)
        named = completed(Results(ids, texts=list(lists.details["texts"][span])))
        docs[span], sources[span] = named.ids, named.sources
    return replace(lists, docs=pa.array(docs, pa.string())).filled("sources", sources)


def _as_retrieved(reranked: PassageLists, retrieved: PassageLists) -> PassageLists:
    if "texts" not in reranked.details:
        return reranked
    texts, pairs = reranked.details["texts"], zip(reranked.lists(), retrieved.lists(), strict=True)
    return PassageLists.of(
        [
            [
                named_as_retrieved(doc, first)
                for doc in with_hashes(ids, list(texts[reranked.span(n)]))
            ]
            for n, (ids, first) in enumerate(pairs)
        ]
    )


def _items(value: object) -> list[object] | dict[Any, object]:
    """Chroma and FAISS give a list of results for each question, also when asked only one."""
    items = as_collection(value)
    if isinstance(items, list) and len(items) == 1 and replies.is_list(items[0]):
        inner = as_collection(items[0])
        is_pair = (
            len(inner) == 2 and not isinstance(inner[0], float) and isinstance(inner[1], float)
        )
        return items if is_pair else inner
    return items


def _results(value: object) -> Sequence[object]:
    if isinstance(items := _items(value), dict):
        return by_score([Passage(as_text(doc), as_score(score)) for doc, score in items.items()])
    return items


def _texts(value: object) -> list[Any]:
    return list(_items(split_passages(value) if isinstance(value, str) else value))


def _text(item: object) -> str | None:
    return read_metadata(item).text if isinstance(item, Mapping) else cell_text(item)


def _passage(item: object) -> Passage:
    if isinstance(item, Passage):
        return replace(item, id=as_text(item.id), score=as_score(item.score))
    if isinstance(item, list | tuple) and len(item) == 2:
        return replace(_passage(item[0]), score=as_score(item[1]))
    return read_result(item)


def _name(value: object) -> str | None:
    return None if isinstance(value, Mapping) else as_text(value)


def _metadata(value: object) -> Passage:
    return read_metadata(value if isinstance(value, Mapping) else {})
