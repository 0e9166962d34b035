"""Parquet files that are read whole, and the values in a column."""

from collections.abc import Iterator
from datetime import UTC
from typing import Any

import pyarrow as pa

from monitor.errors import InputError
from monitor.limits import MIB

MAGIC = b"PAR1"
_LARGEST_UNPACKED = 2048 * MIB


def read_parquet(data: bytes, name: str) -> pa.Table:
    import pyarrow.parquet as pq

    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        if sum(group.total_byte_size for group in groups) > _LARGEST_UNPACKED:
            raise InputError(f"{name} unpacks to over {_LARGEST_UNPACKED >> 30} GiB.")
        table = file.read()
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from None
    # pandas saves its row numbers under such a name.
    return table.select([n for n, key in enumerate(table.column_names) if key[:8] != "__index_"])


def records(data: bytes, name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row after its place."""
    table = read_parquet(data, name)
    keys = table.column_names
    rows = (
        row
        for batch in table.to_batches(2048)
        for row in zip(*map(python_values, batch.columns), strict=True)
    )
    for number, row in enumerate(rows, 1):
        yield f"row {number}", dict(zip(keys, row, strict=True))


def python_values(column: Any) -> list[Any]:
    """Also where a writer cut a text inside a character."""
    try:
        if pa.types.is_timestamp(column.type) and column.type.tz == "UTC":
            # Arrow looks the zone up again for each value, which takes ten times as long.
            unzoned = column.cast(pa.timestamp(column.type.unit)).to_pylist()
            return [time and time.replace(tzinfo=UTC) for time in unzoned]
        return list(column.to_pylist(maps_as_pydicts="lossy"))
    except UnicodeDecodeError:
        raw = column.cast(_with_bytes(column.type))
        return list(map(_decoded, raw.to_pylist(maps_as_pydicts="lossy")))
    except OverflowError:
        # Databases write "infinity" as a time that Python cannot hold.
        if len(column) == 1:
            return ["out of range"]
        half = len(column) // 2
        return python_values(column[:half]) + python_values(column[half:])
    except (ValueError, pa.ArrowException) as error:
        raise InputError(f"A Parquet column of {column.type} cannot be read: {error}") from None


def _with_bytes(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_dictionary(kind):
        return pa.large_binary()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_with_bytes(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_bytes(field.type)) for field in kind])
    return kind


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decoded, value))
    if isinstance(value, dict):
        return {key: _decoded(item) for key, item in value.items()}
    return value.decode(errors="replace") if isinstance(value, bytes) else value
