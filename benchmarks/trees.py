"""Scoring 300 trees of 31 leaves, beside LightGBM and lleaves, each on one thread."""

import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np

from benchmarks.measure import ROOT, Row, peer_python, side_by_side

BATCHES = (1, 64, 1_024)
GOALS = {"LightGBM": 4, "lleaves": 1}
# lleaves needs the pass manager that newer releases of llvmlite lack.
LLEAVES = ["lleaves", "llvmlite<0.45"]


def write_inputs(folder: Path) -> np.ndarray:
    """A model on 50 measures and 50 counts, 2% of them missing. Returns LightGBM's scores of the rows."""
    random = np.random.default_rng(0)
    rows = np.hstack([random.normal(size=(20_000, 50)), random.poisson(0.5, (20_000, 50))])
    odds = 0.2 * rows @ random.normal(size=100) + rows[:, 0] * rows[:, 1]
    rows[random.random(rows.shape) < 0.02] = np.nan
    taught = lightgbm.Dataset(rows, odds + random.logistic(size=len(rows)) > 0)
    settings = {"objective": "binary", "num_leaves": 31, "num_threads": 1, "verbose": -1}
    booster = lightgbm.train(settings, taught, 300)
    booster.save_model(folder / "model.txt")
    np.save(folder / "rows.npy", rows[:4_096])
    return booster.predict(rows[:4_096], num_threads=1)


def ask(scorer: subprocess.Popen, batch: int, scores: Path, expected: np.ndarray) -> float:
    print(batch, file=scorer.stdin, flush=True)
    microseconds = float(scorer.stdout.readline())
    np.testing.assert_allclose(np.load(scores), expected, rtol=0, atol=1e-9)
    return microseconds


def run() -> list[Row]:
    pythons = {"ours": sys.executable, "LightGBM": sys.executable, "lleaves": peer_python("lleaves", LLEAVES)}
    results = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        expected = write_inputs(folder)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
        scorers = {
            name: stack.enter_context(
                subprocess.Popen([python, "-m", "benchmarks.trees_peers", name, folder], **pipes)
            )
            for name, python in pythons.items()
        }
        for batch in BATCHES:
            costs = side_by_side(
                {
                    name: partial(ask, one, batch, folder / "scores.npy", expected)
                    for name, one in scorers.items()
                }
            )
            work = f"Trees, batches of {batch:,}"
            results += [
                Row(work, peer, "CPU µs a row", costs["ours"], costs[peer], goal)
                for peer, goal in GOALS.items()
            ]
    return results
