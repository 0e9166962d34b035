"""Ids for passages that come without one, or with one that they share."""

import re
from collections.abc import Collection, Sequence
from itertools import zip_longest
from typing import Any

from xxhash import xxh3_64_intdigest

FROM_TEXT = "text-"
SPLIT = "#" + FROM_TEXT
"""Stands between a shared id and the hash that tells its passages apart."""
FAISS_PADDING = "-1"

_HASHED = re.compile(rf"(?:(.+)#)?{FROM_TEXT}([0-9a-f]{{16}})", re.DOTALL)
hash_utf8 = xxh3_64_intdigest


def hash_text(text: str) -> int:
    return hash_utf8(text.encode(errors="replace"))


def derived_id(text_hash: int, shared_id: str | None = None) -> str:
    return f"{shared_id}{SPLIT}{text_hash:016x}" if shared_id else f"{FROM_TEXT}{text_hash:016x}"


def logged_id(doc_id: str) -> str:
    """The id as the retriever gave it, before `distinct_ids`."""
    hashed = SPLIT in doc_id and _HASHED.fullmatch(doc_id)
    return (hashed and hashed[1]) or doc_id


def hash_in(doc_id: str) -> int | None:
    hashed = FROM_TEXT in doc_id and _HASHED.fullmatch(doc_id)
    return int(hashed[2], 16) if hashed else None


def are_distinct(ids: Sequence[str | None]) -> bool:
    return all(ids) and len(set(ids)) == len(ids)


def distinct_ids(ids: Sequence[str | None], hashes: Sequence[int | None]) -> list[str | None]:
    """One id for each text of a list. A result with neither an id nor a text stays unknown."""
    first: dict[str | None, int] = {}
    shared = {
        doc
        for doc, text_hash in zip(ids, hashes, strict=True)
        if text_hash is not None and first.setdefault(doc, text_hash) != text_hash
    }
    return [
        derived_id(text_hash, doc) if text_hash is not None and (not doc or doc in shared) else doc
        for doc, text_hash in zip(ids, hashes, strict=True)
    ]


def with_hashes(ids: Sequence[Any], texts: Sequence[str | None] | None) -> list[Any]:
    """For a reranker's list. Only the retriever's shows which of its ids are shared."""
    return [
        derived_id(hash_text(text), None if doc is None else str(doc))
        if text and hash_in(str(doc)) is None
        else doc
        for doc, text in zip_longest(ids, texts or ())
    ]


def named_as_retrieved(doc_id: str, retrieved: Collection[Any]) -> str:
    """One of `with_hashes`, under the id that it has among the retrieved."""
    return doc_id if doc_id in retrieved else logged_id(doc_id)
