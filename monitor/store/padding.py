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
    db.insert(f"{table}_padded", rows if db.is_shared else padded(table, rows, texts))


def padded(table: str, rows: pa.Table, texts: pa.Table | None = None) -> pa.Table:
    """`texts` are those that the rows' `text_hashes` point to, which a query may read with them."""
    return padded_for(table, rows, long_texts(texts) if texts else None)


def padded_for(table: str, rows: pa.Table, long: pa.Table | None) -> pa.Table:
    batches = rows.to_batches()
    slots = [
        (widths(batch) + (_text_widths(batch, long) if long else 0)) // SLOT_BYTES + 1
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


def widths(batch: pa.RecordBatch) -> NDArray[np.int64]:
    """Roughly the bytes of each row, apart from values of fixed size."""
    rows = np.arange(len(batch) + 1)
    filled = (column for column in batch.columns if column.null_count < len(column))
    return np.diff(sum((_bytes_before(column, rows) for column in filled), np.zeros_like(rows)))


def long_texts(texts: pa.Table) -> pa.Table:
    sizes = pa.table({"text_hash": texts["text_hash"], "size": pc.binary_length(texts["text"])})
    return sizes.filter(pc.greater(sizes["size"], _LONG_TEXT_BYTES))


def _text_widths(batch: pa.RecordBatch, long: pa.Table) -> NDArray[np.int64]:
    hashes = batch["text_hashes"]
    sizes = long["size"].take(pc.index_in(hashes.flatten(), long["text_hash"])).fill_null(0)
    totals = np.bincount(pc.list_parent_indices(hashes), sizes.to_numpy(), len(batch))
    return totals.astype(np.int64) // _TEXT_DISCOUNT


def _bytes_before(values: pa.Array, places: NDArray[np.int64]) -> NDArray[np.int64]:
    """A running total at each place, apart from values of fixed size. Arrow's offsets hold it."""
    narrow = isinstance(values, pa.StringArray | pa.BinaryArray)
    if len(values) and (narrow or isinstance(values, pa.LargeStringArray | pa.LargeBinaryArray)):
        offsets = np.frombuffer(
            values.buffers()[1], np.int32 if narrow else np.int64, values.offset + len(values) + 1
        )
        totals: NDArray[np.int64] = offsets[values.offset + places].astype(np.int64)
        return totals
    if len(values) and isinstance(values, pa.ListArray):
        items: NDArray[np.int64] = values.offsets.to_numpy()[places].astype(np.int64)
        return items * _ITEM_BYTES + _bytes_before(values.values, items)
    fields = values.flatten() if isinstance(values, pa.StructArray) else []
    return sum((_bytes_before(field, places) for field in fields), np.zeros_like(places))
