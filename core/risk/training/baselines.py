"""What a model has to beat: age and sex alone, and LightGBM on counts of codes."""

from typing import Any, NamedTuple

import lightgbm
import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import expit

from core.history.histories import Histories
from core.ml.parallel import blocks, parallel_map
from core.risk import columns
from core.risk.encoder import Encoder
from core.risk.encoding import Items
from core.risk.training.code_model import DEMOGRAPHIC_SPREADS
from core.risk.training.cohort import Examples
from core.risk.training.fitting import COMMON_SETTINGS
from core.risk.training.logistic import fit_logistic

_SETTINGS = COMMON_SETTINGS | {
    "learning_rate": 0.05,
    "num_leaves": 7,
    "feature_fraction": 0.5,
    "lambda_l2": 10,
}
_TREES = 150
_BLOCK_ROWS = 8_192


class Baselines(NamedTuple):
    """Age enters as a curve for each sex. Categories are counted in the window and its last 13 weeks."""

    age_and_sex: list[float]
    code_counts: str
    sampling_shift: float

    def risks(
        self, histories: Histories, encoder: Encoder, examples: Examples, workers: int = 1
    ) -> dict[str, NDArray[np.float64]]:
        demographics, counts = _designs(histories, encoder, examples, workers)

        def of(block: slice) -> Any:
            # Predicting writes to a booster, so threads do not share one.
            booster = lightgbm.Booster(model_str=self.code_counts)
            return booster.predict(counts[block], raw_score=True, num_threads=COMMON_SETTINGS["num_threads"])

        trees = np.concatenate(parallel_map(of, blocks(len(examples.label), _BLOCK_ROWS), workers))
        return {
            "age_and_sex": expit(
                demographics @ self.age_and_sex[1:] + self.age_and_sex[0] - self.sampling_shift
            ),
            "code_counts": expit(trees - self.sampling_shift),
        }


def fit_baselines(
    histories: Histories, encoder: Encoder, examples: Examples, sampling_shift: float, workers: int = 1
) -> Baselines:
    demographics, counts = _designs(histories, encoder, examples, workers)
    spreads = np.array(list(DEMOGRAPHIC_SPREADS.values()))
    intercept, weights = fit_logistic([(demographics, examples.label, 1.0)], spreads)
    settings = _SETTINGS | {"min_data_in_leaf": 100 if len(examples.label) > 5_000 else 20}
    booster = lightgbm.train(settings, lightgbm.Dataset(counts, examples.label), _TREES)
    return Baselines([intercept, *weights.tolist()], booster.model_to_string(), sampling_shift)


def _counts(found: Items, column: int, vocabulary: int) -> sparse.csr_matrix:
    items = found.items[: found.starts[-1]]
    cells = items[:, column].astype(np.float64), items[:, 0], found.starts
    return sparse.csr_matrix(cells, shape=(len(found.starts) - 1, vocabulary))


def _designs(
    histories: Histories, encoder: Encoder, examples: Examples, workers: int
) -> tuple[NDArray[np.float64], Any]:
    rows, general = examples.rows, [columns.AGE, columns.FEMALE, columns.CLAIMS]
    if encoder.service_vocabulary is not None:
        prescriptions = columns.first_of_services(len(encoder.groups)) + columns.PRESCRIPTIONS
        general += [columns.OUTPATIENT, columns.EMERGENCY, columns.INPATIENT, prescriptions]

    def of(block: slice) -> tuple[NDArray[np.float64], Any]:
        encoded = encoder.encode(histories, rows.take(block))
        kinds = (encoded.diagnoses, len(encoder.vocabulary)), (encoded.services, len(encoder.service_names))
        counts = [_counts(found, at, size) for found, size in kinds for at in (1, 2)]
        design = sparse.hstack([sparse.csr_matrix(encoded.features[:, general]), *counts], "csr")
        return encoded.features[:, list(DEMOGRAPHIC_SPREADS)], design

    demographics, designs = zip(
        *parallel_map(of, blocks(len(examples.label), _BLOCK_ROWS), workers), strict=True
    )
    return np.vstack(demographics), sparse.vstack(designs, "csr")
