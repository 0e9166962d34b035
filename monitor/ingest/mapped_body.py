"""A large body whose memory is given back as it is read, while the store's use of memory grows."""

import mmap

from monitor.limits import MIB

Body = bytes | mmap.mmap

_SMALLEST_MAPPED = 8 * MIB
# A reader may look back this far.
_KEPT_BEHIND = MIB


def mapped(body: bytes) -> Body:
    if len(body) < _SMALLEST_MAPPED:
        return body
    copy = mmap.mmap(-1, len(body), mmap.MAP_PRIVATE)
    copy.write(body)
    return copy


def discard_before(body: Body, offset: int) -> None:
    if isinstance(body, mmap.mmap) and offset > _KEPT_BEHIND:
        length = offset - _KEPT_BEHIND
        body.madvise(mmap.MADV_DONTNEED, 0, length - length % mmap.PAGESIZE)


def count(body: Body, wanted: bytes) -> int:
    reach = MIB + len(wanted) - 1
    return sum(body[at : at + reach].count(wanted) for at in range(0, len(body), MIB))
