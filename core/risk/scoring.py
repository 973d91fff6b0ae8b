"""Risks for rows of patients, for every target at once."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from core.risk.defects import add_all_defects
from core.risk.encoding import Encoded
from core.risk.predictor import Predictor

BLOCK_ROWS = 256
"""Rows are encoded this many at a time, so that their features stay in the processor's cache."""


def risks_of(
    encoded: Encoded, predictors: Sequence[Predictor], wanted: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Rows by predictors, and NaN where not `wanted`. A wanted row must have an observed week."""
    groups = len(predictors[0].strata[0])
    risks = np.full(wanted.shape, np.nan)
    for target, predictor in enumerate(predictors):
        rows = wanted[:, target].nonzero()[0]
        if len(rows):
            add_all_defects(encoded, predictor.automata, rows, groups)
            risks[rows, target] = predictor.risks(encoded, rows)
    return risks
