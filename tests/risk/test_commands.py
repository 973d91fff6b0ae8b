import json
import subprocess
import sys

import polars as pl
import pytest
from click.testing import CliRunner

from core.risk.model import RiskModel
from core.risk.training.adjusting import Calibration, Change, adjusted
from core.risk.training.evaluation import EvaluationOptions, evaluate_risk
from core.risk.training.starter import quick_model
from core.simulation.population import Simulation, SimulationOptions
from streams.cli.main import cli
from streams.clients.model_store import ModelFolder
from tests.claims.from_scratch import last_service_days


def chartstream(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def claims(tmp_path_factory):
    folder = tmp_path_factory.mktemp("claims")
    chartstream("simulate", "--out", folder, "--patients", 2000, "--years", 2, "--children", 0)
    return folder


def test_training_leaves_scikit_learn_unloaded_and_loadable(claims, tmp_path):
    program = """
import sys
from streams.cli.main import cli

cli(standalone_mode=False)
assert not {"sklearn", "pandas"} & sys.modules.keys()
import sklearn
"""
    arguments = ["train", "risk", claims, "--target", "hypertension", "--trees", "5", "--models", tmp_path]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert ModelFolder(tmp_path).latest("risk")


def test_train_and_evaluate_with_the_users_own_target_and_groups(claims, tmp_path):
    # More groups than one cached word holds, and a name that must stay text.
    groups = {
        f"{letter}{half} <b>": {"icd10cm": [f"{letter}{half}"]} for letter in "EFGIJKMRZ" for half in range(4)
    }
    (tmp_path / "groups.json").write_text(json.dumps(groups))
    (tmp_path / "targets.json").write_text(
        json.dumps({"pressure": {"codes": {"icd-10": ["I10"]}, "horizon_weeks": 26, "min_age": 30}})
    )
    models = tmp_path / "models"
    options = ["--targets", tmp_path / "targets.json", "--groups", tmp_path / "groups.json", "--trees", 20]
    assert chartstream("train", "risk", claims, "--models", models, *options).exit_code == 0
    card = json.loads(next(models.glob("risk-*/card.json")).read_text())["card"]
    assert card["simulated"]
    assert card["groups"] == list(groups)
    assert card["targets"]["pressure"]["ages"][0] == 30
    page = next(models.glob("reports/*-train.html")).read_text()
    for part in ("Cohort", "ROC curve", "Calibration", "Net benefit", "By lead time", "most telling pair"):
        assert part in page
    assert "0 <b>" not in page

    again = chartstream("evaluate", "risk", claims, "--models", models)
    assert again.exit_code == 1
    assert "2,000 of these 2,000 patients were seen in training" in again.output

    others = tmp_path / "others"
    chartstream("simulate", "--out", others, "--patients", 1000, "--years", 2, "--children", 0, "--seed", 1)
    options = ["--models", models, "--as-of", "2023-12-31", "--report", tmp_path / "e.html"]
    evaluated = chartstream("evaluate", "risk", claims, others, *options)
    assert "2,000 of these 3,000 patients were seen in training" in evaluated.output
    assert json.loads((tmp_path / "e.json").read_text())["figures"]["pressure.auc"]["value"] > 0.7


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "name what to predict"),
        (["--target", "autism"], "needs at least 50"),
        (["--target", "diabetes", "--horizon-weeks", 0], "horizon_weeks"),
        (["--target", "diabetes", "--target", "diabetes=E11"], "a name of its own"),
        (["--target", "diabetes", "--groups", __file__], "is not JSON"),
    ],
)
def test_a_refusal_saves_no_model(claims, tmp_path, options, cause):
    result = chartstream("train", "risk", claims, "--models", tmp_path, *options)
    assert result.exit_code != 0
    assert cause in result.output.splitlines()[-1]
    assert not list(tmp_path.iterdir())


def test_claims_with_no_member_file_train_a_model_that_needs_no_age(claims, tmp_path):
    options = ["--target", "hypertension", "--trees", 10, "--models", tmp_path]
    assert (
        chartstream("train", "risk", claims / "claims.csv", "--system", "icd-10-cm", *options).exit_code == 0
    )
    figures = json.loads(next(tmp_path.glob("reports/*.json")).read_text())["figures"]
    assert figures["hypertension.age_and_sex_auc"]["value"] == 0.5
    assert figures["hypertension.auc"]["value"] > 0.65


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """Three years of other patients, with a plan and a score from elsewhere."""
    folder = tmp_path_factory.mktemp("later")
    chartstream(
        "simulate", "--out", folder, "--patients", 2500, "--children", 0, "--seed", 2, "--no-services"
    )
    members = pl.read_csv(folder / "patients.csv", try_parse_dates=True)
    hcc, plan = 2030 - pl.col("birth_date").dt.year(), pl.Series(["HMO", "PPO"] * 1250)
    members.with_columns(hcc_score=hcc / 50, plan_type=plan).write_csv(folder / "patients.csv")
    return folder


@pytest.fixture
def models(risk_files, tmp_path):
    return ModelFolder(tmp_path).save(risk_files).parent


def figures_of(models, command):
    return json.loads(max(models.glob(f"reports/*-{command}.json")).read_text())["figures"]


def test_a_later_period_is_held_out(later, tmp_path):
    options = [later, "--models", tmp_path, "--target", "hypertension", "--horizon-weeks", 26, "--trees", 20]
    assert (
        "give a day from 2022-09"
        in chartstream("train", "risk", *options, "--holdout-from", "2022-03-01").output
    )
    assert chartstream("train", "risk", *options, "--holdout-from", "2024-01-01").exit_code == 0
    assert ModelFolder(tmp_path).load_latest("risk").card["training_window"][1] == "2023-12-31"
    assert figures_of(tmp_path, "train")["hypertension.auc"]["value"] > 0.75


def test_an_outside_score_and_a_subgroup_are_member_attributes(later, models):
    options = ["evaluate", "risk", later, "--models", models]
    assert (
        "no member has a column or attribute 'region'" in chartstream(*options, "--subgroup", "region").output
    )
    assert chartstream(*options, "--baseline", "HCC score", "--subgroup", "plan_type").exit_code == 0
    figures = figures_of(models, "evaluate")
    assert 0.6 < figures["diabetes.HCC score_auc"]["value"] < figures["diabetes.auc"]["value"]
    page = next(models.glob("reports/*.html")).read_text()
    assert all(text in page for text in ("By plan_type", "ppo", "By age at scoring"))


def test_a_threshold_is_set_with_no_data(models, risk_model, simulated):
    options = ["recalibrate", "risk", "--models", models]
    for wrong in (["--threshold", "0.3"], ["--threshold", "diabetes=30"], ["--alert-budget", 1], []):
        assert chartstream(*options, *wrong).exit_code == 2
    assert chartstream(*options, "--threshold", "diabetes=30%").exit_code == 0
    new, as_of = RiskModel(ModelFolder(models).load_latest("risk")), last_service_days(simulated)
    assert (new.version != risk_model.version, new.thresholds) == (True, [0.3, risk_model.thresholds[1]])
    assert new.score(simulated, as_of).risk.tobytes() == risk_model.score(simulated, as_of).risk.tobytes()


def test_recalibrating_mends_risks_that_are_too_low_and_flags_the_same_patients(later, simulated, tmp_path):
    files = quick_model(simulated, ["diabetes"], trees=20)
    low = adjusted(files, {"diabetes": Change(Calibration(-1.0), 0.04, "hand", None)}, None)
    ModelFolder(tmp_path).save(low)
    assert chartstream("recalibrate", "risk", later, "--models", tmp_path).exit_code == 0
    new = ModelFolder(tmp_path).load_latest("risk")
    others = Simulation(
        6_000, SimulationOptions(seed=9, years=3, children=0, services=False)
    ).population.histories
    before, after = (
        evaluate_risk(each, others, EvaluationOptions(replayed=20)).evidence[0] for each in (low, new)
    )
    observed = after.examples.label.mean()
    assert before.risks["model"].mean() < 0.6 * observed
    assert after.risks["model"].mean() == pytest.approx(observed, rel=0.25)
    assert ((before.risks["model"] >= before.threshold) == (after.risks["model"] >= after.threshold)).all()
    assert 0 < RiskModel(new).expected_ppvs[0] < 1
