"""Takes erased requests out of exported sheets. The marks on the other rows stay."""

from collections.abc import Collection
from pathlib import Path
from typing import cast, get_args

from monitor.errors import InputError
from monitor.files import write_file
from monitor.review.export import COLUMNS, Form, encode
from monitor.review.matching import key_of
from monitor.tabular.reader import read_table
from monitor.tabular.rows import Table


def files_in(folder: Path) -> list[Path]:
    return sorted(path for form in get_args(Form) for path in folder.glob(f"review-*.{form}"))


def holds(path: Path, keys: Collection[str]) -> bool:
    return any(key_of(row)[0] in keys for row in _read(path).rows)


def remove_rows(path: Path, keys: Collection[str]) -> None:
    table = _read(path)
    columns = [column for column in table.columns if column]
    rows = [
        {column: row.get(column) for column in columns}
        for row in table.rows
        if key_of(row)[0] not in keys
    ]
    if rows:
        write_file(path, encode(columns, rows, cast(Form, path.suffix[1:])))
    else:
        path.unlink()


def _read(path: Path) -> Table:
    try:
        table = read_table(path.read_bytes(), str(path), COLUMNS)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if not {"row_key", "relevant"} <= table.columns.keys():
        raise InputError(f"{path} has lost its row_key or relevant column.")
    return table
