"""Timing whole commands, and printing figures beside their targets."""

import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.commands import RAGMON
from tests.support.daemon import environment


@dataclass(frozen=True)
class Ran:
    seconds: float
    peak_mib: float
    children_peak_mib: float


def run(command: list, env: dict | None = None) -> Ran:
    started, peak, children_peak = time.perf_counter(), 0.0, 0.0
    process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while True:
        try:
            complaints = process.communicate(timeout=0.1)[1].decode()
            break
        except subprocess.TimeoutExpired:
            # The system's own figure for a child starts from this process's peak.
            with suppress(IndexError, OSError, psutil.Error):
                peak = memory_mib(process, "VmHWM")
                children = psutil.Process(process.pid).children(recursive=True)
                together = sum(memory_mib(child, "VmHWM") for child in children)
                children_peak = max(children_peak, together)
    if process.returncode not in (0, 1) or "Traceback" in complaints:
        raise RuntimeError(f"{command} failed:\n{complaints}")
    return Ran(time.perf_counter() - started, peak, children_peak)


def ragmon(data_dir: Path, *arguments: object, **settings: object) -> Ran:
    return run([*RAGMON, *map(str, arguments)], environment(data_dir, **settings))


def memory_mib(process: subprocess.Popen | psutil.Process, measure: str = "VmRSS") -> float:
    """`VmHWM` is the peak."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split(f"{measure}:")[1].split()[0]) / 1024


class Results:
    def __init__(self) -> None:
        self.missed = 0

    def show(
        self,
        name: str,
        value: float,
        unit: str,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> None:
        target = ""
        if at_least is not None or at_most is not None:
            met = value >= at_least if at_least is not None else value <= at_most
            bound = f"at least {at_least:,}" if at_least is not None else f"at most {at_most:,}"
            target = f"{bound}: {'met' if met else 'MISSED'}"
            self.missed += not met
        figure = f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.2f}"
        print(f"{name:62} {figure:>10} {unit:10} {target}".rstrip(), flush=True)

    @property
    def status(self) -> int:
        return 1 if self.missed else 0
