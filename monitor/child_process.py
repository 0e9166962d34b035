"""Work that runs in a process of its own, whose memory and crashes are not the daemon's."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

QUERY_WORKER = "monitor.store.query_worker"
PEER_GONE = (EOFError, BrokenPipeError, pickle.UnpicklingError)
"""What a pipe of pickles raises once its other end has died, perhaps in the middle of one."""

_started_early: dict[str, "subprocess.Popen[bytes]"] = {}


@contextmanager
def starting_early(module: str) -> Iterator[None]:
    """The next `start_worker` gets one that has loaded its libraries while this process did."""
    _started_early[module] = start_worker(module)
    try:
        yield
    finally:
        if unused := _started_early.pop(module, None):
            with unused:
                unused.kill()


def start_worker(module: str, *arguments: str, quiet: bool = False) -> "subprocess.Popen[bytes]":
    if worker := _started_early.pop(module, None):
        return worker
    # So that it runs this same copy of ragmon, however that was found.
    path = os.pathsep.join([*filter(None, sys.path), str(Path(__file__).parents[1])])
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if quiet else None,
        env=os.environ | {"PYTHONPATH": path},
        # Out of Ctrl-C's reach. In a session of its own, Linux would ignore its niceness.
        process_group=0,
    )


def yield_to_the_daemon(niceness: int) -> None:
    """For the worker to call. Where memory runs out, Linux then kills it and not the daemon."""
    os.nice(niceness)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
