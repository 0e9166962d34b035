"""Opens log files and picks the reader for each, by its content."""

import codecs
import gzip
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from io import BufferedIOBase, BufferedReader
from pathlib import Path
from typing import BinaryIO, cast

import pyarrow as pa

from monitor.config.ingest import MappingSettings
from monitor.errors import InputError
from monitor.ingest.blocks import Record, in_blocks
from monitor.ingest.compression import GZIP_MAGIC, ZSTD_MAGIC
from monitor.ingest.json_document import BrokenDocument, CutOffDocument, is_document, split_document
from monitor.ingest.json_lines import read_json_lines
from monitor.ingest.otlp.files import is_otlp, read_exports_of_file
from monitor.ingest.payloads import Payloads
from monitor.limits import MIB
from monitor.tabular.reader import Rejoined

STANDARD_INPUT = Path("-")

_START_BYTES = 256 * 1024
_PIECE_BYTES = 4 * MIB
_LINE_OF_JSON = re.compile(rb'^[ \t]*\{\s*"[^"\n]+"\s*:|\A\s*\{', re.MULTILINE)
_JSON_IN_UTF16 = (b"\xff\xfe{\0", b"\xff\xfe[\0", b"\xfe\xff\0{", b"\xfe\xff\0[")
_UNREADABLE = {
    b"PK\x03\x04": "a ZIP archive or a workbook. Unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save it as CSV",
    b"BZh9": "compressed with bzip2. Unpack it into `ragmon ingest -`",
    b"\xfd7zXZ": "compressed with xz. Unpack it into `ragmon ingest -`",
}


def name_of(path: Path) -> str:
    return "standard input" if path == STANDARD_INPUT else str(path)


def read_file(
    path: Path, mapping: MappingSettings, on_progress: Callable[[int], None]
) -> Iterator[Payloads]:
    """`on_progress` is told how many more bytes of the file have been read."""
    name = name_of(path)
    try:
        piped = cast(BufferedReader, sys.stdin.buffer)
        with nullcontext(piped) if path == STANDARD_INPUT else path.open("rb") as raw:
            stream = _decompressing(raw)
            done = 0
            for payloads in _read_stream(stream, name, mapping):
                yield payloads
                if raw.seekable():
                    on_progress(raw.tell() - done)
                    done = raw.tell()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or cut-off gzip file: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None


def _decompressing(raw: BufferedReader) -> BufferedIOBase:
    if raw.peek(4).startswith(ZSTD_MAGIC):
        return cast(BufferedIOBase, pa.CompressedInputStream(raw, "zstd"))
    return gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw


def _read_stream(stream: BufferedIOBase, name: str, mapping: MappingSettings) -> Iterator[Payloads]:
    start = _start_of(stream)
    for signature, what in _UNREADABLE.items():
        if start.startswith(signature):
            raise InputError(f"{name} is {what}.")
    if start.startswith(b"PAR1"):
        return _parquet_blocks(start, stream, name, mapping)
    if is_otlp(start):
        return read_exports_of_file(start, BufferedReader(Rejoined(start, stream), MIB), name)
    if start.startswith(_JSON_IN_UTF16):
        raise InputError(f"{name} is JSON in UTF-16. Save it as UTF-8.")
    text = start.removeprefix(codecs.BOM_UTF8)
    if is_document(text):
        return in_blocks(_items(BufferedReader(Rejoined(text, stream)), name), name)
    if _LINE_OF_JSON.search(text) or not text.strip():
        line_end = b"\r" if b"\n" not in text and b"\r{" in text else b"\n"
        return read_json_lines(BufferedReader(Rejoined(text, stream)), name, line_end)
    from monitor.ingest.tables import read_csv

    return read_csv(BufferedReader(Rejoined(start, stream)), name, mapping)


def _start_of(stream: BufferedIOBase) -> bytes:
    """Where a gzip file is cut off, the error comes again once what is before it has been read."""
    start = b""
    with suppress(EOFError):
        while len(start) < _START_BYTES and (piece := stream.read1(_START_BYTES)):
            start += piece
    return start


def _items(stream: BinaryIO, name: str) -> Iterator[Record]:
    number = 0
    try:
        for item in split_document(iter(partial(stream.read, _PIECE_BYTES), b"")):
            number += 1
            yield Record(f"item {number}", item)
    except CutOffDocument as cut:
        yield Record(f"item {number + 1}", cut.rest, str(cut))
    except BrokenDocument as error:
        raise InputError(f"{name} cannot be read from item {number + 1} on: {error}.") from None


def _parquet_blocks(
    start: bytes, stream: BufferedIOBase, name: str, mapping: MappingSettings
) -> Iterator[Payloads]:
    from monitor.ingest.tables import read_parquet

    if isinstance(stream, BufferedReader) and stream.seekable():
        yield from read_parquet(stream, name, mapping)
        return
    # Parquet is read from its end, which a pipe cannot do.
    with tempfile.TemporaryFile() as copy:
        copy.write(start)
        shutil.copyfileobj(stream, copy)
        yield from read_parquet(copy, name, mapping)
