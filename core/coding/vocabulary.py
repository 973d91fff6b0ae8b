"""The features and codes that a model knows, and how the examples' own numbers map to them."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from core.coding.examples import Examples, Lessons
from core.coding.findings import features_of
from core.coding.visit_record import DIAGNOSIS

FEWEST_VISITS = 3
"""A feature seen on fewer visits is dropped: it teaches nothing, and might be someone's name."""
MOST_FEATURES = 30_000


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
    def shares(self) -> np.ndarray:
        return (np.array(self.counts) / (self.visits + 1)).astype(np.float32)

    def extended(self, examples: Examples, reads_codes: bool) -> "Vocabulary":
        """With what the examples add. Known features keep their numbers."""
        counts = Counter(dict(zip(self.codes, self.counts, strict=True)))
        counts.update(dict(zip(examples.codes, np.bincount(examples.labels).tolist(), strict=True)))
        codes = sorted(counts)
        commonest = np.argsort(-examples.feature_visits, kind="stable")[:MOST_FEATURES]
        names = sorted(
            examples.feature_names[n] for n in commonest if examples.feature_visits[n] >= FEWEST_VISITS
        )
        if reads_codes:
            common = [code for code in codes if counts[code] >= FEWEST_VISITS]
            names += [name for code in common for name in features_of((DIAGNOSIS, code), ())]
        features = list(dict.fromkeys(self.features + names))
        return Vocabulary(features, codes, [counts[code] for code in codes], self.visits + len(examples))

    def lessons(self, examples: Examples) -> Lessons:
        features = np.array([self.feature_numbers.get(name, -1) for name in examples.feature_names], np.int32)
        codes = np.array([self.code_numbers[code] for code in examples.codes], np.int32)
        return Lessons(examples, np.arange(len(examples)), features, codes)


EMPTY = Vocabulary([], [], [], 0)
