"""Late thumbs and scores as SQL functions, for a user's query that sorts requests.

After a join, DuckDB reads every column of every request before it sorts. With a function it finds
the first rows by their sort key alone, and reads only those.
"""

from collections.abc import Callable

import duckdb
import numpy as np
import pyarrow as pa
from duckdb.func import FunctionNullHandling, PythonUDFType

_ROWS_A_BATCH = 4_096


def define(cursor: duckdb.DuckDBPyConnection, column: str, most_bytes: int) -> str | None:
    """SQL for a request's latest value of that column of `late_feedback`, or None if too many.

    It is a struct of the value that `named` its pipeline, and of the one that is `unnamed`.
    """
    late = cursor.sql(
        f"""
        SELECT hash(request_id) AS key, seq, request_id, pipeline, {column} AS value
        FROM late_feedback WHERE {column} IS NOT NULL
        """
    )
    kind, batches, size = late.types[-1], [], 0
    with late.to_arrow_reader(_ROWS_A_BATCH) as reader:
        for batch in reader:
            batches.append(batch)
            if (size := size + batch.nbytes) > most_bytes:
                return None
    cursor.create_function(
        f"late_{column}_of",
        _look_up(pa.concat_batches(batches)),
        ["UBIGINT", "VARCHAR", "VARCHAR"],
        f"STRUCT(named {kind}, unnamed {kind})",
        type=PythonUDFType.ARROW,
        null_handling=FunctionNullHandling.SPECIAL,
    )
    return f"late_{column}_of(hash(request_id), request_id, pipeline)"


def _look_up(late: pa.RecordBatch) -> Callable[..., pa.Array]:
    order = np.argsort(late["key"].to_numpy())
    keys, seqs = late["key"].to_numpy()[order], late["seq"].to_numpy()

    def latest(
        hashes: pa.ChunkedArray, ids: pa.ChunkedArray, pipelines: pa.ChunkedArray
    ) -> pa.Array:
        wanted = hashes.fill_null(0).to_numpy()
        starts = np.searchsorted(keys, wanted)
        hits = np.flatnonzero(keys[starts.clip(max=len(keys) - 1)] == wanted)
        starts = np.unique(starts[hits])
        counts = np.searchsorted(keys, keys[starts], "right") - starts
        rows = order[
            np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        ]
        rows = rows[np.argsort(seqs[rows])]
        # The hash only narrows the search, and the ids decide.
        names = (late[name].take(rows).to_pylist() for name in ("request_id", "pipeline"))
        last = dict(zip(zip(*names, strict=True), rows.tolist(), strict=True))
        own_ids, values = ids.take(hits).to_pylist(), []
        for said in (pipelines.take(hits).to_pylist(), [None] * len(hits)):
            found = np.full(len(wanted), -1)
            found[hits] = [last.get(key, -1) for key in zip(own_ids, said, strict=True)]
            values.append(late["value"].take(pa.array(found, mask=found < 0)))
        return pa.StructArray.from_arrays(values, ["named", "unnamed"])

    return latest
