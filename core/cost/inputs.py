"""Patients as a matrix, whether from attributes or from claims."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Positions = NDArray[np.int64]

DAYS_A_YEAR = 365.25


class Encoded(NamedTuple):
    """`rows` has NaN for what is unknown. `remarks` name inputs, never their values."""

    rows: Floats
    usable: Mask
    remarks: dict[int, list[str]]
    counts: Counter[str]
