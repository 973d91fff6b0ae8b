import datetime as dt
import gc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from polars.testing import assert_frame_equal
from threadpoolctl import threadpool_info, threadpool_limits

import chartstream
from core.risk.training import logistic
from core.simulation.population import Simulation, SimulationOptions
from streams.cli.main import cli
from streams.clients.model_store import ModelFolder

ESSENCE = ["patient_id", "target", "as_of", "status", "risk"]


@pytest.fixture(scope="module")
def frames():
    return chartstream.simulate(60, seed=3)


@pytest.fixture(scope="module")
def scores(frames, models):
    return chartstream.score(frames, models=models)


def as_pandas(frame):
    table = pd.DataFrame(frame.to_dict(as_series=False))
    return table.assign(
        **{name: pd.to_datetime(table[name]) for name in frame.select(pl.col(pl.Date)).columns}
    )


def test_files_give_what_the_run_command_ends_with(frames, scores, models, tmp_path):
    (folder := tmp_path / "in").mkdir()
    for name, frame in zip(("members", "claims"), frames, strict=True):
        frame.write_csv(folder / f"{name}.csv")
    assert_frame_equal(chartstream.score(str(folder), models=models), scores)
    done = CliRunner().invoke(
        cli, ["run", str(folder), "--models", str(models), "--out", str(tmp_path / "out")]
    )
    assert done.exit_code == 0, done.output
    written = pl.read_ndjson(tmp_path / "out" / "risk.scores.jsonl", infer_schema_length=None)
    last = written.sort("sequence").unique(["patient_id", "target"], keep="last").sort("patient_id", "target")
    assert_frame_equal(
        last.select(ESSENCE).with_columns(pl.col("as_of").str.to_date()), scores.select(ESSENCE)
    )
    assert scores["risk"].count() > 40


def test_pandas_frames_and_events_give_the_same(frames, scores, models):
    members, claims = map(as_pandas, frames)
    assert_frame_equal(chartstream.score([members.set_index("patient_id"), claims], models=models), scores)
    patients = Simulation(60, SimulationOptions(seed=3, years=3))
    events = (event for events in (patients.member_events(), patients.claim_events()) for event in events)
    assert_frame_equal(chartstream.score(events, models=models), scores)


def test_pandas_columns_of_any_type_lose_nothing(models):
    late = pd.Series(pd.to_datetime(["2024-01-07 23:00", "2024-01-07 23:00"]))
    claims = pd.DataFrame(
        {
            "patient_id": pd.Series([np.int64(1), "b"], dtype=object),
            "claim_id": pd.array([1, 2], "Int64"),
            "codes": pd.Categorical(["I10", None]),
            "discharge_date": pd.to_datetime([None, None]),
        }
    )
    for days in (late, late.dt.tz_localize("America/Denver"), late.dt.date):
        weeks = chartstream.encodings(claims.assign(service_date=days), models=models)
        monday = dt.date(2024, 1, 1)
        assert weeks.select("patient_id", "week", "cardiovascular").rows() == [
            ("1", monday, 1),
            ("b", monday, 0),
        ]


def test_a_call_leaves_the_collector_as_it_was(models):
    before = gc.get_threshold()
    gc.set_threshold(123)
    try:
        with pytest.raises(chartstream.UserError):
            chartstream.score([], models=models)
        assert gc.get_threshold()[0] == 123
    finally:
        gc.set_threshold(*before)


def test_risk_is_fitted_on_one_blas_thread_since_more_round_differently(tmp_path, monkeypatch):
    minimize, threads = logistic.minimize, set()

    def watched(*arguments, **options):
        threads.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return minimize(*arguments, **options)

    monkeypatch.setattr(logistic, "minimize", watched)
    with threadpool_limits(2, "blas"):
        chartstream.train("risk", chartstream.simulate(1_500), tmp_path, target="diabetes", trees=5)
    assert threads == {1}


def test_an_earlier_day_leaves_later_claims_out(frames, models):
    members, claims = frames
    day = dt.date(2024, 3, 31)
    assert_frame_equal(
        chartstream.score(frames, models=models, as_of=day),
        chartstream.score(
            [members, claims.filter(pl.col("service_date") <= day)], models=models, as_of=str(day)
        ),
    )


def test_a_refused_record_is_told_of_and_an_erased_patient_is_gone(frames, scores, models):
    gone = scores["patient_id"][0]
    events = [{"type": "claim", "patient_id": "p", "claim_id": "c"}, {"type": "erase", "patient_id": gone}]
    with pytest.warns(UserWarning, match="1 records were refused: service_date"):
        found = chartstream.score([*frames, *events], models=models)
    assert set(found["patient_id"]) == set(scores["patient_id"]) - {gone}


def test_features_and_encodings_tell_of_the_claims(models):
    member = {"type": "member", "patient_id": "p", "sex": "F", "birth_date": "1960-01-01"}
    claim = {"type": "claim", "patient_id": "p", "system": "icd-10-cm"}
    events = [
        member | {"coverage": [{"start": "2024-06-03"}]},
        claim | {"claim_id": "1", "service_date": "2024-06-12", "codes": ["J45.909"]},
        claim | {"claim_id": "2", "service_date": "2024-06-28", "codes": ["I10"]},
    ]
    weeks = chartstream.encodings(events, models=models)
    assert weeks["week"].to_list() == [dt.date(2024, 6, day) for day in (3, 10, 17, 24)]
    assert weeks["cardiovascular"].to_list() == [0, 2, 0, 1]
    assert chartstream.features(events, models=models)["proportion.cardiovascular"].to_list() == [0.25, 0.25]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda source, models: chartstream.score(source, models="nowhere"), "no risk model"),
        (lambda source, models: chartstream.score("nowhere.csv", models=models), "does not exist"),
        (lambda source, models: chartstream.score([], models=models), "empty"),
        (lambda source, models: chartstream.score([7], models=models), "not a int"),
        (lambda source, models: chartstream.score(source, models=models, as_of="soon"), "as_of"),
        (lambda source, models: chartstream.score(source, models=models, as_of="2999-01-01"), "future"),
        (lambda source, models: chartstream.score(source, models, reading={"date_order": "x"}), "date-order"),
        (lambda source, models: chartstream.train("risks", source), "one of risk"),
        (lambda source, models: chartstream.train("risk", source, target="ckd", trees=0), "trees"),
        (
            lambda source, models: chartstream.train("risk", source, target="ckd", tres=5),
            "no option 'tres'.* trees",
        ),
        (lambda source, models: chartstream.score(source, models, version="risk-0"), "risk-0 is not in"),
    ],
)
def test_a_slip_gets_its_cause(frames, models, call, cause):
    with pytest.raises(chartstream.UserError, match=cause):
        call(frames, models)


def test_an_older_version_can_be_scored_and_a_threshold_set_twice_is_one_version(
    frames, scores, models, tmp_path
):
    old = ModelFolder(models).load_latest("risk")
    ModelFolder(tmp_path).save(old)
    new, again = (
        chartstream.recalibrate("risk", models=tmp_path, threshold="diabetes=0.9") for _ in range(2)
    )
    assert old.version != new.version == again.version
    assert "diabetes: the threshold stays 90.00%" in repr(again)
    assert chartstream.score(frames, tmp_path, version=old.version).equals(scores)


def test_a_report_comes_back_as_frames(models, tmp_path):
    measured = chartstream.evaluate(
        "risk", chartstream.simulate(1_500, seed=4), models, report=tmp_path / "r.html"
    )
    assert measured.verdict in repr(measured)
    assert measured.figures["value"].count()
    assert all(table.width for table in measured.tables.values())
    assert measured.tables
