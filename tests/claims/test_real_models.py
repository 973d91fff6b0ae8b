import datetime as dt
import random

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from core.claims.ledger.keys import ARCHIVE
from core.claims.step import ClaimsStep
from core.contracts.agents import event_adapter
from core.contracts.claims import Claim, Member
from core.contracts.merges import Merge
from core.cost.model import load_cost_model
from core.cost.training import QUICK, train_on_claims
from core.history.days import NEVER, NO_DAY, day_of
from core.history.scorers import STATUSES, Memos
from core.risk.model import RiskModel
from core.risk.training.starter import quick_model
from core.simulation.population import Simulation, SimulationOptions
from streams.clients.model_store import ModelFolder
from tests.claims.feeds import claim, day, rescore, void
from tests.claims.from_scratch import from_scratch
from tests.claims.service import Claims
from tests.harness import PSEUDONYMS, Partition
from tests.released.fixtures import RELEASE


@pytest.fixture(scope="module")
def models():
    population = Simulation(3_000).population
    risk = quick_model(population.histories, ("diabetes", "hypertension"), trees=30)
    return {"risk": risk, "cost": train_on_claims(population, QUICK).files}


@pytest.fixture(scope="module")
def events():
    simulation = Simulation(25, SimulationOptions(seed=5, years=8))
    return list(
        map(event_adapter().validate_python, [*simulation.member_events(), *simulation.claim_events()])
    )


def streamed(models, events, batch_size):
    return Partition(ClaimsStep(models, PSEUDONYMS)).feed(events, batch_size)


@pytest.mark.parametrize("shuffled", [False, True])
def test_streamed_equals_from_scratch(models, events, shuffled):
    partition = streamed(models, random.Random(0).sample(events, len(events)) if shuffled else events, 64)
    assert any(key.startswith(ARCHIVE) for key in partition.stored)
    population, as_of = from_scratch(events)
    population.histories.received_day.fill(NO_DAY)
    risk = RiskModel(models["risk"])
    expected = risk.score(population.histories, as_of)
    last = {(score["patient_id"], score["target"]): score for score in partition.outputs["risk.scores"]}
    scores = [last[patient, target] for patient in population.ids for target in risk.targets]
    assert [score["status"] for score in scores] == [STATUSES[status] for status in expected.status.flat]
    assert {"scored", "diagnosed"} <= {score["status"] for score in scores}
    assert all(("outcome_date" in score) == (score["status"] == "diagnosed") for score in scores)
    np.testing.assert_array_equal(np.array([score["risk"] for score in scores], float), expected.risk.ravel())

    forecasts = {
        forecast["patient_id"]: forecast["expected"] for forecast in partition.outputs["cost.forecasts"]
    }
    amounts = load_cost_model(models["cost"]).forecast(population.histories, as_of).amounts
    amounts[population.histories.death_day != NEVER] = np.nan
    np.testing.assert_array_equal(
        np.array([forecasts[id_] for id_ in population.ids], float), amounts[:, 0].round(2)
    )


def test_batch_size_changes_no_output_and_no_stored_byte(models, events):
    single, batched = streamed(models, events, 1), streamed(models, events, 5_000)
    assert batched.outputs == single.outputs
    assert batched.stored == single.stored
    assert {outputs[-1]["model"] for outputs in single.outputs.values()} == {
        m.version for m in models.values()
    }
    assert all(score["simulated"] for score in single.outputs["risk.scores"])


def test_inspect_ends_at_the_published_risk(models, events):
    partition = streamed(models, events, 5_000)
    last = {(score["patient_id"], score["target"]): score for score in partition.outputs["risk.scores"]}
    for patient in {patient for patient, _ in last}:
        for target in partition.step.inspect(patient, partition.states())["risk"]["targets"]:
            published = last[patient, target["target"]]
            assert (target["over_time"][-1]["risk"], target["alerting"]) == (
                published["risk"],
                published["alerting"],
            )


def disordered(events, chance):
    """The events that count, and those that are sent: some under ids that are then merged away."""
    patients = chance.sample(sorted({event.patient_id for event in events}), 4)
    own = [event for event in events if event.patient_id in patients]
    claims = [event for event in own if isinstance(event, Claim)]
    own += [
        Claim(patient_id=each.patient_id, claim_id=each.claim_id, version=9, status="void")
        for each in chance.sample(claims, len(claims) // 8)
    ]
    sent = [
        event.model_copy(update={"patient_id": "old"})
        if event.patient_id == patients[0] and chance.random() < 0.5
        else event
        for event in own
    ]
    delay = chance.choice([30, 400, 10_000])
    sent.sort(
        key=lambda event: day_of(getattr(event, "service_date", None), 18_000) + chance.randrange(delay)
    )
    sent.insert(chance.randrange(len(sent)), Merge(patient_id="old", into=patients[0]))
    return own, sent


@pytest.mark.parametrize("seed", range(12))
def test_after_any_disorder_and_a_promotion_the_cache_and_the_scores_are_as_from_scratch(
    models, events, seed
):
    chance, released = random.Random(seed), ModelFolder(RELEASE / "models").load_latest("risk")
    own, sent = disordered(events, chance)
    service, cut = Claims(batch_size=chance.choice([1, 5, 1_000])), chance.randrange(len(sent))
    before, after = (models["risk"], released) if seed % 4 == 0 else (released, models["risk"])
    for files, part in ((before, sent[:cut]), (after, sent[cut:])):
        service.step = ClaimsStep({"risk": files}, PSEUDONYMS)
        service.send(*part)
    last = [rescore(3_300, patient) for patient in {event.patient_id for event in own}]
    scores = service.send(*last).latest("risk.scores")

    (population, as_of), model = from_scratch(own + last), RiskModel(after)
    histories = population.histories
    histories.received_day.fill(NO_DAY)
    expected = model.score(histories, as_of)
    for row, patient in enumerate(population.ids):
        found = [scores[patient, target] for target in model.targets]
        assert [score["status"] for score in found] == [STATUSES[each] for each in expected.status[row]]
        np.testing.assert_array_equal(np.array([score["risk"] for score in found], float), expected.risk[row])
        if np.diff(histories.claim_starts)[row]:
            cache = service.inspect(patient)["risk"]["cache"]
            settled = np.array([as_of[row] - day(3_300).weekday() - 91], np.int32)
            data, [start], [stop] = model.advance(Memos.none(1), histories, np.array([row]), settled, settled)
            assert cache == model.describe(data[start:stop].tobytes())


@pytest.fixture(scope="module")
def step(models):
    return ClaimsStep(models, PSEUDONYMS)


DAYS = st.sampled_from([0, 3, 95, 370, 800])
FEW_EVENTS = st.lists(
    st.builds(claim, st.integers(0, 2), DAYS, codes=st.sampled_from([[], ["I10"], ["J45.909"]]))
    | st.builds(void, st.integers(0, 2))
    | st.builds(rescore, DAYS)
    | st.builds(
        Member, patient_id=st.just("p1"), sex=st.sampled_from("FM"), birth_date=st.just(day(-20_000))
    ),
    min_size=1,
    max_size=7,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(FEW_EVENTS, st.sampled_from([1, 7]))
@example([claim(0), void(0)], 1)
def test_the_shortest_histories_score_as_from_scratch(step, few, batch_size):
    few = [each.model_copy(update={"version": number + 1}) for number, each in enumerate(few)]
    service = Claims(batch_size=batch_size)
    service.step = step
    scores = service.send(*few, last := rescore(900)).latest("risk.scores")
    population, as_of = from_scratch([*few, last])
    expected = step._models.risk.score(population.histories, as_of)
    found = [scores["p1", target] for target in step._models.targets]
    assert [score["status"] for score in found] == [STATUSES[each] for each in expected.status[0]]
    np.testing.assert_array_equal(np.array([score["risk"] for score in found], float), expected.risk[0])


def test_a_short_history_has_a_cache_that_advances_replays_and_is_rebuilt(models):
    partition = streamed(models, [Member(patient_id="p1", sex="F", birth_date=dt.date(1960, 1, 1))], 1)

    def after(event):
        partition.counts.clear()
        cache = partition.feed([event]).step.inspect("p1", partition.states())["risk"]["cache"]
        done = [name.removeprefix("cache_") for name in partition.counts if name.startswith("cache_")]
        return done, cache["observed_weeks"], len(cache["encodings"]), bool(cache["automata"])

    assert after(claim(0, codes=["J45.909"])) == (["rebuilds"], 1, 1, True)
    assert after(claim(7 * 73, codes=[])) == (["advances"], 60, 1, True)
    assert after(rescore(7 * 74)) == (["advances"], 61, 1, True)
    assert after(claim(7 * 61, codes=[])) == ([], 61, 1, True)
    assert after(rescore(7 * 75)) == (["advances"], 62, 2, True)
    assert after(claim(70, codes=[])) == (["replays"], 62, 3, True)
    assert after(void(70, version=2)) == (["replays"], 62, 2, True)
    partition.step = ClaimsStep({"risk": ModelFolder(RELEASE / "models").load_latest("risk")}, PSEUDONYMS)
    assert partition.step.inspect("p1", partition.states())["risk"]["cache"] is None
    assert after(rescore(7 * 75))[0] == ["rebuilds"]


def test_only_a_stay_that_is_taken_back_is_retracted():
    service = Claims()
    risk = quick_model(Simulation(3_000).population.histories, ("admission",), trees=5)
    service.step = ClaimsStep({"risk": risk}, PSEUDONYMS)

    def stay(number, on, **fields):
        return claim(number, on, setting="inpatient", **fields)

    def retracted(event):
        return service.send(event).outputs["risk.scores"][-1].get("retracted_outcome_dates")

    assert not any(map(retracted, [claim(0), stay(1, 100), stay(2, 200), stay(3, 300), stay(4, 300)]))
    assert retracted(stay(1, 100, version=2, paid=5)) is None
    assert retracted(void(4, version=2)) is None
    assert retracted(void(2, version=2)) == [str(day(200))]
    # The first stay passes out of view here, and still stands.
    assert retracted(stay(3, 600, version=2)) == [str(day(300))]
