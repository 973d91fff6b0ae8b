"""Fits the network, a batch at a time.

    features -> summed vectors -> ReLU -> narrow layer -> one logistic output for each code

A code's output vector is the sum of its parts' vectors (itself, its category, its chapter and the words
of its title), so that a rare code learns from its kin. Each step scores the batch's own codes and a
weighted sample of the others, so its cost hardly grows with the number of codes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from core.coding.examples import Lessons
from core.coding.findings import CONTEXT_SOURCE, SOURCES
from core.coding.network.learning_kernels import descend, gate, weighted_sums
from core.coding.network.scoring_kernels import FULL_WEIGHT_FEATURES
from core.coding.rows import Floats, Ints, Rows, gather_runs, owners_of
from core.ragged import starts_of

PARTIAL_SHARE = 0.15
"""Of training visits that are shown as if still open, with some of their parts missing."""
_RECORDED_SHARE = 0.4
_HALF_LIFE_DAYS = 3 * 365
_DECAY = 0.2
# Keeps a rare feature, whose gradients are small, from taking steps as long as a common one's.
_DAMPING = 0.1


@dataclass(frozen=True)
class Recipe:
    """The defaults were chosen on the latest 6,000 of NHAMCS's training visits."""

    hidden: int = 1024
    narrow: int = 192
    epochs: float = 8
    batch: int = 512
    sampled_codes: int = 900
    hidden_dropout: float = 0.4
    feature_dropout: float = 0.12
    input_rate: float = 0.004
    output_rate: float = 0.003
    middle_rate: float = 0.001


@dataclass
class Weights:
    """`inputs` has a row for each feature. The last column of `parts` adds to a code's bias.

    The paces scale how fast each row learns.
    """

    inputs: Floats
    middle: Floats
    parts: Floats
    input_paces: Floats
    part_paces: Floats
    middle_pace: float = 1.0


@dataclass(frozen=True)
class CodeTable:
    """For each code: its parts with their weights, its features once recorded, and its share of visits."""

    part_starts: Ints
    parts: Ints
    part_weights: Floats
    features: Ints
    shares: Floats

    def vectors(self, codes: Ints, parts: Floats) -> Floats:
        starts, places = gather_runs(self.part_starts, codes)
        vectors = weighted_sums(starts, self.parts[places], self.part_weights[places], parts)
        vectors[:, -1] += np.log(self.shares[codes])
        return vectors


def fresh_weights(features: int, parts: int, recipe: Recipe, random: np.random.Generator) -> Weights:
    def noise(rows: int, columns: int, size: float) -> Floats:
        return random.standard_normal((rows, columns), np.float32) * np.float32(size)

    middle = noise(recipe.hidden, recipe.narrow - 1, recipe.hidden**-0.5)
    paces = np.ones(features, np.float32), np.ones(parts, np.float32)
    return Weights(noise(features, recipe.hidden, 0.03), middle, noise(parts, recipe.narrow, 0.02), *paces)


def missing_while_open(
    sources: NDArray[np.uint8], visits: Ints, share: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """For each fact, whether it is yet to arrive. A share of the visits lack whole sources and some items."""
    count = int(visits.max(initial=0)) + 1
    absent = random.random((count, CONTEXT_SOURCE + 1)) < 0.5
    absent[:, 0] &= random.random(count) < 0.3
    missing = absent[visits, sources] | ((sources > 0) & (random.random(len(visits)) < 0.25))
    return np.asarray(missing & (random.random(count) < share)[visits] & (sources < len(SOURCES)))


def _already_recorded(label_starts: Ints, share: float, random: np.random.Generator) -> NDArray[np.bool_]:
    """For each code, whether a coder has entered it yet. A share of the visits have some or all."""
    visits = len(label_starts) - 1
    progress = np.where(random.random(visits) < share, random.uniform(0.3, 0.9, visits), 0)
    return np.asarray(random.random(label_starts[-1]) < progress[owners_of(label_starts)])


class _SparseOptimiser:
    """RMSprop with one scale for each row, applied only to the rows that a batch used."""

    def __init__(self, table: Floats, paces: Floats) -> None:
        self._table = table
        self._paces = paces
        self._squares = np.zeros(len(table), np.float32)
        self._uses = np.zeros(len(table), np.float32)

    def step(self, starts: Ints, members: Ints, weights: Floats, upstream: Floats, rate: float) -> None:
        """`upstream` is the gradient of the sums that the first three arguments gave."""
        order = np.argsort(members.astype(np.uint16 if len(self._table) < 2**16 else np.int64), kind="stable")
        ordered = members[order]
        firsts = np.flatnonzero(np.diff(ordered, prepend=-1))
        rows = ordered[firsts]
        gradients = weighted_sums(
            np.append(firsts, len(order)), owners_of(starts)[order], weights[order], upstream
        )
        self._uses[rows] += 1
        memory = np.maximum(1 / self._uses[rows], 0.02)
        latest = np.einsum("ij,ij->i", gradients, gradients) / gradients.shape[1]
        squares = self._squares[rows] = self._squares[rows] * (1 - memory) + latest * memory
        rates = rate * self._paces[rows]
        steps = rates / np.sqrt(squares + _DAMPING * squares.mean() + 1e-12)
        descend(rows, gradients, steps.astype(np.float32), 1 - rates * np.float32(_DECAY), self._table)


class _Learner:
    def __init__(
        self, weights: Weights, codes: CodeTable, recipe: Recipe, random: np.random.Generator
    ) -> None:
        self._weights, self._codes, self._recipe, self._random = weights, codes, recipe, random
        self._inputs = _SparseOptimiser(weights.inputs, weights.input_paces)
        self._outputs = _SparseOptimiser(weights.parts, weights.part_paces)
        self._momentum = np.zeros_like(weights.middle)
        self._square = 0.0
        roots = np.sqrt(codes.shares)
        self._chances = np.clip(roots / roots.sum() * recipe.sampled_codes, 0.01, 1)

    def _bags(self, rows: Rows, visits: Ints, recorded: Ints) -> tuple[Ints, Ints, Floats]:
        """Each visit's distinct features, thinned by dropout, with the features of its recorded codes."""
        size, dropout = len(self._weights.inputs), self._recipe.feature_dropout
        of_codes = self._codes.features[recorded]
        evidence = owners_of(rows.feature_starts) * size + rows.features
        pairs = np.concatenate([evidence, (visits[:, None] * size + of_codes)[of_codes >= 0]])
        pairs.sort()
        owners, features = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], size)
        counts = np.bincount(owners, minlength=len(rows))
        scales = np.sqrt(FULL_WEIGHT_FEATURES / np.maximum(counts, FULL_WEIGHT_FEATURES)) / (1 - dropout)
        kept = self._random.random(len(owners)) >= dropout
        owners = owners[kept]
        return (
            starts_of(np.bincount(owners, minlength=len(rows))),
            features[kept],
            scales[owners].astype("f4"),
        )

    def step(self, rows: Rows, label_starts: Ints, labels: Ints, pace: float) -> None:
        weights, recipe, random = self._weights, self._recipe, self._random
        label_visits = owners_of(label_starts)
        recorded = _already_recorded(label_starts, _RECORDED_SHARE, random)
        missing = missing_while_open(rows.sources, owners_of(rows.visit_starts), PARTIAL_SHARE, random)
        bags = self._bags(rows.keep_facts(~missing), label_visits[recorded], labels[recorded])

        hidden = weighted_sums(*bags, weights.inputs)
        noise = random.bit_generator.random_raw(hidden.size // 8).view(np.uint8)
        dropped = int(256 * recipe.hidden_dropout)
        gate(hidden.ravel(), hidden.ravel(), noise, dropped)
        narrow = np.ones((len(rows), weights.parts.shape[1]), np.float32)
        narrow[:, :-1] = hidden @ weights.middle

        chances = self._chances.copy()
        chances[labels] = 1
        codes = np.flatnonzero(random.random(len(chances)) < chances)
        vectors = self._codes.vectors(codes, weights.parts)
        errors = narrow @ -vectors.T
        np.exp(np.minimum(errors, 30, out=errors), out=errors)
        errors += 1
        np.divide(1 / chances[codes], errors, out=errors)
        columns = np.searchsorted(codes, labels)
        errors[label_visits, columns] -= 1
        errors[label_visits[recorded], columns[recorded]] = 0

        narrow_errors = (errors @ vectors)[:, :-1]
        hidden_errors = narrow_errors @ weights.middle.T
        gate(hidden_errors.ravel(), hidden.ravel(), noise, dropped)
        part_starts, places = gather_runs(self._codes.part_starts, codes)
        parts = part_starts, self._codes.parts[places], self._codes.part_weights[places]
        self._outputs.step(*parts, errors.T @ narrow, pace * recipe.output_rate)
        self._inputs.step(*bags, hidden_errors, pace * recipe.input_rate)
        self._step_middle(hidden.T @ narrow_errors, pace * weights.middle_pace * recipe.middle_rate)

    def _step_middle(self, gradient: Floats, rate: float) -> None:
        square = float(np.vdot(gradient, gradient)) / gradient.size
        self._square = 0.98 * self._square + 0.02 * square if self._square else square
        self._momentum *= 0.9
        self._momentum += gradient
        self._weights.middle *= 1 - rate * _DECAY
        self._weights.middle -= self._momentum * np.float32(0.1 * rate / (self._square**0.5 + 1e-12))


def learn(
    weights: Weights,
    lessons: Lessons,
    codes: CodeTable,
    recipe: Recipe,
    random: np.random.Generator,
    progress: Callable[[float], None],
) -> None:
    """Change the weights in place. Recent visits are drawn more often."""
    days = lessons.examples.days[lessons.positions]
    days = np.where(days > 0, days, days.max())
    # The newest twentieth count alike, so that one mistyped year cannot make all the rest look old.
    age = np.maximum(np.quantile(days, 0.95) - days, 0)
    appeal = np.maximum(0.5 ** (age / _HALF_LIFE_DAYS), 0.1)
    ladder = np.cumsum(appeal / appeal.mean())
    batch = min(recipe.batch, len(lessons))
    steps = max(int(recipe.epochs * len(lessons) / batch), 1)
    learner = _Learner(weights, codes, recipe, random)
    waiting = np.zeros(0, np.int64)
    for step in range(steps):
        if len(waiting) < batch:
            drawn = np.searchsorted(ladder, np.arange(len(lessons)) + random.random())
            waiting = lessons.positions[random.permutation(np.minimum(drawn, len(lessons) - 1))]
        positions, waiting = waiting[:batch], waiting[batch:]
        done = step / steps
        learner.step(lessons.rows(positions), *lessons.labels(positions), min(done * 25 + 0.05, 1 - done))
        progress(done)
