"""Takes a subject's requests and rejects out of the archive's files."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from monitor.archive import as_parquet
from monitor.erasure.rejects import RejectSearch
from monitor.errors import InputError
from monitor.files import write_file
from monitor.store.database import Database
from monitor.store.traffic import erasing
from monitor.store.traffic.subject_search import COLUMNS, SubjectSearch

_TEXTS = "retrieved_texts"


def files_in(folder: Path) -> list[Path]:
    return sorted([*folder.glob("requests-*.parquet"), *folder.glob("rejects-*.parquet")])


def covered(db: Database, path: Path, search: SubjectSearch, rejects: RejectSearch) -> list[int]:
    """The numbers of the file's rows that are to go."""
    if path.name.startswith("rejects-"):
        return [number for number, gone in enumerate(rejects.among(_read(path))) if gone]
    return erasing.archived_among(db, search, _read(path, ["timestamp", *COLUMNS]))


def remove_rows(path: Path, numbers: list[int]) -> None:
    rows = _read(path)
    rows = rows.filter(~np.isin(np.arange(len(rows)), numbers))
    if not len(rows):
        path.unlink()
        return
    if _TEXTS in rows.column_names:
        texts = pa.chunked_array(map(_without_unused, rows[_TEXTS].chunks))
        rows = rows.set_column(rows.column_names.index(_TEXTS), _TEXTS, texts)
    write_file(path, as_parquet(rows), private=True)


def _read(path: Path, columns: list[str] | None = None) -> pa.Table:
    """Each distinct passage text is held once. Columns that the file lacks are left out."""
    try:
        with pq.ParquetFile(path) as plain:
            texts = [one.path for one in plain.schema if one.path.startswith(_TEXTS)]
        with pq.ParquetFile(path, read_dictionary=texts) as file:
            return file.read(columns, use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path}: {str(error).splitlines()[0]}") from None


def _without_unused(lists: pa.ListArray) -> pa.ListArray:
    """The writer would copy the whole dictionary, with the texts of the rows that are gone."""
    encoded = lists.values
    used = pc.unique(encoded.indices).drop_null()
    texts = pa.DictionaryArray.from_arrays(
        pc.index_in(encoded.indices, used), encoded.dictionary.take(used)
    )
    return pa.ListArray.from_arrays(lists.offsets, texts, mask=lists.is_null())
