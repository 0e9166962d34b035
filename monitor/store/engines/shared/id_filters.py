"""A Bloom filter of the ids in each file of the lake, so that finding one id reads few files.

The filters are in Postgres, where one statement asks them all. A file that has none is read.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from monitor.store.engines.shared.transactions import Transaction

# An id sets its bits in one word, so that a question reads 8 bytes of each filter. About one file
# in 1,000 is then read in vain.
_BITS_AN_ID, _BITS_SET = 24, 5
_WORD = np.dtype("<u8")
_ASK = """
    SELECT path, substring(words FROM (%s::bigint %% (octet_length(words) / 8))::int * 8 + 1 FOR 8)
    FROM request_id_filters
"""


def build(request_ids: pa.ChunkedArray) -> bytes:
    places, bits = _hashed(request_ids.cast(pa.large_binary()).to_pylist())
    words = np.zeros(len(places) * _BITS_AN_ID // 64 + 1, _WORD)
    np.bitwise_or.at(words, places % len(words), bits)
    return words.tobytes()


def paths(transaction: Transaction) -> set[str]:
    return {path for (path,) in transaction.rows("SELECT path FROM request_id_filters", [])}


def change(transaction: Transaction, added: Mapping[str, bytes], gone: Sequence[str]) -> None:
    transaction.rows("DELETE FROM request_id_filters WHERE path = ANY(%s)", [list(gone)])
    for path, words in added.items():
        sql = "INSERT INTO request_id_filters VALUES (%s, %b) ON CONFLICT DO NOTHING"
        transaction.rows(sql, [path, words])


def ruled_out(transaction: Transaction, wanted: pc.Expression | None) -> set[str]:
    """The files that cannot hold a match, where `wanted` names one `request_id`."""
    if wanted is None or not (request_id := ds.get_partition_keys(wanted).get("request_id")):
        return set()
    [place], [bits] = _hashed([request_id.encode()])
    words = transaction.rows(_ASK, [int(place)])
    return {path for path, word in words if int(bits) & ~int.from_bytes(word, "little")}


def _hashed(request_ids: Sequence[bytes]) -> tuple[NDArray[np.uint64], NDArray[np.uint64]]:
    """For each id, a number that picks its word, and its bits in that word."""
    hashes = np.fromiter(map(xxh3_64_intdigest, request_ids), np.uint64, len(request_ids))
    bits = np.zeros_like(hashes)
    for n in range(_BITS_SET):
        bits |= np.uint64(1) << (hashes >> 6 * n & 63)
    return hashes >> np.uint64(32), bits
