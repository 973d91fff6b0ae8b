"""Logistic regression with normal priors, for one task or several that share weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

Task = tuple[Any, NDArray[np.bool_], float]
"""A dense or sparse design, its labels, and the weight of a row."""


def fit_logistic(
    tasks: Sequence[Task],
    own_spread: NDArray[np.float64],
    shared_spread: NDArray[np.float64] | None = None,
    offset: NDArray[np.float64] | float = 0.0,
) -> tuple[float, NDArray[np.float64]]:
    """The first task's intercept and weights: the shared ones plus its own.

    A spread is the standard deviation of a weight's prior, about zero. Intercepts have none.
    """
    size = len(own_spread)
    shared = np.zeros(size) if shared_spread is None else shared_spread
    means = [np.asarray(design.mean(0)).ravel() for design, _, _ in tasks]
    rates = [(labels.sum() + 0.5) / (len(labels) + 1) for _, labels, _ in tasks]
    # Centring, and intercepts on the scale of their curvature, let the search converge in few steps.
    scales = [(w * len(y) * rate * (1 - rate)) ** -0.5 for (_, y, w), rate in zip(tasks, rates, strict=True)]

    def unpack(point: NDArray[np.float64], task: int) -> tuple[float, NDArray[np.float64]]:
        weights = point[0, :size] * shared + point[task + 1, :size] * own_spread
        base = np.log(rates[task] / (1 - rates[task])) - np.mean(offset)
        return float(base + point[task + 1, size] * scales[task] - means[task] @ weights), weights

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        point = flat.reshape(-1, size + 1)
        gradient = point.copy()
        gradient[:, size] = 0
        total = float((gradient**2).sum()) / 2
        for task, (design, labels, weight) in enumerate(tasks):
            intercept, weights = unpack(point, task)
            scores = design @ weights + intercept + offset
            risks = expit(scores)
            total -= weight * np.log(np.where(labels, risks, 1 - risks) + 1e-300).sum()
            errors = weight * (risks - labels)
            pull = design.T @ errors - means[task] * errors.sum()
            gradient[0, :size] += pull * shared
            gradient[task + 1, :size] += pull * own_spread
            gradient[task + 1, size] = errors.sum() * scales[task]
        return total, gradient.ravel()

    start = np.zeros((len(tasks) + 1) * (size + 1))
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 200, "ftol": 1e-6})
    return unpack(found.x.reshape(-1, size + 1), 0)
