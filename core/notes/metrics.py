"""How well predicted labels match the true ones, sentence by sentence."""

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.int64]


def window_errors(gold: Labels, predicted: Labels) -> tuple[float, float] | None:
    """One note's Pk and WindowDiff, or None if it is no longer than the window.

    The window is half the mean length of the gold segments, and at least 2.
    """
    if not len(gold):
        return None
    gold_cuts, predicted_cuts = (
        np.cumsum(np.diff(labels, prepend=labels[0]) != 0) for labels in (gold, predicted)
    )
    window = max(2, round(len(gold) / (2 * (int(gold_cuts[-1]) + 1))))
    if len(gold) <= window:
        return None
    true, found = (cuts[window:] - cuts[:-window] for cuts in (gold_cuts, predicted_cuts))
    return float(np.mean((true > 0) != (found > 0))), float(np.mean(true != found))


def confusion(gold: Labels, predicted: Labels, labels: int) -> NDArray[np.int64]:
    """Counts of sentences, with a row for each true label and a column for each predicted one."""
    return np.bincount(gold * labels + predicted, minlength=labels * labels).reshape(labels, labels)


def f1_scores(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    return np.asarray(2 * counts.diagonal() / np.maximum(counts.sum(axis=0) + counts.sum(axis=1), 1))


def macro_f1(counts: NDArray[np.int64]) -> float:
    """Averaged over the labels that the gold has."""
    return float(f1_scores(counts)[counts.sum(axis=1) > 0].mean())
