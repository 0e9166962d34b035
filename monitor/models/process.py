"""Runs cross-encoders in a child process, whose memory and crashes are its own."""

import json
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Literal

from monitor.child_process import start_worker
from monitor.errors import InputError
from monitor.shutdown import unless_stopping
from monitor.tabular.cut_text import without_surrogates

# The first call may download the model.
_LONGEST_CALL_SECONDS = 1800
_PAIRS_A_CALL = 64
_BACKGROUND_NICENESS = 10


class ModelFailed(InputError):
    """It has nothing to do with the texts."""


@dataclass(frozen=True)
class LocalModel:
    task: Literal["entailment", "relevance"]
    name: str
    setting: str
    threads: int

    def scores(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """From 0 to 1, for a premise and a claim, or for a question and a passage."""
        if not find_spec("sentence_transformers"):
            raise ModelFailed(
                f"{self.setting} needs the models extra. "
                "In ragmon's checkout: pip install '.[models]'"
            )
        # Each pair once, and with others of its length, since a batch is padded to its longest.
        distinct = sorted(dict.fromkeys(pairs), key=lambda pair: len(pair[0]) + len(pair[1]))
        found: dict[tuple[str, str], float] = {}
        for start in range(0, len(distinct) or 1, _PAIRS_A_CALL):
            some = distinct[start : start + _PAIRS_A_CALL]
            found.update(zip(some, self._ask(some), strict=True))
        return [found[pair] for pair in pairs]

    def _ask(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        # A tokeniser refuses half an emoji.
        whole = [list(map(without_surrogates, pair)) for pair in pairs]
        request = json.dumps({"task": self.task, "name": self.name, "pairs": whole})
        reply = json.loads(WORKER.ask(request, self.threads))
        if "error" in reply:
            raise ModelFailed(f"Check {self.setting}. {reply['error']}")
        return list(reply["scores"])


class ModelWorker:
    """Starts at the first call, and ends with this process. Safe to share between threads."""

    def __init__(self) -> None:
        self.in_background = False
        """Whether it gives way to other work. Nobody waits for the daemon's grades."""
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()

    def ask(self, request: str, threads: int) -> bytes:
        with self._lock:
            for _ in range(2):
                process = self._process = self._process or self._start(threads)
                reply = None
                try:
                    exchange = partial(_exchange, process, request)
                    reply = unless_stopping(exchange, _LONGEST_CALL_SECONDS)
                except TimeoutError:
                    raise ModelFailed("The local model did not reply in half an hour.") from None
                finally:
                    # After an interruption, its reply would be taken for the next call's.
                    if not reply:
                        self._stop(process)
                if reply:
                    return reply
        raise ModelFailed(
            f"The local model's process ended twice, with status {process.returncode}. "
            "It needs about 1.5 GiB of free memory."
        )

    def _start(self, threads: int) -> "subprocess.Popen[bytes]":
        niceness = _BACKGROUND_NICENESS if self.in_background else 0
        return start_worker("monitor.models.worker", str(threads), str(niceness), quiet=True)

    def _stop(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = None
        process.kill()
        process.wait()


def _exchange(process: "subprocess.Popen[bytes]", request: str) -> bytes | None:
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        process.stdin.write(f"{request}\n".encode())
        process.stdin.flush()
    reply: bytes = process.stdout.readline()
    return reply if reply.endswith(b"\n") else None


WORKER = ModelWorker()
