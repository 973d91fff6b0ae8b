"""The kernels, held to the method's definitions written out plainly."""

from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.history.code_sets import contains
from core.history.codes import pack_code
from core.risk.defects import add_defects
from core.risk.groups import GROUPS
from core.risk.pfsa import EXACT
from core.risk.rows import Rows
from tests.risk.patients import AS_OF, ago, history, visits

ROW = Rows.whole(np.zeros(1, np.int64), AS_OF)


def features_of(model, histories):
    encoded = model.encoder.encode(histories, ROW)
    add_defects(encoded, model.predictors[0].automata, 0, np.zeros(1, np.int64))
    return dict(zip((name for name, _ in model.encoder.descriptions), encoded.features[0], strict=True))


def longest_run(sequence, symbol):
    return max((len(list(run)) for each, run in groupby(sequence) if each == symbol), default=0)


def llk_from_state_0(pfsa, sequence):
    state = units = 0
    for symbol in sequence:
        units += round(-np.log2(pfsa.emit[state, symbol]) / EXACT)
        state = pfsa.next[state, symbol]
    return units * EXACT / len(sequence)


@given(visits, st.integers(1, 45), st.integers(0, 20))
def test_features_follow_their_definitions(risk_model, visits, gap_end, gap_weeks):
    gap = range(gap_end, gap_end + gap_weeks)
    found = features_of(risk_model, history(visits, [(900, 7 * gap.stop), (7 * gap.start - 1, None)]))
    window = risk_model.encoder.lookback_weeks
    since = max([window - 1, *(days // 7 for days, _ in visits)])
    weeks = [w for w in range(since, -1, -1) if w not in gap or any(days // 7 == w for days, _ in visits)]
    by_week = [
        [pack_code("icd-10-cm", code) for days, codes in visits if days // 7 == week for code in codes]
        for week in weeks
    ]
    in_window = sum(week < window for week in weeks)
    predictor, expected = risk_model.predictors[0], {}
    pairs = predictor.strata[predictor.stratum_by_sex[1]]
    for (group, members), pair in zip(GROUPS.items(), pairs, strict=True):
        packed = np.array([code for week in by_week for code in week], np.int64)
        inside = set(packed[contains(members, packed)])
        sequence = [1 if inside & set(week) else 2 if week else 0 for week in by_week]
        control, case = (llk_from_state_0(pfsa, sequence) for pfsa in pair)
        sequence = sequence[-in_window:]
        ones, half = np.array(sequence) == 1, len(sequence) // 2
        expected |= {
            f"proportion.{group}": ones.mean(),
            f"prevalence.{group}": ones.sum() / max(np.count_nonzero(sequence), 1),
            f"streak.{group}": longest_run(sequence, 1),
            f"dynamics.{group}": ones[half:].mean() / ones[:half].mean() if ones[:half].any() else 0,
            f"defect.{group}": control - case,
            f"abs_neg.{group}": control,
            "intermission": longest_run(sequence, 0),
        }
    for kind in ("proportion", "prevalence", "streak", "dynamics", "defect", "abs_neg"):
        values = [expected[f"{kind}.{group}"] for group in GROUPS]
        for name, aggregate in (("mean", np.mean), ("sd", np.std), ("range", np.ptp), ("max", np.max)):
            expected[f"{kind}.{name}"] = aggregate(values)
    expected["observed_weeks"] = np.log1p(in_window)
    expected["claims"] = np.log1p(sum(days < risk_model.lookback_days for days, _ in visits))
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=2e-6)


def test_services_are_counted_and_a_prescription_is_no_visit(risk_model):
    found = features_of(
        risk_model,
        history(
            [
                (3, [], {"setting": "pharmacy", "drugs": ["Metformin 500 mg"]}),
                (200, [], {"setting": "pharmacy", "drugs": ["METFORMIN", "unheard of"]}),
                (200, ["I10"], {"procedures": ["99213", "83036"], "specialty": "08"}),
                (50, [], {"setting": "inpatient", "admission_date": ago(54), "discharge_date": ago(50)}),
                (49, [], {"setting": "inpatient"}),
            ]
        ),
    )
    counts = {
        "prescriptions": 2,
        "prescriptions_13": 1,
        "claims": 3,
        "drugs": 1,
        "procedures": 2,
        "specialties": 1,
    }
    counts |= {"stays": 1, "stay_days": 6, "since_discharge": 49}
    assert {name: np.expm1(found[name]) for name in counts} == pytest.approx(counts)
    assert (found["code.drug_metformin"], found["code.procedure_83036"]) == (2, 1)


def test_use_of_care_is_weighed_again_only_in_a_partly_observed_window(risk_model):
    claims = [(9, ["I10"]), (3, [], {"setting": "pharmacy"}), (2, [], {"setting": "pharmacy"})]
    steady, new = (features_of(risk_model, history(claims, [(days, None)])) for days in (900, 7 * 20 - 1))
    assert {value for name, value in steady.items() if name.endswith("_by_gap")} == {0}
    gap = np.log((risk_model.encoder.lookback_weeks + 1) / 21)
    assert [new["claims_by_gap"], new["refills_by_gap"]] == pytest.approx(gap * np.log([2, 3]))


def test_code_systems_mix_within_a_history(risk_model):
    mixed = history(
        [(21, ["4019"], {"system": "icd-9-cm"}), (14, ["I10"], {"system": "icd-10"}), (7, ["I10"])]
    )
    assert features_of(risk_model, mixed)["streak.cardiovascular"] == 3


def test_a_claim_that_has_not_arrived_is_not_seen(risk_model):
    served = history([(30, ["R73.03"])])
    pending = served._replace(received_day=AS_OF + 1)
    assert features_of(risk_model, pending) == features_of(risk_model, history([]))
    assert features_of(risk_model, served._replace(received_day=AS_OF)) == features_of(risk_model, served)
