import asyncio
import threading

import pytest

from monitor.ingest.group_commit import GroupCommit
from tests.support.daemon import eventually

LARGE = "x" * 2**20


class Disk:
    """Holds up the commit of "slow" until it is let go."""

    def __init__(self):
        self.groups = []
        self.free = threading.Event()

    def __call__(self, items):
        self.groups.append(list(items))
        assert "bad" not in items
        if "slow" in items:
            assert self.free.wait(60)
        return [item.upper() for item in items]


def run(scenario):
    disk = Disk()
    with GroupCommit("test", disk, len) as commits:
        try:
            asyncio.run(asyncio.wait_for(scenario(commits.submit, disk), 60))
        finally:
            disk.free.set()
    return disk.groups


def test_senders_who_come_back_share_the_next_commit_with_those_who_waited():
    async def scenario(submit, disk):
        first, others = submit("slow"), [submit("a"), submit("b")]
        disk.free.set()
        assert await first == "SLOW"
        assert await asyncio.gather(*others, submit("c")) == ["A", "B", "C"]

    assert run(scenario) == [["slow"], ["a", "b", "c"]]


def test_a_sender_who_does_not_come_back_holds_nobody_up():
    async def scenario(submit, disk):
        assert await asyncio.gather(submit("a"), submit("b")) == ["A", "B"]

    assert run(scenario) == [["a"], ["b"]]


def test_a_lone_sender_never_waits():
    async def scenario(submit, disk):
        for item in "abc":
            result = submit(item)
            # The loop is held, so no timer can have begun this commit.
            eventually(lambda item=item: [item] in disk.groups, 60)
            await result

    assert run(scenario) == [["a"], ["b"], ["c"]]


def test_a_large_group_does_not_wait_for_another():
    async def scenario(submit, disk):
        slow = submit("slow")
        assert await submit(LARGE) == LARGE.upper()
        assert not slow.done()

    assert len(run(scenario)) == 2


def test_a_failure_reaches_its_whole_group_and_a_cancelled_sender_harms_nobody():
    async def scenario(submit, disk):
        gone, waiting = submit("slow"), [submit("bad"), submit("a")]
        gone.cancel()
        disk.free.set()
        for result in waiting:
            with pytest.raises(AssertionError):
                await result
        assert await submit("b") == "B"

    assert run(scenario) == [["slow"], ["bad", "a"], ["b"]]
