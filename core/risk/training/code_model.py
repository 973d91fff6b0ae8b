"""Fits the linear score of age, sex, use of care, groups, and categories of diagnosis and service.

New cases are few, and patients who already have the condition are many. What sets those apart, with the
condition's own codes hidden, is a guide to what comes before it. So the two tasks are fitted together:
they share weights, and each has its own corrections to them.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from core.history.code_sets import MAX_GROUPS
from core.history.histories import Histories
from core.risk import columns
from core.risk.code_table import CodeTable, ServiceTable
from core.risk.encoder import Encoder
from core.risk.encoding import Encoded, Items, centred_age
from core.risk.predictor import ITEM_WEIGHTS, CodeModel
from core.risk.training.cohort import Examples
from core.risk.training.logistic import fit_logistic

_HIDDEN = 1 << (MAX_GROUPS + 1)
_QUANTUM = 2.0**-30

# Prior standard deviations of the weights, in log-odds.
AGE_SPREAD, AGE_BY_SEX_SPREAD, SEX_SPREAD = 1.0, 0.35, 0.9
_GROUP_SPREAD, _USE_SPREAD, _ANY_CLAIM_SPREAD, _SERVICE_USE_SPREAD = 0.12, 0.07, 0.35, 0.2
_ITEM_SPREADS = 0.3, 0.18, 0.12
_OWN_SHARE = 0.4

DEMOGRAPHIC_SPREADS = {columns.FEMALE: SEX_SPREAD} | {
    columns.AGE_BASIS + side * len(columns.AGE_KNOTS) + knot: spread
    for side, spread in enumerate((AGE_SPREAD, AGE_BY_SEX_SPREAD))
    for knot in range(len(columns.AGE_KNOTS))
}


def encode_diagnosed(histories: Histories, encoder: Encoder, target: int, diagnosed: Examples) -> Encoded:
    """With the target's own codes hidden."""

    def hiding(table: CodeTable | ServiceTable) -> NDArray[np.int64]:
        return np.where(table.targets >> target & 1, _HIDDEN, table.groups)

    table = encoder.table._replace(groups=hiding(encoder.table))
    services = encoder.services._replace(groups=hiding(encoder.services), any_in_groups=True)
    rows = diagnosed.rows._replace(hidden_groups=np.full(len(diagnosed.patient), _HIDDEN))
    return encoder.encode(histories, rows, tables=(table, services))


def presence(encoder: Encoder, encoded: Encoded) -> sparse.csr_matrix:
    """Three columns for each category of diagnosis, and then of service, in the order of `CodeModel`'s.

    Each counts for less, the more a row has.
    """
    ages = np.fromiter(map(centred_age, encoded.features[:, columns.AGE]), np.float64)

    def of(found: Items, vocabulary: int) -> sparse.csr_matrix:
        counts, items = np.diff(found.starts), found.items[: found.starts[-1]]
        values = np.column_stack([np.ones(len(items)), items[:, 2] > 0, np.repeat(ages, counts)])
        values *= np.repeat(counts.clip(1) ** -0.5, counts)[:, None]
        places = ITEM_WEIGHTS * items[:, :1] + np.arange(ITEM_WEIGHTS, dtype=np.int32)
        cells = values.ravel(), places.ravel(), ITEM_WEIGHTS * found.starts
        return sparse.csr_matrix(cells, shape=(len(counts), ITEM_WEIGHTS * vocabulary))

    parts = of(encoded.diagnoses, len(encoder.vocabulary)), of(encoded.services, len(encoder.service_names))
    return sparse.hstack(parts, "csr")


def no_code_model(encoder: Encoder) -> CodeModel:
    weights = (np.zeros((len(names), ITEM_WEIGHTS)) for names in (encoder.vocabulary, encoder.service_names))
    return CodeModel(0.0, np.zeros(0, np.int64), np.zeros(0), *weights)


def _spreads(encoder: Encoder) -> tuple[dict[int, float], dict[int, float]]:
    """By column: those that both tasks share, and those of new cases alone.

    Hiding a diagnosis leaves traces in the use of care, which say nothing of new cases.
    """
    groups = len(encoder.groups)
    shared = DEMOGRAPHIC_SPREADS | dict.fromkeys(columns.of_kind(columns.PRESENT, groups), _GROUP_SPREAD)
    own = dict.fromkeys(range(columns.OBSERVED_WEEKS, columns.USE_END), _USE_SPREAD)
    own |= {columns.ANY_CLAIM: _ANY_CLAIM_SPREAD, columns.OBSERVED_WEEKS: _ANY_CLAIM_SPREAD}
    first = columns.first_of_services(groups)
    return shared, own | dict.fromkeys(range(first, first + columns.SERVICE_COUNTS), _SERVICE_USE_SPREAD)


def code_design(encoder: Encoder, encoded: Encoded) -> sparse.csr_matrix:
    used = [column for spreads in _spreads(encoder) for column in spreads]
    return sparse.hstack(
        [sparse.csr_matrix(encoded.features.take(used, 1)), presence(encoder, encoded)], "csr"
    )


def fit_code_model(
    encoder: Encoder, new: sparse.csr_matrix, examples: Examples, diagnosed: sparse.csr_matrix
) -> CodeModel:
    """From the `code_design` of the examples, and that of patients who are diagnosed already."""
    shared, own = _spreads(encoder)
    used, vocabulary = np.array([*shared, *own], np.int64), len(encoder.vocabulary)
    of_items = np.tile(_ITEM_SPREADS, vocabulary + len(encoder.service_names))
    spread = np.concatenate([[*shared.values(), *own.values()], of_items])
    is_shared = np.repeat([True, False, True], [len(shared), len(own), len(of_items)])
    # A patient's several moments are not several patients' worth of evidence.
    weight = examples.case_patients / examples.label.sum()
    tasks = [(new, examples.label, weight)]
    if diagnosed.shape[0]:
        known = sparse.vstack([diagnosed, new[~examples.label]], "csr")
        tasks.append((known, np.arange(known.shape[0]) < diagnosed.shape[0], 1.0))
    intercept, weights = fit_logistic(tasks, spread * np.where(is_shared, _OWN_SHARE, 1), spread * is_shared)
    by_item = np.round(weights[len(used) :].reshape(-1, ITEM_WEIGHTS) / _QUANTUM) * _QUANTUM
    return CodeModel(intercept, used, weights[: len(used)], by_item[:vocabulary], by_item[vocabulary:])
