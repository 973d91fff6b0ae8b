"""llk and genESeSS beside zedsuite, the library of the method's authors.

Each side has the sequences in memory already, in the form that it takes: lists for zedsuite, and an array
for ours. Start-up and compilation are not counted.
"""

import json
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measure import ROOT, Row, Unavailable, cpu_seconds, peer_python, side_by_side
from core.risk.genesess import genesess
from core.risk.pfsa import Pfsa, Sequences, llk

SEQUENCES, LENGTH = 3_000, 150
NANOSECONDS_A_SYMBOL = 1e9 / (SEQUENCES * LENGTH)


def remembering(symbols: int) -> Pfsa:
    """A process whose state is its last few symbols."""
    states = 3**symbols
    emit = (0.05 + 0.85 * np.random.default_rng(symbols).dirichlet([1, 1, 1], states)).round(4)
    emit[:, 0] = 1 - emit[:, 1:].sum(1)
    return Pfsa(emit, (3 * np.arange(states)[:, None] + np.arange(3)) % states)


def draw(pfsa: Pfsa, seed: int) -> np.ndarray:
    random, state = np.random.default_rng(seed), np.zeros(SEQUENCES, int)
    drawn = np.empty((SEQUENCES, LENGTH), int)
    for at in range(LENGTH):
        drawn[:, at] = (random.random(SEQUENCES)[:, None] > pfsa.emit[state].cumsum(1)[:, :-1]).sum(1)
        state = pfsa.next[state, drawn[:, at]]
    return drawn


def zedsuite_text(pfsa: Pfsa) -> str:
    lines = ["%ANN_ERR: 0", "%MRG_EPS: 0", "%SYN_STR: ", "%SYM_FRQ: 0.4 0.3 0.3"]
    for name, table in (("PITILDE", pfsa.emit), ("CONNX", pfsa.next)):
        lines += [
            f"%{name}: size({pfsa.states})",
            f"#{name}",
            *(" ".join(map(str, row)) + " " for row in table),
        ]
    return "\n".join(lines) + "\n\n"


@cache
def zedsuite_python() -> Path:
    # The wheel's list of requirements lacks a comma, which only an older pip tolerates.
    python = peer_python("zedsuite", ["pip==23.0.1", "pandas", "Cython"], "3.9")
    if subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", "zedsuite==0.0.7"]).returncode:
        raise Unavailable("could not install zedsuite")
    return python


def race(job: str, process: Pfsa, ours: Callable[[Sequences], Any], epsilon: float = 0) -> tuple[Any, ...]:
    """Our result and theirs, then our costs and theirs."""
    python = zedsuite_python()
    drawn, results = draw(process, 0), []
    work = partial(ours, Sequences.of(list(drawn)))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "data.json").write_text(json.dumps(drawn.tolist()))
        Path(folder, "given.pfsa").write_text(zedsuite_text(process))

        def theirs() -> float:
            command = [python, ROOT / "benchmarks" / "pfsa_peer.py", job, str(epsilon)]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            seconds, result = json.loads(Path(folder, "result.json").read_text())
            results.append(result)
            return seconds * NANOSECONDS_A_SYMBOL

        found = work()
        costs = side_by_side({"ours": lambda: cpu_seconds(work) * NANOSECONDS_A_SYMBOL, "theirs": theirs})
    return found, results[-1], costs["ours"], costs["theirs"]


def run() -> list[Row]:
    rows = []
    for process in (remembering(1), remembering(3)):
        ours, theirs, *costs = race("llk", process, partial(llk, process))
        # zedsuite strays a little from the exact llk, to which the tests hold ours within 1e-9.
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)
        rows.append(Row(f"llk, {process.states} states", "zedsuite", "CPU ns a symbol", *costs, 10))
    for process, epsilon in ((remembering(1), 0.2), (remembering(2), 0.1)):
        infer = partial(genesess, alphabet=3, epsilon=epsilon)
        ours, theirs, *costs = race("genesess", process, infer, epsilon)
        automata, unseen = (ours, Pfsa.from_json(theirs)), Sequences.of(list(draw(process, 1)))
        fits = [np.median(llk(pfsa, unseen)) for pfsa in automata]
        if not fits[0] - 0.005 <= fits[1] < np.inf:
            raise AssertionError(f"the automata differ on unseen sequences: {fits}")
        note = f"{ours.states} and {automata[1].states} states; held-out llk {fits[0]:.4f} and {fits[1]:.4f}"
        rows.append(Row(f"genESeSS, epsilon {epsilon}", "zedsuite", "CPU ns a symbol", *costs, 5, note))
    return rows
