"""The SQL function behind the `retrieved_texts` column.

A join in the view would run over every request even for a query that shows no text.
"""

from collections.abc import Callable

import duckdb
import pyarrow as pa
from duckdb.func import PythonUDFType


def stored_texts(connection: duckdb.DuckDBPyConnection, hashes: pa.Array) -> pa.Table:
    with connection.cursor() as cursor:
        cursor.register("wanted", pa.table({"text_hash": hashes}))
        known = cursor.sql("FROM ragmon.passage_texts SEMI JOIN wanted USING (text_hash)")
        return known.to_arrow_table()


def define_text_lookup(
    connection: duckdb.DuckDBPyConnection, read: Callable[[pa.Array], pa.Table] | None = None
) -> None:
    """`read` gives the `text_hash` and `text` of those hashes, where DuckDB does not hold them."""

    def passage_texts_of(hash_lists: pa.ChunkedArray) -> pa.Array:
        import pyarrow.compute as pc

        lists = hash_lists.combine_chunks()
        hashes = pc.unique(lists.values)
        found = read(hashes) if read else stored_texts(connection, hashes)
        texts = found["text"].take(pc.index_in(lists.values, found["text_hash"]))
        return pa.ListArray.from_arrays(lists.offsets, texts.combine_chunks())

    connection.create_function(
        "passage_texts_of", passage_texts_of, ["UBIGINT[]"], "VARCHAR[]", type=PythonUDFType.ARROW
    )
