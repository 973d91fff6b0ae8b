"""Scoring from a memo equals scoring from scratch, to the last bit, however the memo was reached."""

import dataclasses

import numpy as np
import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.history.code_sets import read_groups
from core.history.days import NO_DAY, first_day_of, week_of
from core.history.scorers import SCORED, Memos
from core.risk.defects import add_defects
from core.risk.groups import GROUPS
from core.risk.model import RiskModel
from core.risk.pfsa import Pfsa
from core.risk.rows import Rows
from core.risk.targets import TARGETS
from core.risk.training.one_target import RiskOptions
from core.risk.training.train import train_risk
from streams.clients.model_store import ModelFolder
from tests.released.fixtures import RELEASE
from tests.risk.patients import AS_OF, CODES, history

EXTRAS = [
    {},
    {"setting": "pharmacy", "drugs": ["metformin"]},
    {"setting": "inpatient"},
    {"procedures": ["83036"]},
]
codes = st.lists(st.sampled_from([*CODES, *CODES, "E11.9"]), max_size=2)
visits = st.lists(st.tuples(st.integers(0, 1_500), codes, st.sampled_from(EXTRAS)), max_size=25)
coverage = st.lists(st.integers(1, 1_600), max_size=5, unique=True).map(
    lambda ends: list(
        zip((days := [1_700, *sorted(ends, reverse=True), None])[::2], days[1::2], strict=False)
    )
)
weeks_ago = st.integers(0, 220)


@pytest.fixture(scope="module", params=["whole", "released"])
def model(request, simulated):
    if request.param == "released":
        return RiskModel(ModelFolder(RELEASE / "models").load_latest("risk"))
    groups = GROUPS | read_groups({"sugar": {"drugs": ["metformin"], "procedures": ["83036"]}})
    targets = [dataclasses.replace(TARGETS["diabetes"], min_claims=2), TARGETS["admission"]]
    model = RiskModel(train_risk(simulated, targets, RiskOptions(groups, trees=20, quick=True)).files)
    # Automata that forget their past late or never, and that differ by sex.
    random = np.random.default_rng(0)

    def drawn(states):
        return Pfsa(random.dirichlet([9, 1, 1], states), random.integers(0, states, (states, 3)))

    parity = Pfsa(random.dirichlet([9, 1, 1], 2), np.array([[0, 1, 0], [1, 0, 1]]))
    strata = [[(parity, drawn(1 + group % 12)) for group in range(len(groups))] for _ in "FM"]
    model.predictors[1] = dataclasses.replace(model.predictors[1], strata=strata, stratum_by_sex=[0, 0, 1])
    return model


def monday(weeks):
    return first_day_of(week_of(AS_OF) - weeks)


def since(histories, day):
    return histories.keep_claims(histories.service_day >= day)


def replay(model, memos, histories, since_day, before_day):
    data, *bounds = model.advance(memos, histories, np.arange(histories.patients), since_day, before_day)
    return [data[start:stop].tobytes() for start, stop in zip(*bounds, strict=True)]


def advance(model, memos, histories, before_day):
    return replay(model, memos, histories, before_day, before_day)


def remember(model, histories, before_day):
    return advance(model, Memos.none(histories.patients), histories, before_day)


def defects(model, histories, memos):
    """Trees would hide a small difference."""
    rows, found = np.zeros(1, np.int64), []
    scores = model.score(histories, AS_OF, memos)
    for target in np.flatnonzero(scores.status[0] == SCORED).tolist():
        encoded = model.encoder.encode(histories, Rows.whole(rows, AS_OF), model.encoder.index(memos, 1))
        add_defects(encoded, model.predictors[target].automata, target, rows)
        found += [encoded.features.tobytes(), model.reasons(histories, AS_OF, memos, [0], target)]
    return found, [each.tobytes() for each in (scores.status, scores.risk, scores.cause, scores.outcome_day)]


def assert_as_from_scratch(model, whole, memos, settled):
    kept = since(whole, min(settled, AS_OF - model.lookback_days))
    assert defects(model, kept, Memos.of(memos)) == defects(model, whole, None)


@given(visits, coverage, st.lists(weeks_ago, min_size=1, max_size=4))
def test_a_memo_that_is_advanced_in_any_steps_scores_as_from_scratch(model, visits, coverage, steps):
    whole, memos, settled = history(visits, coverage), [b""], monday(300)
    for weeks in sorted(steps, reverse=True):
        memos, settled = advance(model, Memos.of(memos), since(whole, settled), monday(weeks)), monday(weeks)
    assert memos == remember(model, whole, settled)
    assert_as_from_scratch(model, whole, memos, settled)


@given(visits, visits, coverage, weeks_ago, weeks_ago, weeks_ago)
def test_a_replay_after_claims_change_equals_a_rebuild(model, old, new, coverage, settled, changed, then):
    stale = remember(model, history(old, coverage), monday(settled))
    visits = [each for each in old if each[0] // 7 > changed] + [
        each for each in new if each[0] // 7 <= changed
    ]
    whole = history(visits, coverage)
    memos = replay(
        model, Memos.of(stale), since(whole, monday(max(changed, settled))), monday(changed), monday(then)
    )
    assert memos == remember(model, whole, monday(then))


@given(visits, coverage, coverage, st.sampled_from("FM"), weeks_ago)
def test_a_change_of_sex_or_coverage_needs_no_claims(model, visits, old, new, sex, settled):
    stale, whole = remember(model, history(visits, old), monday(settled)), history(visits, new, sex=sex)
    assert_as_from_scratch(model, whole, stale, monday(settled))
    mended = advance(model, Memos.of(stale), since(whole, monday(settled)), monday(settled))
    assert mended == remember(model, whole, monday(settled))


def test_a_batch_is_scored_from_its_cached_states(risk_model, simulated):
    simulated = simulated._replace(received_day=np.full_like(simulated.received_day, NO_DAY))
    as_of = np.repeat(AS_OF, simulated.patients)
    memos = Memos.of(remember(risk_model, simulated, np.repeat(monday(13), simulated.patients)))
    recent, whole = since(simulated, AS_OF - risk_model.lookback_days), risk_model.score(simulated, as_of)
    cached = risk_model.score(recent, as_of, memos)
    assert cached.risk.tobytes() == whole.risk.tobytes() != risk_model.score(recent, as_of).risk.tobytes()
    assert "cache_replays" not in cached.counts
    other_sex = recent._replace(sex=3 - recent.sex)
    assert risk_model.score(other_sex, as_of, memos).counts["cache_replays"] > simulated.patients / 2


def test_a_memo_shows_what_it_holds(risk_model):
    patient = history([(700, ["H66.90"]), (693, []), (600, ["F84.0"])])
    [memo] = remember(risk_model, patient, monday(60))
    shown = orjson.loads(orjson.dumps(risk_model.describe(memo)))
    assert (shown["settled_before"], shown["observed_weeks"]) == ("2023-10-30", 40)
    assert shown["encodings"] == [
        {"week": "2023-01-23", "groups": ["infectious"], "others": 2},
        {"week": "2023-01-30", "groups": [], "others": 0},
        {"week": "2023-05-08", "groups": [], "others": 2},
    ]
    assert shown["findings"] == [{"target": "autism", "date": "2023-05-09", "diagnosed": True}]
    assert list(shown["automata"]) == ["diabetes"]
    assert all(0 < each["case"]["bits"] < 100 for each in shown["automata"]["diabetes"])


def test_a_memo_that_is_cut_short_or_settled_midweek_is_refused(risk_model):
    patient = history([(700, ["I10"])])
    [memo] = remember(risk_model, patient, monday(60))
    with pytest.raises(ValueError, match="damaged"):
        risk_model.score(patient, AS_OF, Memos.of([memo[:-1]]))
    with pytest.raises(ValueError, match="Monday"):
        remember(risk_model, patient, monday(60) + 1)
