"""The SQL function behind the `retrieved_texts` column.

A join in the view would run over every request even for a query that shows no text.
"""

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from duckdb.func import PythonUDFType


def define_text_lookup(connection: duckdb.DuckDBPyConnection) -> None:
    def passage_texts_of(hash_lists: pa.ChunkedArray) -> pa.Array:
        lists = hash_lists.combine_chunks()
        with connection.cursor() as cursor:
            cursor.register("wanted", pa.table({"text_hash": pc.unique(lists.values)}))
            known = cursor.sql("FROM ragmon.passage_texts SEMI JOIN wanted USING (text_hash)")
            found = known.to_arrow_table()
        texts = found["text"].take(pc.index_in(lists.values, found["text_hash"]))
        return pa.ListArray.from_arrays(lists.offsets, texts.combine_chunks())

    connection.create_function(
        "passage_texts_of", passage_texts_of, ["UBIGINT[]"], "VARCHAR[]", type=PythonUDFType.ARROW
    )
