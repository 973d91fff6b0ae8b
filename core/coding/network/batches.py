"""Everything that training draws at random: which visits a step sees, and what is hidden from it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.coding.examples import TrainingSet
from core.coding.facts import CONTEXT_SOURCE, SOURCES
from core.coding.network.code_parts import CodeTable
from core.coding.network.hyperparameters import Hyperparameters
from core.coding.network.scoring_kernels import FULL_WEIGHT_FEATURES
from core.coding.rows import FeatureRows, Float32s, Ints
from core.ml.ragged import owners_of, starts_of

# Of training visits: those shown as if still open, and those shown with some codes recorded.
_OPEN_SHARE, _RECORDED_SHARE = 0.15, 0.4
_HALF_LIFE_DAYS = 3 * 365


class MiniBatch(NamedTuple):
    """`bags` are each visit's features, as `weighted_sums` takes them. `noise` has a byte for each unit.

    Only `codes` are scored, each drawn with its probability. `true` and `recorded` mark them for each visit.
    """

    bags: tuple[Ints, Ints, Float32s]
    noise: NDArray[np.uint8]
    codes: Ints
    probabilities: Float32s
    true: NDArray[np.bool_]
    recorded: NDArray[np.bool_]


def batches(
    training_set: TrainingSet,
    table: CodeTable,
    features: int,
    hyperparameters: Hyperparameters,
    random: np.random.Generator,
) -> Iterator[MiniBatch]:
    """Without end."""
    roots = np.sqrt(table.shares)
    usual_probabilities = np.clip(roots / roots.sum() * hyperparameters.sampled_codes, 0.01, 1)
    for positions in _positions(training_set, hyperparameters.batch, random):
        rows, (label_starts, labels) = training_set.rows(positions), training_set.labels(positions)
        visits = owners_of(label_starts)
        entered = _already_recorded(label_starts, random)
        missing = missing_while_open(rows.sources, owners_of(rows.visit_starts), _OPEN_SHARE, random)
        of_codes = table.features[labels[entered]]
        bags = _bags(rows.keep_facts(~missing), visits[entered], of_codes, features, hyperparameters, random)
        noise = random.bit_generator.random_raw(len(rows) * hyperparameters.hidden // 8).view(np.uint8)

        probabilities = usual_probabilities.copy()
        probabilities[labels] = 1
        codes = np.flatnonzero(random.random(len(probabilities)) < probabilities)
        columns = np.searchsorted(codes, labels)
        true, recorded = np.zeros((2, len(rows), len(codes)), bool)
        true[visits, columns] = recorded[visits[entered], columns[entered]] = True
        yield MiniBatch(bags, noise.reshape(len(rows), -1), codes, probabilities[codes], true, recorded)


def _positions(training_set: TrainingSet, size: int, random: np.random.Generator) -> Iterator[Ints]:
    """Recent visits are drawn more often."""
    days = training_set.examples.days[training_set.positions]
    days = np.where(days > 0, days, days.max())
    # The newest twentieth count alike, so that one mistyped year cannot make all the rest look old.
    age = np.maximum(np.quantile(days, 0.95) - days, 0)
    weights = np.maximum(0.5 ** (age / _HALF_LIFE_DAYS), 0.1)
    cumulative = np.cumsum(weights / weights.mean())
    while True:
        drawn = np.searchsorted(cumulative, np.arange(len(training_set)) + random.random())
        epoch = training_set.positions[random.permutation(np.minimum(drawn, len(training_set) - 1))]
        yield from epoch[: len(epoch) // size * size].reshape(-1, size)


def missing_while_open(
    sources: NDArray[np.uint8], visits: Ints, share: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """For each fact, whether it is yet to arrive. A share of the visits lack whole sources and some items."""
    count = int(visits.max(initial=0)) + 1
    absent = random.random((count, CONTEXT_SOURCE + 1)) < 0.5
    absent[:, 0] &= random.random(count) < 0.3
    missing = absent[visits, sources] | ((sources > 0) & (random.random(len(visits)) < 0.25))
    return np.asarray(missing & (random.random(count) < share)[visits] & (sources < len(SOURCES)))


def _already_recorded(label_starts: Ints, random: np.random.Generator) -> NDArray[np.bool_]:
    """For each code, whether a coder has entered it yet. A share of the visits have some or all."""
    visits = len(label_starts) - 1
    progress = np.where(random.random(visits) < _RECORDED_SHARE, random.uniform(0.3, 0.9, visits), 0)
    return np.asarray(random.random(label_starts[-1]) < progress[owners_of(label_starts)])


def _bags(
    rows: FeatureRows,
    visits: Ints,
    of_codes: Ints,
    size: int,
    hyperparameters: Hyperparameters,
    random: np.random.Generator,
) -> tuple[Ints, Ints, Float32s]:
    """Each visit's distinct features, thinned by dropout. `of_codes` are those of codes in `visits`."""
    dropout = hyperparameters.feature_dropout
    evidence = owners_of(rows.feature_starts) * size + rows.features
    pairs = np.concatenate([evidence, (visits[:, None] * size + of_codes)[of_codes >= 0]])
    pairs.sort()
    owners, features = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], size)
    counts = np.bincount(owners, minlength=len(rows))
    scales = np.sqrt(FULL_WEIGHT_FEATURES / np.maximum(counts, FULL_WEIGHT_FEATURES)) / (1 - dropout)
    kept = random.random(len(owners)) >= dropout
    owners = owners[kept]
    return starts_of(np.bincount(owners, minlength=len(rows))), features[kept], scales[owners].astype("f4")
