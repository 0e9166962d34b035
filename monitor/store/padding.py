"""Spaces out wide rows, so that any query can read them in bounded memory.

DuckDB reads, merges and copies 2,048 rows at a time, however wide they are. So a row is followed
by one empty row for each `SLOT_BYTES` that it holds, and 2,048 rows never hold more than 8 MiB
and one record. Read `NAME`, a view without the padding, and change `NAME_padded`.
"""

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

if TYPE_CHECKING:
    from monitor.store.database import Database

SLOT_BYTES = 4_096
KEYS = {
    "request_log": ("seq", "timestamp", "id_hash"),
    "rejects": ("id", "place", "received_at"),
    "passage_texts": ("text_hash",),
    "review_requests": ("seq",),
    "spans": ("trace_key", "received_at"),
}
"""The columns that padding shares with its row, so that deleting by them takes both."""

# What DuckDB needs for each item of a list, apart from its text.
_ITEM_BYTES = 16
# Few queries read passage texts, so they count for less, and those of usual length cost nothing.
_LONG_TEXT_BYTES, _TEXT_DISCOUNT = 2_048, 4


def insert(db: "Database", table: str, rows: pa.Table, texts: pa.Table | None = None) -> None:
    db.insert(f"{table}_padded", padded(table, rows, texts))


def padded(table: str, rows: pa.Table, texts: pa.Table | None = None) -> pa.Table:
    """`texts` are those that the rows' `text_hashes` point to, which a query may read with them."""
    batches, long = rows.to_batches(), _long_texts(texts) if texts else None
    slots = [
        (_widths(batch) + (_text_widths(batch, long) if long else 0)) // SLOT_BYTES + 1
        for batch in batches
    ]
    if all((counts == 1).all() for counts in slots):
        return rows
    return pa.Table.from_batches(
        _spaced(batch, counts, KEYS[table]) for batch, counts in zip(batches, slots, strict=True)
    )


def _spaced(
    batch: pa.RecordBatch, slots: NDArray[np.int64], keys: tuple[str, ...]
) -> pa.RecordBatch:
    owners = np.repeat(np.arange(len(batch)), slots)
    is_padding = np.diff(owners, prepend=-1) == 0
    # Not null indices: `take` reserves the mean width for each, which is 15 GB for one 8 MiB row.
    once = np.where(is_padding, len(batch) + np.cumsum(is_padding) - 1, owners)
    columns = {
        name: column.take(owners)
        if name in keys
        else pa.concat_arrays([column, pa.nulls(len(owners) - len(batch), column.type)]).take(once)
        for name, column in zip(batch.column_names, batch.columns, strict=True)
    }
    return pa.record_batch(columns | {"padding": pa.array(is_padding, mask=~is_padding)})


def _widths(batch: pa.RecordBatch) -> NDArray[np.int64]:
    widths = np.zeros(len(batch), np.int64)
    for column in batch.columns:
        if column.null_count < len(column):
            widths += _bytes_of(column)
    return widths


def _long_texts(texts: pa.Table) -> pa.Table:
    sizes = pa.table({"text_hash": texts["text_hash"], "size": pc.binary_length(texts["text"])})
    return sizes.filter(pc.greater(sizes["size"], _LONG_TEXT_BYTES))


def _text_widths(batch: pa.RecordBatch, long: pa.Table) -> NDArray[np.int64]:
    hashes = batch["text_hashes"]
    sizes = long["size"].take(pc.index_in(hashes.flatten(), long["text_hash"])).fill_null(0)
    totals = np.bincount(pc.list_parent_indices(hashes), sizes.to_numpy(), len(batch))
    return totals.astype(np.int64) // _TEXT_DISCOUNT


def _bytes_of(values: pa.Array) -> NDArray[np.int64] | int:
    """Of each value, apart from its part of fixed size."""
    if isinstance(
        values, pa.StringArray | pa.BinaryArray | pa.LargeStringArray | pa.LargeBinaryArray
    ):
        lengths: NDArray[np.int64] = pc.binary_length(values).fill_null(0).to_numpy()
        return lengths
    if isinstance(values, pa.StructArray):
        return sum(map(_bytes_of, values.flatten()))
    if isinstance(values, pa.ListArray):
        offsets: NDArray[np.int64] = values.offsets.to_numpy().astype(np.int64)
        items = _bytes_of(values.values[offsets[0] : offsets[-1]])
        ends = offsets * _ITEM_BYTES
        if not isinstance(items, int):
            ends += np.concatenate([[0], np.cumsum(items)])[offsets - offsets[0]]
        return np.diff(ends)
    return 0
