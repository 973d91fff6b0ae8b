"""How each method scores. None of this needs scikit-learn, which only fits them."""

import numpy as np

from core.coding.facts import SOURCES
from core.coding.network.learning_kernels import weighted_sums
from core.coding.network.scoring import Network
from core.coding.rows import FeatureRows, Float32s, Ints, gather_runs
from core.coding.scorer import Frequencies, Scorer
from core.ml.ragged import owners_of

DEFAULT_METHOD = "combined"
TEXT_ONLY = "starter"
VECTOR_LENGTH = 100
"""Facts' vectors and clusters' centres are whole numbers, so that distances are exact in any batch."""
_FACTS_AT_ONCE = 2_048


class Linear(Scorer):
    """A linear model for each of the commonest codes. The others rank below them, by frequency."""

    def _margins(self, rows: FeatureRows) -> Float32s:
        starts, features = rows.distinct_features(len(self.arrays["weights"]))
        ones = np.ones(len(features), np.float32)
        margins: Float32s = (
            weighted_sums(starts, features, ones, self.arrays["weights"]) + self.arrays["intercepts"]
        )
        return margins

    def scores(self, rows: FeatureRows) -> Float32s:
        margins, shares = self._margins(rows), self.arrays["shares"]
        scores: Float32s = margins.min(axis=1, keepdims=True) + (shares - 1)
        scores[:, self.arrays["class_codes"]] = margins
        return scores


class CodeSets(Linear):
    """Each recurring set of codes is a class, and a code's probability is that of the sets that hold it."""

    def scores(self, rows: FeatureRows) -> Float32s:
        probabilities = 1 / (1 + np.exp(-np.clip(self._margins(rows), -30, 30)))
        starts, codes = self.arrays["class_starts"], self.arrays["class_codes"]
        totals = np.tile(self.arrays["shares"] * np.float32(1e-3), (len(rows), 1))
        np.add.at(totals, (np.arange(len(rows))[:, None], codes), probabilities[:, owners_of(starts)])
        scores: Float32s = np.log(totals)
        return scores


def fact_vectors(rows: FeatureRows, directions: Float32s) -> tuple[Ints, Float32s]:
    """The facts that are evidence and have known features, and each one's vector."""
    facts = np.flatnonzero((np.diff(rows.fact_starts) > 0) & (rows.sources < len(SOURCES)))
    starts, places = gather_runs(rows.fact_starts, facts)
    sums = weighted_sums(
        starts, rows.features[places].astype(np.int64), np.ones(len(places), np.float32), directions
    )
    lengths = np.sqrt(np.maximum((sums * sums).sum(axis=1, keepdims=True), 1))
    return facts, np.rint(sums * (VECTOR_LENGTH / lengths))


def nearest_centres(vectors: Float32s, centres: Float32s) -> Ints:
    halves = (centres * centres).sum(axis=1) / 2
    pieces = np.split(vectors, range(_FACTS_AT_ONCE, len(vectors), _FACTS_AT_ONCE))
    return np.concatenate([(piece @ centres.T - halves).argmax(axis=1) for piece in pieces])


class Clusters(Scorer):
    """Each fact falls in a cluster, and a visit adds up its clusters' ten heaviest codes."""

    def scores(self, rows: FeatureRows) -> Float32s:
        facts, vectors = fact_vectors(rows, self.arrays["directions"])
        clusters = nearest_centres(vectors, self.arrays["centres"])
        totals = np.tile(self.arrays["shares"] * np.float32(1e-9), (len(rows), 1))
        visits = owners_of(rows.visit_starts)[facts, None]
        np.add.at(totals, (visits, self.arrays["top_codes"][clusters]), self.arrays["top_weights"][clusters])
        scores: Float32s = np.log(totals)
        return scores


SCORERS: dict[str, type[Scorer]] = {
    DEFAULT_METHOD: Network,
    TEXT_ONLY: Frequencies,
    "network": Network,
    "sgd": Linear,
    "passive-aggressive": Linear,
    "perceptron": Linear,
    "kmeans": Clusters,
    "birch": Clusters,
    "code-sets": CodeSets,
}
