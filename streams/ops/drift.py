"""How far recent events are from what a model was trained on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

HALF_LIFE = 20_000
FEWEST = 1_000
# Keeps an empty bin from making the index infinite.
_SMALLEST_SHARE = 1e-4


class RecentCounts:
    """Counts in which an observation's weight halves with every `HALF_LIFE` that follow it.

    Age is in observations and not in time, so that a weekly feed is judged like a steady one.
    """

    def __init__(self, bins: int) -> None:
        self._counts = np.zeros(bins)

    def add(self, counts: ArrayLike) -> None:
        self._counts = self._counts * 0.5 ** (np.sum(counts) / HALF_LIFE) + counts

    def shares(self) -> NDArray[np.float64] | None:
        """None until there are enough observations for chance not to look like drift."""
        total = self._counts.sum()
        return self._counts / total if total >= FEWEST else None


def stability_index(observed: ArrayLike, expected: Sequence[float]) -> float:
    """The population stability index of two sets of shares: 0 when they are equal."""
    now, then = np.maximum(observed, _SMALLEST_SHARE), np.maximum(expected, _SMALLEST_SHARE)
    return float(np.sum((now - then) * np.log(now / then)))
