"""The sheets of an Excel or OpenDocument workbook, as text."""

import io
import re
import zipfile
import zlib

from python_calamine import CalamineError, CalamineWorkbook

from monitor.errors import InputError
from monitor.tabular.rows import cell_text

MAX_UNPACKED_BYTES = 256 * 2**20
MAX_CELLS = 10_000_000
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>""")


def read_sheets(data: bytes, name: str) -> dict[str, list[list[str]]]:
    try:
        if data.startswith(b"PK"):
            _refuse_oversized(data, name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        return {
            title: [
                [cell_text(value) for value in row]
                for row in book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                    skip_empty_area=False
                )
            ]
            for title in book.sheet_names
        }
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"{name} is not a workbook that can be read ({error}). "
            "Save it again as .xlsx, without a password."
        ) from None


def _refuse_oversized(data: bytes, name: str) -> None:
    """A small file can unpack to gigabytes, or span billions of cells with only two filled."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{name} unpacks to more than {MAX_UNPACKED_BYTES >> 20} MiB.")
        # Reading a part also proves that it is no larger than it claims.
        cells = sum(_cells_spanned(archive.read(part)) for part in archive.infolist())
    if cells > MAX_CELLS:
        raise InputError(
            f"{name} spans more than {MAX_CELLS:,} cells. "
            "Delete any stray cells far below or to the right of the table."
        )


def _cells_spanned(xml: bytes) -> int:
    height, last_column = 0, (0, b"")
    for match in _FILLED_CELL.finditer(xml):
        height = max(height, int(match[2][:12]))
        last_column = max(last_column, (len(match[1]), match[1][:4]))
    width = 0
    for letter in last_column[1]:
        width = width * 26 + letter - ord("A") + 1
    return height * width
