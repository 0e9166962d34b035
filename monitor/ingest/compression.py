"""Decompresses within a size limit, in every encoding that the OpenTelemetry Collector sends."""

import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import BytesIO

import pyarrow as pa

from monitor.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_SNAPPY_MAGIC = b"\xff\x06\x00\x00sNaPpY"
_MAGIC = {GZIP_MAGIC: "gzip", ZSTD_MAGIC: "zstd", b"\x04\x22\x4d\x18": "lz4"}
_PIECE_BYTES = 256 * 1024


class OverLimit(Exception):
    """Nothing much past the limit was decompressed."""


def recognised(data: bytes) -> str | None:
    """The encoding, for those that start with a signature."""
    return _MAGIC.get(data[:2]) or _MAGIC.get(data[:4])


def decompressed(data: bytes, encoding: str, most_bytes: int) -> bytes:
    """Raises OverLimit, or InputError for damaged data."""
    from cramjam import DecompressionError

    try:
        return _joined(ENCODINGS[encoding](data, most_bytes), most_bytes)
    except (OSError, EOFError, zlib.error, DecompressionError) as error:
        raise InputError(f"The data is damaged {encoding}: {str(error).rstrip('.')}.") from None


def _joined(pieces: Iterable[bytes], most_bytes: int) -> bytes:
    # Unlike joining a list, this never holds the data twice.
    with BytesIO() as whole:
        for piece in pieces:
            if whole.tell() + len(piece) > most_bytes:
                raise OverLimit
            whole.write(piece)
        return whole.getvalue()


def _gzip(data: bytes, _: int) -> Iterator[bytes]:
    return iter(partial(gzip.GzipFile(fileobj=BytesIO(data)).read, _PIECE_BYTES), b"")


def _streamed(codec: str, data: bytes, _: int) -> Iterator[bytes]:
    stream = pa.CompressedInputStream(pa.BufferReader(data), codec)
    return iter(partial(stream.read, _PIECE_BYTES), b"")


def _deflate(data: bytes, most_bytes: int) -> Iterator[bytes]:
    """HTTP's `deflate` has zlib's header, which some senders leave out."""
    has_header = int.from_bytes(data[:2]) % 31 == 0 and data[:1] and data[0] & 0x0F == 8
    inflater = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)
    yield inflater.decompress(data, most_bytes + 1)
    if not inflater.eof or inflater.unused_data:
        raise EOFError("it does not end where the stream does")


def _snappy(data: bytes, most_bytes: int) -> Iterator[bytes]:
    """Older Collectors send the framed format under the name of the block format."""
    from cramjam import snappy

    if not data.startswith(_SNAPPY_MAGIC):
        if snappy.decompress_raw_len(data) > most_bytes:
            raise OverLimit
        yield bytes(snappy.decompress_raw(data))
        return
    # Whole chunks, a few at a time. Each has a type and three bytes of length, and grows 22-fold
    # at most.
    start = end = 0
    while end < len(data):
        end += 4 + int.from_bytes(data[end + 1 : end + 4], "little")
        if end - start >= _PIECE_BYTES or end >= len(data):
            yield bytes(snappy.decompress(_SNAPPY_MAGIC + data[start:end]))
            start = end


ENCODINGS: dict[str, Callable[[bytes, int], Iterator[bytes]]] = {
    "gzip": _gzip,
    "zlib": _deflate,
    "deflate": _deflate,
    "zstd": partial(_streamed, "zstd"),
    "lz4": partial(_streamed, "lz4"),
    "snappy": _snappy,
    "x-snappy-framed": _snappy,
}
