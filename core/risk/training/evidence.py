"""What is measured of one target on patients that its predictor never saw."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.risk.predictor import Predictor
from core.risk.targets import Target
from core.risk.training.cohort import Examples
from core.risk.training.metrics import auc
from core.risk.training.replay import Replay


@dataclass(frozen=True)
class Evidence:
    """`risks` has `model` and, if it has baselines, `age_and_sex` and `code_counts`.

    `predictor` is the saved one.
    """

    target: Target
    cohort_steps: list[tuple[str, int, int]]
    examples: Examples
    risks: dict[str, NDArray[np.float64]]
    ages: NDArray[np.float64]
    sexes: NDArray[np.uint8]
    replay: Replay
    threshold: float
    threshold_basis: str
    predictor: Predictor
    epsilons: list[list[list[float]]]
    importances: dict[str, float]
    outside_scores: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """By attribute, a score from elsewhere for each example; NaN where its patient has none."""
    subgroups: dict[str, NDArray[Any]] = field(default_factory=dict)
    """By attribute, each example's group."""

    @property
    def measurable(self) -> bool:
        return bool(self.examples.label.any() and not self.examples.label.all())

    @property
    def aucs(self) -> dict[str, float]:
        return {name: auc(self.examples.label, risks) for name, risks in self.risks.items()}
