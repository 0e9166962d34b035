"""Has freed memory go back to the system, so that the daemon's size follows what it holds."""

import ctypes
import platform

import pyarrow as pa

from monitor.limits import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def configure() -> None:
    # Arrow's own allocator keeps what each thread has ever used.
    pa.set_memory_pool(pa.system_memory_pool())
    if platform.libc_ver()[0] == "glibc":
        # Left alone, these rise to 32 and 64 MiB, which each thread then keeps.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 8 * MIB)


def release_freed() -> None:
    """Takes some milliseconds."""
    pa.default_memory_pool().release_unused()
