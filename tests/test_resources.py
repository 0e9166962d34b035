"""The store's memory and threads, on a node with 32 cores and 256 GiB."""

import os

import pytest

from monitor import resources
from monitor.config.settings import Settings
from monitor.workspace import open_workspace

GIB = 2**30
V1 = "4:memory:/pods/one\n3:cpu,cpuacct:/pods/one\n0::/\n"


@pytest.fixture(autouse=True)
def large_node(monkeypatch):
    sizes = {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 256 * GIB // 4096}
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(32))
    monkeypatch.setattr(os, "sysconf", sizes.get)


@pytest.mark.parametrize(
    ("groups", "files", "memory", "threads", "query_memory"),
    [
        (None, {}, 1024, 8, 768),
        ("0::/\n", {"memory.max": "max", "cpu.max": "max 100000"}, 1024, 8, 768),
        ("0::/\n", {"memory.max": 2 * GIB}, 512, 4, 682),
        ("0::/\n", {"memory.max": GIB // 4}, 128, 1, 384),
        ("0::/\n", {"cpu.max": "50000 100000"}, 256, 1, 768),
        ("0::/a/b\n", {"a/memory.max": GIB, "a/b/memory.max": "max"}, 256, 2, 384),
        ("0::/a/b\n", {"a/b/cpu.max": "250000 100000"}, 384, 3, 768),
        (V1, {"memory/pods/one/memory.limit_in_bytes": GIB}, 256, 2, 384),
        (V1, {"memory/memory.limit_in_bytes": GIB}, 256, 2, 384),
        (V1, {"memory/memory.limit_in_bytes": 2**63 - 4096}, 1024, 8, 768),
        (V1, {"cpu/cpu.cfs_quota_us": 400_000, "cpu/cpu.cfs_period_us": 100_000}, 512, 4, 768),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000}, 1024, 8, 768),
    ],
)
def test_they_follow_the_container(tmp_path, groups, files, memory, threads, query_memory):
    written = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (written | {"proc/self/cgroup": groups} if groups else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n" if name in written else text)
    assert resources.store_memory_mib(tmp_path) == memory
    assert resources.store_threads(memory, tmp_path) == threads
    assert resources.query_memory_mib(tmp_path) == query_memory


def test_a_small_limit_gets_few_threads_however_many_cores(data_dir, monkeypatch):
    monkeypatch.setattr(resources, "cores", lambda _: 32)
    with open_workspace(Settings(data_dir=data_dir, store={"memory_limit_mb": 384})) as ws:
        settings = "SELECT current_setting('threads'), current_setting('memory_limit')"
        assert list(ws.db.row(settings).values()) == [3, "384.0 MiB"]
