"""Decompress a batch of records within a size limit, which kafka-python does not have."""

import pyarrow as pa
from kafka.codec import snappy_decode

from monitor.limits import MIB

MAX_BATCH_BYTES = 128 * MIB
"""After decompression."""

_STREAMED_CODECS = {1: "gzip", 3: "lz4", 4: "zstd"}
_READ_BYTES = 256 * 1024


def decompressed(codec: int, data: bytearray) -> bytearray:
    """Stops just past the limit. Snappy cannot be stopped, but grows at most 22-fold."""
    if codec not in _STREAMED_CODECS:
        return bytearray(snappy_decode(bytes(data)))
    stream = pa.CompressedInputStream(pa.BufferReader(data), _STREAMED_CODECS[codec])
    whole = bytearray()
    while len(whole) <= MAX_BATCH_BYTES and (piece := stream.read(_READ_BYTES)):
        whole += piece
    return whole
