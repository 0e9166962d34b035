"""Finds the OTLP exports in a file: one document, or what the Collector's file exporter writes."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import BinaryIO

from monitor.errors import InputError
from monitor.ingest.blocks import Record, in_blocks
from monitor.ingest.compression import OverLimit, decompressed, recognised
from monitor.ingest.otlp.json_cursor import JsonCursor
from monitor.ingest.otlp.signals import signal_of
from monitor.ingest.payloads import Payloads
from monitor.limits import MIB

MAX_EXPORT_BYTES = 256 * MIB

_TOO_LARGE = f"the export is over {MAX_EXPORT_BYTES // MIB} MiB"
# Four bytes of length, then zstd, protobuf or JSON.
_WITH_LENGTH = re.compile(rb'[\0-\x0f].{3}(?:\x28\xb5\x2f\xfd|\n|\{"resource)', re.DOTALL)
# Protobuf whose first resource goes on past what has been read.
_LONG_PROTOBUF = re.compile(rb"\n[\x80-\xff]{2,3}[\x01-\x7f][\n\x12]")
_GOES_ON_OVER_LINES = re.compile(rb"[^\n]*[\[{:,][ \t\r]*\n")


def is_otlp(start: bytes) -> bool:
    return bool(signal_of(start) or _has_lengths(start) or _LONG_PROTOBUF.match(start))


def read_exports_of_file(start: bytes, stream: BinaryIO, name: str) -> Iterator[Payloads]:
    """`stream` is at the file's first byte."""
    if _has_lengths(start):
        exports = _with_lengths(stream, name)
    elif not start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{") or b"\x12" in start:
        exports = iter([Record("export 1", _whole(stream, name))])
    elif _GOES_ON_OVER_LINES.match(start.lstrip()) and b'\n{"resourceSpans' not in start:
        exports = _documents(_whole(stream, name))
    else:
        exports = _lines(stream)
    return (replace(block, source="otlp") for block in in_blocks(exports, name))


def only_traces(
    blocks: Iterator[Payloads], name: str, warn: Callable[[str], None]
) -> Iterator[Payloads]:
    """One file may take every pipeline of a Collector. Its logs and metrics leave no rejects."""
    found: Counter[str] = Counter()
    for block in blocks:
        signals = [signal_of(export) or "traces" for export in block.data]
        found.update(signals)
        pairs = zip(block.data, signals, strict=True)
        yield replace(block, data=[export if kind == "traces" else b"" for export, kind in pairs])
    others = " and ".join(sorted(found.keys() - {"traces"}))
    if not found["traces"]:
        raise InputError(
            f"{name} holds OTLP {others}. ragmon reads only traces, and stored nothing."
        )
    if others:
        passed = found.total() - found["traces"]
        warn(f"Passed over {passed:,} exports of OTLP {others} in {name}. Only traces are read.")


def _has_lengths(start: bytes) -> bool:
    return not start.startswith((b"\t", b"\n", b"\r")) and bool(_WITH_LENGTH.match(start))


def _whole(stream: BinaryIO, name: str) -> bytes:
    data = stream.read(MAX_EXPORT_BYTES + 1)
    if len(data) > MAX_EXPORT_BYTES:
        raise InputError(f"In {name}, {_TOO_LARGE}. Write smaller ones, one on each line.")
    return data


def _lines(stream: BinaryIO) -> Iterator[Record]:
    for number in count(1):
        if not (line := stream.readline(MAX_EXPORT_BYTES + 1)):
            return
        if len(line) > MAX_EXPORT_BYTES:
            while line and not line.endswith(b"\n"):
                line = stream.readline(MIB)
            yield Record(f"line {number}", b"", _TOO_LARGE)
        elif not line.isspace():
            yield Record(f"line {number}", line.rstrip())


def _documents(text: bytes) -> Iterator[Record]:
    start = 0
    for number in count(1):
        cursor = JsonCursor(text, 0, start)
        if (start := cursor.at) == len(text):
            return
        try:
            cursor.skip()
        except InputError:
            cursor.at = len(text)  # Its spans are read up to the fault, which is then a reject.
        yield Record(f"export {number}", text[start : cursor.at])
        start = cursor.at


def _with_lengths(stream: BinaryIO, name: str) -> Iterator[Record]:
    for number in count(1):
        if not (header := stream.read(4)):
            return
        if (length := int.from_bytes(header)) > MAX_EXPORT_BYTES:
            raise InputError(f"{name} is damaged from export {number} on, or {_TOO_LARGE}.")
        data, problem = stream.read(length), ""
        try:
            if len(data) < length or len(header) < 4:
                data, problem = b"", "the export is cut off"
            elif encoding := recognised(data):
                data = decompressed(data, encoding, MAX_EXPORT_BYTES)
        except (InputError, OverLimit) as error:
            data, problem = b"", str(error) or _TOO_LARGE
        yield Record(f"export {number}", data, problem)
