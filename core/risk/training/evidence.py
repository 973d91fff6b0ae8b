"""What is measured of one target on patients that its predictor never saw."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from core.risk.predictor import Predictor
from core.risk.targets import Target
from core.risk.training.cohort import Examples
from core.risk.training.replay import Replay


@dataclass(frozen=True)
class Evidence:
    """`risks` has `model`, `age_and_sex` and `code_counts`. `predictor` is the saved one."""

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
