from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

from core.claims.alerts import AlertRule
from core.claims.published_state import Notes
from core.contracts.errors import UserError
from core.contracts.scores import CLEAR_RATIO
from core.history.codes import pack_code
from core.history.days import NEVER, NO_DAY
from core.history.observation import observe
from core.history.scorers import DIAGNOSED, SCORED
from core.ml.ragged import owners_of
from core.risk.model import RiskModel
from core.risk.report.assembly import risk_report
from core.risk.targets import TARGETS, parse_target
from core.risk.training.cohort import ages_of, first_diagnosis_days, open_scope, select_cohort
from core.risk.training.evaluation import EvaluationOptions, evaluate_risk
from core.risk.training.metrics import Ranking
from core.risk.training.one_target import RiskOptions, at_most, best_f1
from core.risk.training.replay import Replay
from core.risk.training.train import train_risk
from core.simulation.population import Simulation, SimulationOptions

DIABETES = [TARGETS["diabetes"]]


def evaluated(files, histories):
    return evaluate_risk(files, histories, EvaluationOptions(replayed=800)).evidence[0]


def with_random_diagnoses(histories, seed):
    """Adds a diagnosis that strikes everyone at the same steady rate."""
    waits = np.random.default_rng(seed).exponential(5 * 365, histories.patients).astype(int)
    days = histories.service_day.min() + waits
    chosen = np.flatnonzero(days <= histories.service_day.max())
    days = days[chosen]
    owners = owners_of(histories.claim_starts)
    at = np.searchsorted((owners << 32) + histories.service_day, (chosen << 32) + days)
    return histories._replace(
        claim_starts=histories.claim_starts + np.searchsorted(chosen, np.arange(histories.patients + 1)),
        service_day=np.insert(histories.service_day, at, days),
        received_day=np.insert(histories.received_day, at, days),
        setting=np.insert(histories.setting, at, 0),
        paid=np.insert(histories.paid, at, 0),
        code_starts=np.append(0, np.insert(np.diff(histories.code_starts), at, 1).cumsum()),
        service_starts=np.insert(histories.service_starts, at, histories.service_starts[at]),
        admission_day=np.insert(histories.admission_day, at, NO_DAY),
        discharge_day=np.insert(histories.discharge_day, at, NO_DAY),
        codes=np.insert(histories.codes, histories.code_starts[at], pack_code("icd-10-cm", "X99")),
    )


def test_random_labels_give_an_auc_near_a_half_and_the_report_says_so_first(simulated):
    files, evidence, _ = train_risk(
        with_random_diagnoses(simulated, 1), [parse_target("noise=X99")], RiskOptions(trees=60)
    )
    report = risk_report(files, evidence, of_training=True, lag_days=0, simulated=True)
    assert "does not beat age and sex" in report.verdict.headline
    others = with_random_diagnoses(Simulation(8_000, SimulationOptions(seed=2)).population.histories, 2)
    assert evaluated(files, others).aucs["model"] == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize("published", [False, True])
def test_the_automata_find_an_order_that_counts_cannot(published):
    children = Simulation(2_500, SimulationOptions(children=1)).population.histories
    [evidence] = train_risk(
        children, [TARGETS["autism"]], RiskOptions(published=published, trees=60)
    ).evidence
    found = evidence.aucs
    assert found["code_counts"] < 0.6
    assert found["model"] > found["code_counts"] + 0.1
    assert next(iter(evidence.importances)).startswith("defect.")
    assert ("age" in evidence.importances) != published
    assert len(evidence.predictor.strata) == (1 if evidence.cohort_steps[-1][1] < 300 else 2)


def test_the_automata_see_the_first_year_of_life_at_age_three_unless_a_window_is_set():
    def at_age_three(lookback_weeks):
        plan = RiskOptions(lookback_weeks=lookback_weeks, trees=60, quick=True)
        files = train_risk(born[0], [TARGETS["autism"]], plan).files
        evidence = evaluated(files, born[1])
        three = evidence.ages // 1 == 3
        return (
            RiskModel(files),
            evidence,
            roc_auc_score(evidence.examples.label[three], evidence.risks["model"][three]),
        )

    born = [Simulation(1_200, SimulationOptions(seed, 6, infants=1)).population.histories for seed in (0, 1)]
    model, evidence, area = at_age_three(None)
    assert area > 0.85
    assert at_age_three(52)[2] < 0.6
    highest = np.argmax(evidence.risks["model"] * (evidence.ages > 3))
    child, day = born[1].take(evidence.examples.patient[[highest]]), evidence.examples.as_of[[highest]]
    assert any(each.startswith("Claims before") for each in model.reasons(child, day, None, [0], 0)[0])


def test_risks_are_calibrated_on_other_patients(risk_files):
    others = Simulation(10_000, SimulationOptions(seed=3, children=0.25)).population.histories
    diabetes = evaluated(risk_files, others)
    assert diabetes.aucs["model"] > 0.8
    assert diabetes.risks["model"].mean() == pytest.approx(diabetes.examples.label.mean(), rel=0.35)


def test_the_default_threshold_is_half_the_best_f1_even_with_few_cases():
    """That is the optimum for calibrated risks. 2,000 of these have about 26 cases."""
    random = np.random.default_rng(0)
    risks = random.lognormal(-4.7, 0.85, 400_000).clip(max=0.9)
    labels = random.random(len(risks)) < risks
    for tuning in risks[:20_000].reshape(10, -1):
        flagged = risks >= (threshold := best_f1(tuning))
        assert threshold == pytest.approx((flagged & labels).sum() / (flagged.sum() + labels.sum()), rel=0.2)


def test_an_alert_budget_holds_on_other_patients(simulated):
    files = train_risk(simulated, DIABETES, RiskOptions(alert_budget=2, trees=40, quick=True)).files
    others = Simulation(2_500, SimulationOptions(seed=4, children=0.25)).population.histories
    evidence = evaluated(files, others)
    at_first, weekly = evidence.replay.alerts(RiskModel(files).thresholds[0])
    assert 1.2 < at_first / 52 + weekly < 2.5


def test_a_budget_is_not_met_by_opening_half_of_the_alerts_on_the_first_day():
    steady = Replay(np.arange(1_000).repeat(53), np.linspace(0.01, 0.9, 1_000).repeat(53), 52, np.empty(0))
    at_first, weekly = steady.alerts(steady.threshold_for(2))
    assert (90 < at_first <= 104, weekly) == (True, 0)


def test_the_cohort_holds_only_undiagnosed_patients_with_a_known_outcome(risk_model, simulated):
    encoder = risk_model.encoder
    examples = select_cohort(
        observe(simulated, 0, 0), encoder, open_scope(encoder), 0, np.random.default_rng(0)
    ).examples
    first = first_diagnosis_days(simulated, encoder, 0)[examples.patient]
    left, death = simulated.span_last_day[examples.patient], simulated.death_day[examples.patient]
    horizon_end = examples.as_of + 364
    assert (first > examples.as_of).all()
    assert (examples.label == (first <= horizon_end)).all()
    assert horizon_end.max() <= simulated.service_day.max()
    assert ((left >= horizon_end) | (death != NEVER)).all()
    assert (death < horizon_end).any()
    assert (death > examples.as_of).all()


def test_a_sample_of_simulated_patients_has_their_ages(risk_model, simulated):
    encoder, seeded_as_they_were = risk_model.encoder, np.random.default_rng(0)
    observed = observe(simulated, 0, 0)
    everyone = select_cohort(observed, encoder, open_scope(encoder), 0, np.random.default_rng(1)).examples
    sample = at_most(everyone, len(everyone.label) // 5, seeded_as_they_were)
    assert ages_of(simulated, sample).mean() == pytest.approx(ages_of(simulated, everyone).mean(), abs=3)


def test_too_few_cases_are_refused_with_the_number_needed(simulated):
    with pytest.raises(UserError, match=r"diabetes: too few cases: \d+ patients .* at least 50"):
        train_risk(simulated.take(np.arange(500)), DIABETES, RiskOptions())
    absent = replace(TARGETS["diabetes"], codes={"icd-9-cm": ["999"]})
    with pytest.raises(UserError, match=r"0 patients .* have diagnoses in icd-10-cm"):
        train_risk(simulated.take(np.arange(500)), [absent], RiskOptions())


def test_claims_shorter_than_the_horizon_are_refused(simulated):
    with pytest.raises(UserError, match="too short"):
        train_risk(simulated, [replace(TARGETS["diabetes"], horizon_weeks=104)], RiskOptions())


def test_the_window_is_no_longer_than_the_data_can_fill(simulated):
    files = train_risk(simulated, DIABETES, RiskOptions(lookback_weeks=200, trees=5, quick=True)).files
    assert files.card["lookback_weeks"] <= 53


def test_the_model_does_not_depend_on_the_number_of_cores(simulated):
    plans = (RiskOptions(trees=10, report=False, workers=workers) for workers in (1, 4))
    assert len({train_risk(simulated, DIABETES, plan).files.version for plan in plans}) == 1


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), max_size=60))
def test_ranking_figures_equal_scikit_learns(pairs):
    labels, scores = (np.array(column) for column in zip((True, 3), (False, 3), *pairs, strict=True))
    curves = Ranking(labels, scores.astype(float)).curves()
    assert curves.auc == pytest.approx(roc_auc_score(labels, scores))
    assert curves.average_precision == pytest.approx(average_precision_score(labels, scores))


@given(st.lists(st.lists(st.sampled_from([0, 0.1, 0.4, 0.45, 0.5, 0.9]), min_size=1), min_size=1))
def test_the_replay_counts_the_alerts_that_the_stream_raises(patients):
    rule, raised = AlertRule(["t"], [0.5], [0.5 * CLEAR_RATIO]), 0
    for risks in patients:
        standing = Notes()
        for risk in risks:
            flips = rule.update(standing, [SCORED if risk else DIAGNOSED], [risk or np.nan], 0)
            raised += sum(flip.cleared_because is None for flip in flips)
    owners = np.repeat(np.arange(len(patients)), list(map(len, patients)))
    replay = Replay(owners, np.concatenate(patients), 1, np.zeros((0, 4)))
    assert sum(replay.alerts(0.5)) * len(patients) / 1000 == pytest.approx(raised)


def test_a_threshold_that_flags_half_of_all_is_a_fault(risk_files):
    others = Simulation(1_500, SimulationOptions(seed=4)).population.histories
    evidence = evaluated(risk_files, others)

    def details(share):
        flagging = replace(evidence, threshold=np.quantile(evidence.risks["model"], 1 - share))
        report = risk_report(risk_files, [flagging], of_training=False, lag_days=0, simulated=True)
        return " ".join(report.verdict.details)

    assert "flags 50% of all moments" in details(0.5)
    assert "of all moments" not in details(0.2)


def test_calls_to_lightgbm_that_overlap_all_ask_for_one_thread(simulated, monkeypatch):
    """Its count is the whole process's, and a change in the middle of another call corrupts memory."""
    asked, as_text = [], lightgbm.basic._param_dict_to_str
    monkeypatch.setattr(
        lightgbm.basic,
        "_param_dict_to_str",
        lambda params: asked.append(dict(params or {})) or as_text(params),
    )
    train_risk(simulated, DIABETES, RiskOptions(workers=4))
    assert {params.get("num_threads") for params in asked} == {1}
