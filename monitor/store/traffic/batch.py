"""Validated records in columns: what ingest hands to the store."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pyarrow as pa

from monitor.records import LogRecord

INSTANT = pa.timestamp("us", "UTC")


def _arrow_type(annotation: Any) -> pa.DataType:
    origin = get_origin(annotation)
    inner = [argument for argument in get_args(annotation) if argument is not NoneType]
    if origin in (Annotated, Union, UnionType):
        return _arrow_type(inner[0])
    if origin is list:
        return pa.list_(_arrow_type(inner[0]))
    if origin is dict:
        return pa.map_(*map(_arrow_type, inner))
    if origin is Literal:
        return pa.string()
    return {str: pa.string(), float: pa.float64(), datetime: INSTANT}[annotation]


RECORD = pa.schema(
    {name: _arrow_type(field.annotation) for name, field in LogRecord.model_fields.items()}
)
FEEDBACK = pa.schema(
    {
        "position": pa.int64(),
        "request_id": pa.string(),
        "pipeline": pa.string(),
        "feedback": pa.string(),
        "answer_scores": pa.map_(pa.string(), pa.float64()),
        "received_at": INSTANT,
        "place": pa.uint64(),
    }
)
REJECT = pa.schema(
    {
        "position": pa.int64(),
        "received_at": INSTANT,
        "source": pa.string(),
        "origin": pa.string(),
        "reason": pa.string(),
        "payload": pa.large_binary(),
        "place": pa.uint64(),
        "source_time": INSTANT,
    }
)


@dataclass(frozen=True)
class Batch:
    """In each table but `passages`, `position` is the row's index among the payloads read."""

    requests: pa.Table
    """The columns of `request_log` but `seq`, and `timed`: whether the timestamp was logged."""
    feedback: pa.Table
    rejects: pa.Table
    passages: pa.Table
    """`doc_id`, `text_hash`, `text` and `seen_at` of the texts that the requests carried."""

    def __len__(self) -> int:
        return len(self.requests) + len(self.feedback) + len(self.rejects)

    @property
    def nbytes(self) -> int:
        return sum(getattr(self, table.name).get_total_buffer_size() for table in fields(self))

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        """One batch that holds them all. Positions stay as they were in each."""
        return cls(
            *(pa.concat_tables(getattr(b, table.name) for b in batches) for table in fields(cls))
        )
