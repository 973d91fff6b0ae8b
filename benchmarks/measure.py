"""Timing side by side, and environments for peers."""

import importlib
import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

ROOT = Path(__file__).parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
CPU, CLOCK = "CPU seconds", "seconds by the clock"
Cost = TypeVar("Cost")


@dataclass(frozen=True)
class Row:
    """One comparison. `ours` and `theirs` hold a cost for each repeat, in `unit`; lower is better.

    The goal is met when theirs over ours is at least `goal`, so "at most 1.5 times the cost" is 1 / 1.5.
    """

    work: str
    peer: str
    unit: str
    ours: Sequence[float]
    theirs: Sequence[float]
    goal: float | None = None
    note: str = ""

    @property
    def ratio(self) -> float:
        return statistics.median(self.theirs) / statistics.median(self.ours)


class Unavailable(Exception):
    """A benchmark cannot run here. The text says what it lacks."""


def run_named(name: str) -> list[Row]:
    return importlib.import_module(f"benchmarks.{name}").run()


def cpu_seconds(work: Callable[[], object]) -> float:
    """CPU time of this process, all threads."""
    start = time.process_time()
    work()
    return time.process_time() - start


def timed(work: Callable[[], object]) -> dict[str, float]:
    """By unit. CPU time is this process's, and that of each child that ends meanwhile."""

    def cpu() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    used, start = cpu(), time.monotonic()
    work()
    return {CPU: cpu() - used, CLOCK: time.monotonic() - start}


class Usage(NamedTuple):
    cpu_seconds: float
    clock_seconds: float
    peak_mb: float


def chartstream(*arguments: object) -> Usage:
    """Run a command to its end. Its peak starts from this process's, so make large inputs in another."""
    command = [Path(sys.executable).with_name("chartstream"), *map(str, arguments)]
    start = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Usage(usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss * 1024 / 1e6)


def tenfold_rows(work: str, beside: str, large: Usage, small: Usage) -> list[Row]:
    """Ten times the input may take 11 times the CPU time."""
    return [
        Row(work, beside, CPU, [large.cpu_seconds], [small.cpu_seconds], 1 / 11),
        Row(work, beside, CLOCK, [large.clock_seconds], [small.clock_seconds]),
        Row(work, beside, "peak MB", [large.peak_mb], [small.peak_mb]),
    ]


def side_by_side(contenders: Mapping[str, Callable[[], Cost]], repeats: int = 5) -> dict[str, list[Cost]]:
    """Each contender does the work once and returns its cost. They take turns, so drift hits all alike."""
    costs: dict[str, list[Cost]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, contender in contenders.items():
            costs[name].append(contender())
    return costs


def peer_python(name: str, packages: Sequence[str], python: str = "3.11") -> Path:
    """The interpreter of an environment that holds these packages, made on first use."""
    home = ROOT / ".local" / "peers" / name
    interpreter, installed = home / "bin" / "python", home / "packages.txt"
    wanted = "\n".join([python, *packages])
    if not installed.exists() or installed.read_text() != wanted:
        try:
            subprocess.run(["uv", "venv", "-q", "--clear", "--no-project", "-p", python, home], check=True)
            subprocess.run(["uv", "pip", "install", "-q", "-p", interpreter, *packages], check=True)
        except subprocess.CalledProcessError:
            raise Unavailable(f"could not install {name} for Python {python}") from None
        installed.write_text(wanted)
    return interpreter
