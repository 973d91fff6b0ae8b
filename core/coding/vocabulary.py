"""The features and codes that a model knows, and how the examples' own numbers map to them."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.coding.examples import Examples, TrainingSet
from core.coding.fact_features import features_of
from core.coding.rows import Float32s, Ints
from core.coding.visit_record import DIAGNOSIS
from core.icd.catalogue import lineage

MIN_VISITS = 3
"""A word or item seen on fewer visits is dropped: it teaches nothing, and might be someone's name."""
MAX_FEATURES = 30_000
_COUNT_OF_UNSEEN = 0.02


@dataclass(frozen=True)
class Vocabulary:
    """`codes` are sorted, so that a category's codes lie together. `counts` are of visits with each."""

    features: list[str]
    codes: list[str]
    counts: list[int]
    visits: int

    @cached_property
    def feature_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.features)}

    @cached_property
    def code_numbers(self) -> dict[str, int]:
        return {code: number for number, code in enumerate(self.codes)}

    @cached_property
    def shares(self) -> Float32s:
        return np.array(np.maximum(self.counts, _COUNT_OF_UNSEEN) / (self.visits + 1), np.float32)

    @cached_property
    def codes_a_visit(self) -> float:
        return sum(self.counts) / self.visits

    @cached_property
    def category_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(dict.fromkeys(code[:3] for code in self.codes))}

    @cached_property
    def category_starts(self) -> Ints:
        return np.array([bisect_left(self.codes, category) for category in self.category_numbers], np.int64)

    @cached_property
    def category_shares(self) -> dict[str, float]:
        totals = np.add.reduceat(self.shares, self.category_starts).tolist()
        return dict(zip(self.category_numbers, totals, strict=True))

    def siblings(self, code: str) -> range:
        """The columns of the code's category."""
        return range(bisect_left(self.codes, code[:3]), bisect_left(self.codes, code[:3] + "~"))

    def nearest(self, code: str) -> str:
        """The code or its closest heading, whichever the model knows; failing both, the code."""
        return next((each for each in lineage(code) if each in self.code_numbers), code)

    def extended(self, examples: Examples, reads_codes: bool) -> "Vocabulary":
        """With what the examples add. Known features keep their numbers."""
        counts = Counter(dict(zip(self.codes, self.counts, strict=True)))
        counts.update(dict(zip(examples.codes, np.bincount(examples.labels).tolist(), strict=True)))
        codes = sorted(counts)
        commonest = np.argsort(-examples.feature_visits, kind="stable")[:MAX_FEATURES]
        names = sorted(
            name
            for name, count in ((examples.feature_names[n], examples.feature_visits[n]) for n in commonest)
            if count >= MIN_VISITS or name.startswith("named:")
        )
        if reads_codes:
            common = [code for code in codes if counts[code] >= MIN_VISITS]
            names += [name for code in common for name in features_of((DIAGNOSIS, code), ())]
        features = list(dict.fromkeys(self.features + names))
        return Vocabulary(features, codes, [counts[code] for code in codes], self.visits + len(examples))

    def without(self, training_set: TrainingSet) -> "Vocabulary":
        """As if these visits had not been seen. Their codes keep their columns, with a count of 0."""
        seen = np.bincount(training_set.labels(training_set.positions)[1], minlength=len(self.codes))
        return Vocabulary(
            self.features, self.codes, (self.counts - seen).tolist(), self.visits - len(training_set)
        )

    def training_set(self, examples: Examples) -> TrainingSet:
        features = np.array([self.feature_numbers.get(name, -1) for name in examples.feature_names], np.int32)
        codes = np.array([self.code_numbers[code] for code in examples.codes], np.int32)
        return TrainingSet(examples, np.arange(len(examples)), features, codes)


EMPTY = Vocabulary([], [], [], 0)
