"""Which groups a risk verdict names, on scores whose quality in each group is known."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from core.ml.report.verdict import Findings, Lead, Sample, judge
from core.risk.report.subgroups import Subgroups
from core.risk.training.cohort import Examples
from core.risk.training.metrics import auc

PATIENTS = 40_000


def verdict(signal, lost_from_age=np.inf):
    """Age and a `signal` in the claims set the risk. From an age on, the model reads noise instead."""
    random = np.random.default_rng(0)
    ages, (claims, noise) = random.uniform(40, 80, PATIENTS), signal * random.normal(size=(2, PATIENTS))
    by_age = (ages - 60) / 12 - 1.5
    labels = random.random(PATIENTS) < expit(by_age + claims)
    model = expit(by_age + np.where(ages < lost_from_age, claims, noise))
    risks = {"model": model, "age_and_sex": expit(by_age), "code_counts": model}
    days = np.zeros(PATIENTS, np.int32)
    evidence = SimpleNamespace(
        examples=Examples(np.arange(PATIENTS), days, labels, days),
        risks=risks,
        aucs={name: auc(labels, own) for name, own in risks.items()},
        ages=ages,
        sexes=random.integers(1, 3, PATIENTS),
        subgroups={},
        measurable=True,
        threshold=0.0,
    )
    groups = Subgroups(evidence)
    lead = Lead("age and sex", "AUC", evidence.aucs["model"], (0.02, 0.01, 0.03))
    found = Findings([Sample(PATIENTS, "patients")], "", "unseen", [lead], checks=groups.checks(1.0))
    return judge(found), evidence


def test_age_groups_do_not_fail_because_age_cannot_rank_within_them():
    judged, evidence = verdict(0.2)
    fifties = (evidence.ages >= 50) & (evidence.ages < 60)
    assert auc(evidence.examples.label[fifties], evidence.risks["model"][fifties]) < 0.6
    assert evidence.aucs["model"] > 0.72
    assert judged.level == "good"


@pytest.mark.parametrize("signal", [0.2, 1.0])
def test_an_age_group_whose_claims_the_model_cannot_read_is_named(signal):
    judged, _ = verdict(signal, lost_from_age=70)
    assert judged.level == "caution"
    assert judged.headline.endswith("it fails for Age 70 to 79.")
