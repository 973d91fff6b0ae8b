import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from core.coding.evaluation.ranking import Ranks, Thresholds

# The places of the true codes in the study's three worked examples; 21 is a code that is not listed.
EXAMPLES = ([6, 11, 15, 18, 21], [1], [2])


def study_measures(examples, k):
    ranks, scores = Ranks(), -np.arange(1.0, 41)
    for places in examples:
        ranks.add(scores, -np.array(places, float))
    at = ranks.figures(len(scores))["at"][str(k)]
    return [at[f"study_{name}"] for name in ("accuracy", "precision", "recall", "f")]


@pytest.mark.parametrize(
    ("k", "first", "third_accuracy", "weighted"),
    [
        (20, [0.3, 0.2222, 0.8, 0.3478], 0.95, [0.4929, 0.3730, 0.8571, 0.4865]),
        (15, [0.2, 0.2, 0.6, 0.3], 0.9333, [0.4190, 0.3571, 0.7143, 0.4524]),
        (10, [0.5, 0.1667, 0.2, 0.1818], 0.9, [0.6286, 0.3333, 0.4286, 0.3680]),
        (5, [0, 0, 0, 0], 0.8, [0.2571, 0.2143, 0.2857, 0.2381]),
    ],
)
def test_the_studys_worked_examples_as_corrected(k, first, third_accuracy, weighted):
    assert study_measures(EXAMPLES[:1], k) == pytest.approx(first, abs=1e-4)
    assert study_measures(EXAMPLES[1:2], k) == [1, 1, 1, 1]
    assert study_measures(EXAMPLES[2:], k) == pytest.approx([third_accuracy, 0.5, 1, 0.6667], abs=1e-4)
    assert study_measures(EXAMPLES, k) == pytest.approx(weighted, abs=1e-4)


@given(st.integers(0, 10_000))
def test_ranking_metrics_agree_with_scikit_learn_ties_included(seed):
    random = np.random.default_rng(seed)
    scores = random.integers(0, 6, (4, 12)).astype(float)
    truth = random.random(scores.shape) < 0.3
    truth[:, :2] = [True, False]
    ranks = Ranks()
    for row, true in zip(scores, truth, strict=True):
        ranks.add(row, row[true])
    ours = ranks.figures(12)
    assert [ours[name] for name in ("lrap", "coverage_error", "ranking_loss", "auc")] == pytest.approx(
        [
            metrics.label_ranking_average_precision_score(truth, scores),
            metrics.coverage_error(truth, scores),
            metrics.label_ranking_loss(truth, scores),
            metrics.roc_auc_score(truth, scores, average="samples"),
        ]
    )


def test_what_is_found_at_80_percent_precision():
    thresholds = Thresholds()
    thresholds.add(
        np.array([0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3]), np.array([0.9, 0.8, 0.7, 0.5, *[-np.inf] * 4])
    )
    assert thresholds.figures()["recall_at_80_precision"] == 0.5
