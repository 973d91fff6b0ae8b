import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.claims import patients
from core.claims.ledger.keys import ARCHIVE
from core.claims.messages import day_text
from core.contracts.control import Erase
from core.contracts.scores import CostForecast, RiskAlert, RiskScore
from core.history.days import NEVER
from core.history.scorers import SCORED, STATUSES, Memos
from tests.claims.feeds import claim, feeds, rescore, void
from tests.claims.from_scratch import from_scratch
from tests.claims.toy_models import ToyCost, ToyRisk, toy_step
from tests.harness import Partition

RISK, COST = ToyRisk(targets=("diabetes", "ckd"), per_claim=0.04), ToyCost(lookback_days=200)
few = settings(max_examples=20)


def streamed(events, batch_size=1_000):
    return Partition(toy_step(RISK, COST)).feed(events, batch_size)


def assert_equals_from_scratch(partition, events, risk=RISK, cost=COST):
    population, as_of = from_scratch(events)
    scores = risk.score(population.histories, as_of, Memos.none(len(as_of)))
    amounts = cost.forecast(population.histories, as_of).amounts
    last_scores = {
        score["patient_id"]: score
        for score in partition.outputs["risk.scores"]
        if score["target"] == risk.targets[-1]
    }
    last_costs = {forecast["patient_id"]: forecast for forecast in partition.outputs["cost.forecasts"]}
    assert sorted(last_scores) == sorted(last_costs) == population.ids
    for row, patient in enumerate(population.ids):
        status, score = scores.status[row, -1], last_scores[patient]
        assert (score["as_of"], score["status"]) == (day_text(int(as_of[row])), STATUSES[status])
        assert score["risk"] == (scores.risk[row, -1] if status == SCORED else None)
        has_died = population.histories.death_day[row] != NEVER
        assert last_costs[patient]["expected"] == (None if has_died else amounts[row, 0])


@given(feeds(), st.sampled_from([1, 7, 1_000]))
def test_streamed_equals_from_scratch(events, batch_size):
    assert_equals_from_scratch(streamed(events, batch_size), events)


@few
@given(feeds(), st.randoms(use_true_random=True))
def test_batch_size_changes_no_output_and_no_stored_byte(events, random):
    events = [event.model_copy(update={"backfill": random.random() < 0.2}) for event in events]
    events.insert(random.randint(0, len(events)), Erase(patient_id="3"))
    cut, batch_size = random.randint(0, len(events)), random.choice([2, 30, 1_000])

    def with_a_promotion(size):
        partition = streamed(events[:cut], size)
        partition.step = toy_step(ToyRisk(targets=("ckd", "copd"), lookback_days=700), COST)
        return partition.feed(events[cut:], size)

    single, batched = with_a_promotion(1), with_a_promotion(batch_size)
    assert batched.outputs == single.outputs
    assert batched.stored == single.stored


@few
@given(feeds())
def test_resending_changes_and_publishes_nothing(events):
    partition = streamed(events, 50)
    before = dict(partition.stored)
    partition.outputs.clear()
    partition.feed(events[::-1], 9)
    assert partition.stored == before
    assert not partition.outputs


@few
@given(feeds(), st.sampled_from([30, 2_000]))
def test_another_model_scores_the_same_state_as_from_scratch(events, lookback_days):
    risk, cost = ToyRisk(per_claim=0.01, lookback_days=lookback_days), ToyCost(lookback_days)
    partition = streamed(events)
    partition.step = toy_step(risk, cost)
    rescores = [rescore(0, patient) for patient in from_scratch(events)[0].ids]
    assert_equals_from_scratch(partition.feed(rescores), events + rescores, risk, cost)


@few
@given(feeds())
def test_outputs_match_their_contracts(events):
    outputs = streamed([*events, Erase(patient_id="p1")]).outputs
    for topic, contract in (
        ("risk.scores", RiskScore),
        ("risk.alerts", RiskAlert),
        ("cost.forecasts", CostForecast),
    ):
        for output in outputs[topic]:
            assert msgspec.to_builtins(msgspec.convert(output, contract)) == output
    ids = [output["id"] for topic in outputs.values() for output in topic]
    assert len(set(ids)) == len(ids)


LONG_HISTORY = [claim(number, number * 14, paid=number) for number in range(260)]


def test_a_new_claim_leaves_the_archive_alone():
    partition = streamed(LONG_HISTORY)
    archive = next(key for key in partition.stored if key.startswith(ARCHIVE))
    assert len(partition.stored[archive]) > 2 * max(
        len(v) for k, v in partition.stored.items() if k != archive
    )
    del partition.stored[archive]
    late = claim(999, 259 * 14 - 60)
    assert_equals_from_scratch(partition.feed([late]), [*LONG_HISTORY, late])


@pytest.mark.parametrize(
    "later",
    [
        [claim(999, 3, codes=["E11.9"])],
        [claim(3, 42, version=2, codes=["E11.9"]), void(3, version=2)],
        [claim(3, 259 * 14, version=2)],
        [void(0)],
        [void(number) for number in range(259, 20, -1)],
        [claim(999, 259 * 14, sex="F"), void(999)],
        [claim(999, 7, sex="M"), claim(998, 259 * 14, sex="F"), claim(998, 259 * 14, version=2)],
    ],
    ids=["late", "replaced", "moved", "first voided", "clock goes back", "sex withdrawn", "sex falls back"],
)
def test_changes_that_reach_the_archive(later):
    assert_equals_from_scratch(streamed(LONG_HISTORY).feed(later, 1), LONG_HISTORY + later)


def test_a_batch_that_is_cut_for_memory_gives_the_same(monkeypatch):
    whole = streamed(LONG_HISTORY)
    monkeypatch.setattr(patients, "MAX_REVISION_BYTES", 5_000)
    cut = streamed(LONG_HISTORY)
    assert (cut.outputs, cut.stored) == (whole.outputs, whole.stored)


def test_a_hundred_claims_take_under_34_bytes_each():
    codes = ["E78.5", "I10", "J45.909"]
    claims = [claim(number, number * 7, codes=codes, paid=120.5 + number) for number in range(100)]
    stored = sum(len(key) + len(value) for key, value in streamed(claims).stored.items())
    assert stored <= 3_400
