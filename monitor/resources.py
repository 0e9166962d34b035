"""The cores and memory that this process may use, which in a container are not the machine's."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from monitor.limits import MIB

MIB_A_THREAD = 128
"""Each of the database's threads holds its own rows, so it gets no more threads than fit."""
_LEAST_THREADS, _MOST_THREADS = 2, 8
LEAST_QUERY_MIB, _USUAL_QUERY_MIB = 384, 768


def store_memory_mib(root: Path = Path("/")) -> int:
    """Enough for each core, within a quarter of the memory: the rest is for records in flight."""
    wanted = MIB_A_THREAD * min(max(cores(root), _LEAST_THREADS), _MOST_THREADS)
    return max(min(wanted, memory_bytes(root) // MIB // 4), MIB_A_THREAD)


def query_memory_mib(root: Path = Path("/")) -> int:
    return max(min(_USUAL_QUERY_MIB, memory_bytes(root) // MIB // 3), LEAST_QUERY_MIB)


def store_threads(memory_mib: int, root: Path = Path("/")) -> int:
    return max(min(cores(root), memory_mib // MIB_A_THREAD), 1)


def cores(root: Path = Path("/")) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [allowed or 1]
    for group in _control_groups(root, "cpu"):
        match _numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return min(limits)


def memory_bytes(root: Path = Path("/")) -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _control_groups(root, "memory"):
        limits += _numbers(group, "memory.max", "memory.high", "memory.limit_in_bytes")
    return min(limits)


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's group and of those above it, in cgroup v1 or v2."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                # A container may see its own group at the top, under a name from outside.
                own = Path(path.lstrip("/"))
                top = root / "sys/fs/cgroup" / (controllers and controller)
                yield from (top / folder for folder in (own, *own.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """Leaves out `max` and -1, which mean no limit."""
    words = []
    for name in names:
        with suppress(OSError):
            words += (group / name).read_text().split()
    return [int(word) for word in words if word.isdigit()]
