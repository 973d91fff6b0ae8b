"""What codes have in common, from their place in the tree and their titles."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from core.coding.fact_features import features_of
from core.coding.network.learning_kernels import weighted_sums
from core.coding.rows import Float32s, Ints, gather_runs
from core.coding.stemming import stems
from core.coding.visit_record import DIAGNOSIS
from core.coding.vocabulary import Vocabulary
from core.icd.catalogue import Catalogue, lineage
from core.ml.ragged import starts_of

_WORDS_WEIGHT = _HEADING_WEIGHT = 0.7


@dataclass(frozen=True)
class CodeTable:
    """For each code: its parts with their weights, its features once recorded, and its share of visits."""

    part_starts: Ints
    parts: Ints
    part_weights: Float32s
    features: Ints
    shares: Float32s

    def parts_of(self, codes: Ints) -> tuple[Ints, Ints, Float32s]:
        """As `weighted_sums` takes them."""
        starts, places = gather_runs(self.part_starts, codes)
        return starts, self.parts[places], self.part_weights[places]

    def vectors(self, codes: Ints, parts: Float32s) -> Float32s:
        vectors = weighted_sums(*self.parts_of(codes), parts)
        vectors[:, -1] += np.log(self.shares[codes])
        return vectors


def code_table(vocabulary: Vocabulary, catalogue: Catalogue, shared: bool) -> tuple[CodeTable, list[str]]:
    """The table, and the name of each part. Unless `shared`, each code is its own only part."""
    words = [set(stems(catalogue.title(code))) for code in vocabulary.codes]
    uses = Counter(word for title in words for word in title)
    numbers: dict[str, int] = {}
    weights: list[float] = []
    parts, lengths = [], []
    for code, title in zip(vocabulary.codes, words, strict=True):
        weighted = {f"={code}": 1.0}
        if shared:
            weighted |= dict.fromkeys(
                [*lineage(code)[1:][-2:], code[:3], code[:2], code[:1]], _HEADING_WEIGHT
            )
            common = sorted(word for word in title if uses[word] > 1)
            weighted |= {f" {word}": _WORDS_WEIGHT * len(common) ** -0.5 for word in common}
        parts += [numbers.setdefault(name, len(numbers)) for name in weighted]
        weights += weighted.values()
        lengths.append(len(weighted))
    known = vocabulary.feature_numbers
    features = [
        [known.get(name, -1) for name in features_of((DIAGNOSIS, code), ())] for code in vocabulary.codes
    ]
    layout = starts_of(np.array(lengths)), np.array(parts, np.int64), np.array(weights, np.float32)
    return CodeTable(*layout, np.array(features, np.int64), vocabulary.shares), list(numbers)
