"""Conformal intervals, calibrated apart for each level of forecast so that costly patients get theirs."""

import math
from typing import NamedTuple

import numpy as np

from core.cost.inputs import Floats

COVERAGE = 0.9
_ROWS_A_LEVEL = 130
_MOST_LEVELS = 20


class Intervals(NamedTuple):
    """`edges` part the levels. `low` and `high` are each level's multiples of the forecast."""

    edges: Floats
    low: Floats
    high: Floats

    def around(self, expected: Floats) -> Floats:
        """Three columns: expected, low, high."""
        level = np.searchsorted(self.edges, expected)
        return np.column_stack([expected, expected * self.low[level], expected * self.high[level]])


def calibrate(expected: Floats, actual: Floats) -> Intervals:
    """`expected` must be positive, and come from models that did not see these rows."""
    levels = min(max(len(actual) // _ROWS_A_LEVEL, 1), _MOST_LEVELS)
    ordered = np.sort(expected)
    edges: list[float] = []
    taken = 0
    for edge in ordered[np.arange(1, levels) * len(ordered) // levels]:
        # Equal forecasts cannot be parted, and may leave too few rows for a level.
        upto = int(np.searchsorted(ordered, edge, side="right"))
        if min(upto - taken, len(ordered) - upto) >= _ROWS_A_LEVEL // 2:
            edges.append(edge)
            taken = upto
    level = np.searchsorted(edges, expected)
    ratios = actual / expected
    low, high = zip(*(_bounds(np.sort(ratios[level == at])) for at in range(len(edges) + 1)), strict=True)
    return Intervals(np.array(edges, np.float64), np.minimum(low, 1.0), np.maximum(high, 1.0))


def _bounds(ratios: Floats) -> tuple[float, float]:
    """Half the misses fall on each side; but nobody costs less than nothing, so from zero all fall above."""
    gaps = len(ratios) + 1
    below = math.floor(gaps * (1 - COVERAGE) / 2)
    if below == 0 or ratios[below - 1] == 0:
        below = 0
    upto = min(below + math.ceil(gaps * COVERAGE), len(ratios))
    return ratios[below - 1] if below else 0.0, ratios[upto - 1]
