"""Replaces a batch's passage texts by their hashes, so that each text is stored once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.passages.ids import derived_id, hash_utf8
from monitor.store.traffic.passages import SEEN


def split_off_texts(
    texts: pa.ListArray, columns: dict[str, pa.Array]
) -> tuple[pa.ListArray, pa.Table]:
    """Each request's text hashes, and one row for each distinct text of each passage."""
    if not len(texts.values):
        return pa.nulls(len(texts), pa.list_(pa.uint64())), pa.Table.from_batches([], SEEN)
    encoded = texts.values.dictionary_encode()
    known = pa.array(_hashes(encoded.dictionary), pa.uint64())
    hashes = known.take(encoded.indices)
    owners = np.repeat(np.arange(len(texts)), np.diff(texts.offsets))
    pipelines = columns["pipeline"].dictionary_encode()
    seen = pa.table(
        {
            "source": _beside(texts, columns["retrieved_sources"], owners),
            "pipeline": pipelines.indices.take(owners),
            "doc_id": columns["retrieved_doc_ids"].filter(texts.is_valid()).flatten(),
            "text": encoded.indices,
            "at": columns["timestamp"].cast(pa.int64()).take(owners),
        }
    ).filter(hashes.is_valid())
    groups = seen.group_by(["pipeline", "doc_id", "text"], use_threads=False)
    pairs = groups.aggregate([("at", "max"), ("source", "last")])
    passages = {
        "pipeline": pc.take(pipelines.dictionary, pairs["pipeline"]),
        "doc_id": pairs["doc_id"],
        "text_hash": known.take(pairs["text"]),
        "text": pc.take(encoded.dictionary, pairs["text"]),
        "title": pa.nulls(len(pairs), pa.string()),
        "source": pairs["source_last"],
        "seen_at": pairs["at_max"],
    }
    hash_lists = pa.ListArray.from_arrays(texts.offsets, hashes, mask=texts.is_null())
    return hash_lists, pa.table(passages).cast(SEEN)


def named_by_texts(ids: pa.ListArray, texts: pa.ListArray) -> pa.ListArray:
    """For logs without any ids, those that `LogRecord` would derive. Null where it must look."""
    if ids.values.null_count < len(ids.values) or not len(texts.values):
        return ids
    encoded = texts.values.dictionary_encode()
    names = [None if one is None else derived_id(one) for one in _hashes(encoded.dictionary)]
    unequal = pc.not_equal(ids.value_lengths(), texts.value_lengths())
    return pa.ListArray.from_arrays(
        texts.offsets,
        pa.array(names, pa.string()).take(encoded.indices),
        mask=pc.or_(texts.is_null(), unequal.fill_null(False)),
    )


def _hashes(texts: pa.StringArray) -> list[int | None]:
    """An empty text says nothing about the passage, and must not replace a known one."""
    return [hash_utf8(text) if text else None for text in texts.view(pa.binary()).to_pylist()]


def _beside(texts: pa.ListArray, lists: pa.ListArray, owners: NDArray[np.intp]) -> pa.Array:
    """For each text, the item at its rank in its request's other list, if there is one."""
    shift = (lists.offsets.to_numpy() - texts.offsets.to_numpy())[owners]
    absent = lists.is_null().to_numpy(zero_copy_only=False)[owners]
    return lists.values.take(pa.array(np.arange(len(owners)) + shift, mask=absent))
