"""The forecast that every model must beat: from age and sex alone."""

from typing import NamedTuple

import numpy as np

from core.cost.inputs import Floats

_AGES = np.array([0.0, 5, 20, 35, 50, 65, 80, 100])


class AgeAndSex(NamedTuple):
    """For each sex, a line that may bend at a few ages. With neither known, it is the mean cost."""

    mean: float
    weights: list[float]

    def predict(self, age_and_sex: Floats) -> Floats:
        return np.maximum(self.mean + _design(age_and_sex) @ self.weights, 0)


def fit_age_and_sex(age_and_sex: Floats, costs: Floats) -> AgeAndSex:
    design = _design(age_and_sex)
    gram = design.T @ design + 10 * np.eye(design.shape[1])
    return AgeAndSex(float(costs.mean()), np.linalg.solve(gram, design.T @ (costs - costs.mean())).tolist())


def _design(age_and_sex: Floats) -> Floats:
    age, female = age_and_sex.T
    near = np.column_stack([np.interp(age, _AGES, peak) for peak in np.eye(len(_AGES))])
    by_age = np.column_stack([np.nan_to_num(near), np.ones(len(age))])
    return np.column_stack([by_age, by_age * np.nan_to_num(female - 0.5)[:, None]])
