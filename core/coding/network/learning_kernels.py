"""The sparse steps of training. The dense ones are left to BLAS."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.kernel import kernel

Array = NDArray[Any]


@kernel
def sum_rows(starts: Array, members: Array, weights: Array, table: Array, sums: Array) -> None:
    """`sums[i]` becomes the weighted sum of the table's rows that run `i` lists."""
    for run in range(len(starts) - 1):
        total = sums[run]
        for j in range(len(total)):
            total[j] = 0
        for place in range(starts[run], starts[run + 1]):
            row, weight = table[members[place]], weights[place]
            for j in range(len(total)):
                total[j] += weight * row[j]


@kernel
def descend(rows: Array, gradients: Array, steps: Array, keep: Array, table: Array) -> None:
    """Shrink each listed row of the table, and move it against its gradient."""
    for place in range(len(rows)):
        row, gradient = table[rows[place]], gradients[place]
        step, kept = steps[place], keep[place]
        for j in range(len(row)):
            row[j] = kept * row[j] - step * gradient[j]


@kernel
def gate(values: Array, gates: Array, noise: Array, dropped: int) -> None:
    """Zero each value whose gate is not positive or whose noise byte is below `dropped`; scale up the rest."""
    gain = np.float32(256.0 / (256 - dropped))
    for i in range(len(values)):
        open_gate = (gates[i] > 0) & (noise[i] >= dropped)
        values[i] = values[i] * gain if open_gate else np.float32(0)
