"""`chartstream train risk` on 1,000,000 simulated patients beside 100,000, reading and report included."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Row

MEMORY_GOAL_MB = 4_000


def chartstream(*arguments: object) -> tuple[float, float]:
    """CPU seconds, and peak resident megabytes."""
    command = [Path(sys.executable).with_name("chartstream"), *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
    if status:
        raise RuntimeError(f"chartstream {arguments[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def train(patients: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as scratch:
        claims = Path(scratch, "claims")
        chartstream("simulate", "--out", claims, "--patients", patients, "--years", 2)
        return chartstream(
            "train", "risk", claims, "--target", "diabetes", "--models", Path(scratch, "models")
        )


def run() -> list[Row]:
    train(5_000)  # compiles the kernels
    (small_time, small_peak), (large_time, large_peak) = train(100_000), train(1_000_000)
    work, note = "Training on 1,000,000 patients", f"{small_peak:,.0f} MB for 100,000"
    return [
        Row(work, "100,000", "CPU seconds", [large_time], [small_time], 1 / 11),
        Row(work, "the limit", "peak MB", [large_peak], [MEMORY_GOAL_MB], 1, note),
    ]
