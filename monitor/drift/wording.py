"""A 64-bit sketch of a question's text, by which its rewordings can be recognised.

It is a one-permutation MinHash of the text's four-byte runs: sixteen bins, four bits from each. It
needs no word boundaries, so it suits any language, and the text cannot be read back from it.
"""

import numpy as np

from monitor.drift.sample import Array

_BINS = 16
_LOW_BITS = np.uint64(0x1111_1111_1111_1111)
_ROWS_AT_ONCE = 2_048  # keeps the working arrays in the processor's cache


def sketches(text: Array, offsets: Array) -> Array:
    """`text` holds the bytes of all questions end to end, and `offsets` their boundaries."""
    rows = range(0, len(offsets) - 1, _ROWS_AT_ONCE)
    parts = [_sketch(text, offsets[row : row + _ROWS_AT_ONCE + 1]) for row in rows]
    return np.concatenate([np.zeros(0, np.uint64), *parts])


def agreement(ours: Array, theirs: Array) -> Array:
    """In how many of the sixteen bins two sketches agree."""
    differ: Array = ours ^ theirs
    differ = differ | differ >> 2
    differ = differ | differ >> 1
    agreed: Array = _BINS - np.bitwise_count(differ & _LOW_BITS)
    return agreed


def bands(sketch: Array) -> Array:
    """Four keys for each sketch, a row for each. Texts that are alike mostly share one."""
    quarters = np.ascontiguousarray(sketch).view(np.uint16).reshape(-1, 4).T
    keys: Array = quarters + (np.arange(4) << 16)[:, None]
    return keys


def _sketch(text: Array, offsets: Array) -> Array:
    lengths, size = np.diff(offsets), offsets[-1] - offsets[0]
    padded = np.append(text[offsets[0] : offsets[-1]], np.zeros(4, np.uint8))
    runs = np.ndarray(size, "<u4", padded.data, strides=1) * np.uint32(0x9E3779B1)
    runs ^= runs >> 15
    runs *= np.uint32(0x85EBCA6B)
    bins = (np.arange(len(lengths)) * _BINS).repeat(lengths) + (runs >> 28)
    # A run that crosses into the next question must never be the least.
    for back in (1, 2, 3):
        runs[(offsets[1:] - offsets[0] - back)[lengths >= back]] = 0xFFFFFFFF
    least = np.full(len(lengths) * _BINS, 0xFFFFFFFF, np.uint32)
    np.minimum.at(least, bins, runs)
    nibbles = (least >> 8 & 0xF).astype(np.uint8)
    packed: Array = (nibbles[0::2] | nibbles[1::2] << 4).view("<u8")
    return packed
