"""Opens log files and picks the reader for each."""

import gzip
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from io import BufferedReader
from pathlib import Path
from typing import cast

from monitor.errors import InputError
from monitor.ingest.json_lines import read_json_lines
from monitor.ingest.payloads import Payloads

STANDARD_INPUT = Path("-")
GZIP_MAGIC = b"\x1f\x8b"


def read_file(path: Path, on_progress: Callable[[int], None]) -> Iterator[Payloads]:
    """`on_progress` is told how many more bytes of the file have been read."""
    name = "standard input" if path == STANDARD_INPUT else str(path)
    try:
        piped = cast(BufferedReader, sys.stdin.buffer)
        with nullcontext(piped) if path == STANDARD_INPUT else path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(GZIP_MAGIC) else raw
            done = 0
            for payloads in read_json_lines(stream, name):
                yield payloads
                if raw.seekable():
                    on_progress(raw.tell() - done)
                    done = raw.tell()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{name} is a damaged or cut-off gzip file: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
