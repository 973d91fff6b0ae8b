"""`chartstream train risk` on 1,000,000 simulated patients beside 100,000, reading and report included."""

import tempfile
from pathlib import Path

from benchmarks.measure import Row, Usage, chartstream, tenfold_rows

MEMORY_GOAL_MB = 4_000


def train(patients: int) -> Usage:
    with tempfile.TemporaryDirectory() as scratch:
        claims = Path(scratch, "claims")
        chartstream("simulate", "--out", claims, "--patients", patients, "--years", 2)
        return chartstream(
            "train", "risk", claims, "--target", "diabetes", "--models", Path(scratch, "models")
        )


def run() -> list[Row]:
    train(5_000)  # compiles the kernels
    small, large = train(100_000), train(1_000_000)
    work = "Training on 1,000,000 patients"
    limit = Row(work, "the limit", "peak MB", [large.peak_mb], [MEMORY_GOAL_MB], 1)
    return [*tenfold_rows(work, "100,000", large, small), limit]
