"""Writes expired rows as Parquet."""

from datetime import datetime
from pathlib import Path

import pyarrow as pa
from xxhash import xxh3_64

from monitor.errors import InputError
from monitor.files import sync, write_file
from monitor.limits import MIB


def archive(folder: Path, kind: str, day: datetime, rows: pa.Table) -> None:
    """A file is named for its content, so a step that is done twice leaves one copy."""
    data = as_parquet(rows)
    path = folder / f"{kind}-{day:%Y-%m-%d}-{xxh3_64(data).hexdigest()}.parquet"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        sync(folder.parent)
    except OSError as error:
        raise InputError(f"Cannot use {folder} as the archive: {error.strerror}.") from None
    write_file(path, data, private=True)


def as_parquet(rows: pa.Table) -> pa.Buffer:
    import pyarrow.parquet as pq

    encoded = pa.BufferOutputStream()
    pq.write_table(
        rows,
        encoded,
        compression="zstd",
        # Each passage text is then written once a file, and is still read as plain text.
        dictionary_pagesize_limit=1024 * MIB,
        store_schema=False,
    )
    return encoded.getvalue()
