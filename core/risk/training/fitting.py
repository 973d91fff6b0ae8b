"""Fits one target's automata, code model and trees, and calibrates their blend."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Final, NamedTuple

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from core.history.histories import Histories
from core.ml.parallel import blocks, both, parallel_map
from core.risk import columns
from core.risk.defects import add_defects
from core.risk.encoder import Encoder
from core.risk.encoding import Encoded
from core.risk.predictor import CodeModel, Predictor
from core.risk.training.automata import learn_automata
from core.risk.training.code_model import code_design, encode_diagnosed, fit_code_model, no_code_model
from core.risk.training.cohort import Examples
from core.risk.training.logistic import fit_logistic

_MAX_CASES = 15_000
_MAX_CONTROLS = 60_000
_CONTROLS_A_CASE = 30
_MAX_DIAGNOSED = 10_000
_MIN_TREES, _MAX_TREES, _PATIENCE = 80, 400, 30
_BLOCK_ROWS = 4_096

COMMON_SETTINGS: Final = {
    "objective": "binary",
    # LightGBM has one count for the whole process, and crashes if a call changes it while another runs.
    "num_threads": 1,
    "deterministic": True,
    "seed": 0,
    "verbose": -1,
}
_SETTINGS = COMMON_SETTINGS | {
    "learning_rate": 0.1,
    "extra_trees": True,
    "feature_fraction": 0.3,
    "min_data_in_leaf": 40,
    "lambda_l2": 30,
    "max_bin": 63,
    "force_col_wise": True,
    "bin_construct_sample_cnt": 20_000,
}


class Fit(NamedTuple):
    predictor: Predictor
    epsilons: list[list[list[float]]]
    trees: int
    sampling_shift: float
    """What the choice of examples added to the log-odds that the parts learnt."""


def subsample(examples: Examples, random: np.random.Generator) -> tuple[Examples, float]:
    """Bounds time and memory; beyond some number, controls add little. Also gives the shift in log-odds."""
    cases, controls = np.flatnonzero(examples.label), np.flatnonzero(~examples.label)
    kept_cases = random.permutation(cases)[:_MAX_CASES]
    kept_controls = random.permutation(controls)[: min(_MAX_CONTROLS, _CONTROLS_A_CASE * len(kept_cases))]
    shift = np.log(len(kept_cases) / len(cases) * len(controls) / len(kept_controls))
    return examples.take(np.sort(np.concatenate([kept_cases, kept_controls]))), float(shift)


@dataclass(frozen=True)
class Learner:
    histories: Histories
    encoder: Encoder
    target: int
    published: bool
    random: np.random.Generator
    workers: int = 1

    def fit(self, examples: Examples, diagnosed: Examples, trees: Callable[[], int] | Examples) -> Fit:
        """`trees` gives their number, or is others' examples to choose it on. Calibrate the result."""
        examples, shift = subsample(examples, self.random)
        shuffled = diagnosed.take(self.random.permutation(len(diagnosed.patient)))
        once_each = shuffled.take(np.unique(shuffled.patient, return_index=True)[1])
        diagnosed = once_each.take(self.random.permutation(len(once_each.patient))[:_MAX_DIAGNOSED])
        encoded = self.encoder.encode(self.histories, examples.rows)
        design = code_design(self.encoder, encoded)

        def code_model() -> CodeModel:
            if self.published:
                return no_code_model(self.encoder)
            known = code_design(
                self.encoder, encode_diagnosed(self.histories, self.encoder, self.target, diagnosed)
            )
            return fit_code_model(self.encoder, design, examples, known)

        fit, linear = both(lambda: self._fit_trees(encoded, examples, trees, shift), code_model, self.workers)
        return fit._replace(predictor=replace(fit.predictor, code_model=linear))

    def _fit_trees(
        self, encoded: Encoded, examples: Examples, trees: Callable[[], int] | Examples, shift: float
    ) -> Fit:
        encoder = self.encoder
        strata, by_sex, epsilons = learn_automata(encoder, encoded, examples, self.random, self.workers)
        draft = Predictor(strata, by_sex, "", no_code_model(encoder), (0.0, 0.0, 0.0), encoder.whole_history)
        leaves = int(np.clip(examples.case_patients // 200, 7, 31))
        settings = _SETTINGS | {"num_leaves": leaves}
        data = lightgbm.Dataset(self._for_trees(encoded), examples.label, params=settings).construct()
        if isinstance(trees, Examples):
            booster = self._stop_early(settings, data, trees, draft)
        else:
            booster = lightgbm.train(settings, data, trees())
        text = booster.model_to_string()
        return Fit(replace(draft, trees=text), epsilons, booster.best_iteration or booster.num_trees(), shift)

    def _for_trees(self, encoded: Encoded) -> NDArray[np.float64]:
        """Blanks, in place, the columns that the trees may not use."""
        groups, width = len(self.encoder.groups), encoded.features.shape[1]
        allowed = columns.published(groups) if self.published else columns.for_trees(groups, width)
        encoded.features[:, np.setdiff1d(np.arange(width), allowed)] = 0
        return encoded.features

    def _stop_early(
        self, settings: dict[str, Any], data: lightgbm.Dataset, tuning: Examples, draft: Predictor
    ) -> lightgbm.Booster:
        tuning, _ = subsample(tuning, self.random)
        encoded = self.encoder.encode(self.histories, tuning.rows)
        add_defects(encoded, draft.automata, self.target, np.arange(len(tuning.label)))
        booster = lightgbm.Booster(settings | {"metric": "binary_logloss"}, data)
        booster.add_valid(
            data.create_valid(self._for_trees(encoded), tuning.label, params=settings), "tuning"
        )
        best = np.inf
        for count in range(1, _MAX_TREES + 1):
            booster.update()
            if count >= _MIN_TREES and count % 10 == 0:
                loss = booster.eval_valid()[0][2]
                if loss < best:
                    best, booster.best_iteration = loss, count
                elif count >= booster.best_iteration + _PATIENCE:
                    break
        return booster

    def parts(self, fit: Fit, examples: Examples) -> NDArray[np.float64]:
        """Rows by the log-odds of the trees and of the code model, with the sampling undone."""
        trees, codes = (replace(fit.predictor, blend=blend) for blend in ((0.0, 1.0, 0.0), (0.0, 0.0, 1.0)))
        moments = examples.rows

        def of(block: slice) -> NDArray[np.float64]:
            encoded = self.encoder.encode(self.histories, moments.take(block))
            rows = np.arange(len(encoded.sex))
            add_defects(encoded, trees.automata, self.target, rows)
            return np.column_stack([trees.risks(encoded, rows), codes.risks(encoded, rows)])

        found = parallel_map(of, blocks(len(examples.label), _BLOCK_ROWS), self.workers)
        return np.asarray(logit(np.vstack(found).clip(1e-12, 1 - 1e-12)) - fit.sampling_shift)

    def calibration(self, parts: NDArray[np.float64], unseen: Examples) -> NDArray[np.float64]:
        """The intercept and weights of the parts. With few cases, they stay near fixed shares."""
        prior = np.array([1.0, 0.0] if self.published else [0.4, 0.6])
        # One direction scales both parts, and the other trades one for the other.
        directions = np.array([prior, [0.0, 0.0] if self.published else [1.0, -1.0]]).T
        weight = unseen.case_patients / max(unseen.label.sum(), 1)
        task = (parts @ directions, unseen.label, weight or 1.0)
        intercept, moves = fit_logistic([task], np.array([0.2, 0.15]), offset=parts @ prior)
        return np.concatenate([[intercept], prior + directions @ moves])


def calibrated(fit: Fit, calibration: NDArray[np.float64]) -> Predictor:
    intercept, trees, codes = calibration.tolist()
    return replace(fit.predictor, blend=(intercept - (trees + codes) * fit.sampling_shift, trees, codes))
