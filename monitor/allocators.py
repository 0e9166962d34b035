"""Has freed memory go back to the system, so that the daemon's size follows what it holds."""

import ctypes
import os
import platform

from monitor.limits import MIB

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def configure() -> None:
    """Before Arrow and DuckDB are imported, whose allocators keep what each thread has used."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "narenas:1")
    if platform.libc_ver()[0] == "glibc":
        # Left alone, these rise to 32 and 64 MiB, which each thread then keeps.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 2 * MIB)
        mallopt(_M_TRIM_THRESHOLD, 8 * MIB)


def release_freed() -> None:
    """Takes some milliseconds."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
