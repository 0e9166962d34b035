"""Replaces a batch's passage texts by their hashes, so that each text is stored once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.store.passages import SEEN, hash_text


def split_off_texts(
    texts: pa.ListArray, columns: dict[str, pa.Array]
) -> tuple[pa.ListArray, pa.Table]:
    """Each request's text hashes, and one row for each distinct pair of passage and text."""
    if not len(texts.values):
        return pa.nulls(len(texts), pa.list_(pa.uint64())), pa.Table.from_batches([], SEEN)
    encoded = texts.values.dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    # An empty text says nothing about the passage, and must not replace a known one.
    known = pa.array([hash_text(text) if text else None for text in distinct], pa.uint64())
    hashes = known.take(encoded.indices)
    seen = pa.table(
        {
            "doc_id": columns["retrieved_doc_ids"].filter(texts.is_valid()).flatten(),
            "text": encoded.indices,
            "at": np.repeat(columns["timestamp"].cast(pa.int64()), np.diff(texts.offsets)),
        }
    ).filter(hashes.is_valid())
    pairs = seen.group_by(["doc_id", "text"], use_threads=False).aggregate([("at", "max")])
    passages = {
        "doc_id": pairs["doc_id"],
        "text_hash": known.take(pairs["text"]),
        "text": pc.take(encoded.dictionary, pairs["text"]),
        "title": pa.nulls(len(pairs), pa.string()),
        "seen_at": pairs["at_max"],
    }
    hash_lists = pa.ListArray.from_arrays(texts.offsets, hashes, mask=texts.is_null())
    return hash_lists, pa.table(passages).cast(SEEN)
