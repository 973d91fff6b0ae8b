"""Histograms of the forecast and of the strongest inputs, to compare the stream with the training data."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.cost.inputs import Floats, Mask

_FORECAST = -1
_FEWEST = 100


class Watched(NamedTuple):
    """Forecasts on the day of a claim are watched apart: frequent users fill them, so they run higher.

    The last bin is for unknown values.
    """

    name: str
    column: int
    at_claim: bool
    edges: list[float]
    shares: list[float]


def watch(rows: Floats, expected: Floats, at_claim: Mask, columns: dict[str, int]) -> list[Watched]:
    """`columns` maps each input that is worth watching to its column."""
    slugs = {"input." + re.sub(r"\W+", "_", name.lower()): column for name, column in columns.items()}
    watched = []
    for moment, suffix in ((False, ""), (True, ".at_claim")):
        chosen = at_claim == moment
        if chosen.sum() < _FEWEST:
            continue
        for name, column in {"forecast": _FORECAST, **slugs}.items():
            values = (expected if column == _FORECAST else rows[:, column])[chosen]
            deciles = np.quantile(np.nan_to_num(values), np.arange(1, 10) / 10, method="lower")
            edges = np.unique(deciles).tolist()
            shares = (_bins(values, edges) / len(values)).tolist()
            watched.append(Watched(f"cost.{name}{suffix}", column, moment, edges, shares))
    return watched


def histograms(
    watched: Sequence[Watched], rows: Floats, expected: Floats, at_claim: Mask
) -> dict[str, NDArray[np.int64]]:
    chosen = {False: np.flatnonzero(~at_claim), True: np.flatnonzero(at_claim)}
    return {
        name: _bins((expected if column == _FORECAST else rows[:, column])[chosen[moment]], edges)
        for name, column, moment, edges, _ in watched
        if len(chosen[moment])
    }


def _bins(values: Floats, edges: list[float]) -> NDArray[np.int64]:
    # NaN sorts after infinity.
    return np.bincount(np.array([*edges, np.inf]).searchsorted(values), minlength=len(edges) + 2)
