"""Visits as numbers: each visit is a run of facts, and each fact a run of feature numbers."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.coding.fact_features import features_of
from core.coding.facts import SOURCE_OF_KIND, TEXT, Fact, label_of
from core.ml.ragged import owners_of, starts_of

Ints = NDArray[np.int64]
Float32s = NDArray[np.float32]
_CACHED_FACTS = 100_000


def gather_runs(starts: NDArray[Any], chosen: Ints) -> tuple[Ints, Ints]:
    """For the chosen runs laid end to end: where each starts, and where its elements came from."""
    first = starts[chosen]
    lengths = starts[chosen + 1] - first
    new_starts = starts_of(lengths)
    return new_starts, np.arange(new_starts[-1]) + np.repeat(first - new_starts[:-1], lengths)


@dataclass(frozen=True)
class FeatureRows:
    visit_starts: Ints
    fact_starts: Ints
    features: NDArray[np.int32]
    sources: NDArray[np.uint8]

    def __len__(self) -> int:
        return len(self.visit_starts) - 1

    def take(self, visits: Ints) -> "FeatureRows":
        visit_starts, facts = gather_runs(self.visit_starts, visits)
        fact_starts, features = gather_runs(self.fact_starts, facts)
        return FeatureRows(visit_starts, fact_starts, self.features[features], self.sources[facts])

    def keep_facts(self, kept: NDArray[np.bool_]) -> "FeatureRows":
        """The same visits, with only some of their facts."""
        fact_starts, features = gather_runs(self.fact_starts, np.flatnonzero(kept))
        return FeatureRows(
            starts_of(kept)[self.visit_starts], fact_starts, self.features[features], self.sources[kept]
        )

    def renumber(self, numbers: NDArray[np.int32]) -> "FeatureRows":
        """Features numbered below zero are dropped."""
        features = numbers[self.features]
        kept = features >= 0
        return FeatureRows(self.visit_starts, starts_of(kept)[self.fact_starts], features[kept], self.sources)

    def single_facts(self) -> "FeatureRows":
        """Each fact as a visit of its own."""
        return FeatureRows(np.arange(len(self.fact_starts)), self.fact_starts, self.features, self.sources)

    def distinct_features(self, size: int) -> tuple[Ints, Ints]:
        """Where each visit's features start, and those features, sorted. All are below `size`."""
        visits, features = np.divmod(np.unique(owners_of(self.feature_starts) * size + self.features), size)
        return starts_of(np.bincount(visits, minlength=len(self))), features

    @property
    def feature_starts(self) -> Ints:
        """Where each visit's features start."""
        return self.fact_starts[self.visit_starts]


class Encoded(NamedTuple):
    """One fact. `features` holds the known ones as 32-bit numbers.

    `unknown` means that it has features and the model knows none of them.
    """

    features: bytes
    source: int
    label: str
    unknown: bool


class Encoder(dict[Fact, Encoded]):
    """Index it by a fact. It remembers common facts, and never a visit's text."""

    def __init__(self, number: Callable[[str], int | None], ignored: Collection[str]) -> None:
        self._number = number
        self._ignored = ignored

    def __missing__(self, fact: Fact) -> Encoded:
        names = features_of(fact, self._ignored)
        known = [number for number in map(self._number, dict.fromkeys(names)) if number is not None]
        features = np.array(known, np.int32).tobytes()
        unknown = bool(names) and not known and fact[0] != TEXT
        encoded = Encoded(features, SOURCE_OF_KIND[fact[0]], label_of(fact), unknown)
        if fact[0] != TEXT:
            if len(self) >= _CACHED_FACTS:
                self.clear()
            self[fact] = encoded
        return encoded


def rows_of(visits: Sequence[Sequence[Encoded]]) -> FeatureRows:
    facts = list(chain.from_iterable(visits))
    features = [fact.features for fact in facts]
    return FeatureRows(
        starts_of(np.fromiter(map(len, visits), np.int64, len(visits))),
        starts_of(np.fromiter(map(len, features), np.int64, len(features)) >> 2),
        np.frombuffer(bytearray().join(features), np.int32),
        np.array([fact.source for fact in facts], np.uint8),
    )
