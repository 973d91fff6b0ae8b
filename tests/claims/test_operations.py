"""Late rosters, wrong clocks, promotions and recoveries, and the counts that tell an operator of them."""

import datetime as dt
from collections import Counter

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from core.claims.rescore import closing_date, report, rescore_all
from core.claims.rosters import GRACE_DAYS
from core.contracts.claims import Member
from core.contracts.control import Erase
from core.contracts.scores import RiskAlert
from core.engine.rescoring import lister, page_event
from core.engine.states import States
from core.engine.step import MILLISECONDS_A_DAY
from tests.claims.feeds import claim, day, feeds, rescore
from tests.claims.service import Claims
from tests.claims.toy_models import ToyCost, ToyRisk, toy_step
from tests.harness import PSEUDONYMS

PATIENTS = ["p1", "p2", "p3"]


def covered(patient, first, last):
    return Member(patient_id=patient, amend=True, coverage=[{"start": day(first), "end": day(last)}])


def alerting():
    service = Claims(ToyRisk(needs_coverage=True))
    service.send(
        *(covered(each, 0, 100) for each in PATIENTS), *(claim(n, 90, p) for p in PATIENTS for n in range(5))
    )
    service.outputs.clear()
    return service


def rescored(service, on):
    service.runner.broadcast("claims", rescore_all(day(on), service.items()))
    service.runner.drain()
    return "\n".join(report([at.rescoring for at in service.runner.checkpoints["claims"].values()]))


def test_alerts_stay_while_a_roster_is_late_and_the_operator_is_told():
    service = alerting().send(claim(9, 102))
    assert "3 of 3 patients ended on 2016-04-13" in rescored(service, 170)
    service.send(claim(10, 171))
    assert service.census() == {("diabetes", "out_of_scope", "not_covered"): 3}
    score = service.outputs["risk.scores"][-1]
    assert (score["reason"], score["alerting"], score["horizon_days"]) == ("not_covered", True, 364)
    service.send(covered("p1", 101, 400), covered("p2", 101, 400))
    assert not service.outputs["risk.alerts"]
    assert "late" not in rescored(service, 177)
    assert [(each["patient_id"], each["status"]) for each in service.outputs["risk.alerts"]] == [
        ("p3", "cleared")
    ]


def test_a_termination_clears_at_once_and_coverage_that_runs_out_after_a_grace():
    service = alerting().send(
        covered("p1", 0, 80), rescore(100 + GRACE_DAYS, "p2"), rescore(101 + GRACE_DAYS, "p3")
    )
    cleared = {each["patient_id"]: each["reasons"][0] for each in service.outputs["risk.alerts"]}
    assert cleared == dict.fromkeys(["p1", "p3"], "out_of_scope: the patient is not covered")


def test_a_rescore_tells_one_members_leaving_from_a_late_roster():
    service = alerting().send(covered("p1", 101, 400), covered("p2", 101, 400))
    assert "late" not in rescored(service, 102)
    assert [each["patient_id"] for each in service.outputs["risk.alerts"]] == ["p3"]


def test_a_rescore_of_a_past_day_says_that_no_clock_moved():
    service = alerting()
    assert rescored(service, 95).splitlines() == ["Rescored as of 2016-04-08: 3 patients"]
    for on, why in (95, "already rescored as of that day: 3"), (50, "never moves back: 3"):
        said = rescored(service, on)
        assert said.startswith("No patient's clock moves")
        assert why in said
        assert "Nothing was published" in said


def test_a_rescore_in_pages_between_claims_is_the_same_wherever_batches_are_cut():
    def service_after(batch_size):
        service = Claims(partitions=1, batch_size=batch_size)
        service.send(*(claim(1, patient=f"old{n}") for n in range(30))).outputs.clear()
        log = [rescore_all(day(50), [])]
        for page in range(8):
            news = [claim(2, patient=f"new{page}-{n}") for n in range(10)]
            log += [*(each.model_dump_json().encode() for each in news), page_event(256)]
        # Neither a page too many nor a future date does anything.
        log += [page_event(256), rescore_all(dt.date(2030, 1, 1), [])]
        for start in range(0, len(log), batch_size):
            values = log[start : start + batch_size]
            service.runner._apply("claims", 0, [(None, value) for value in values], lister(service.stored))
        return service

    single, whole = service_after(1), service_after(1_000)
    assert (single.outputs, single.stored) == (whole.outputs, whole.stored)
    assert single.runner.checkpoints == whole.runner.checkpoints
    scores = whole.outputs["risk.scores"]
    rescored = Counter(score["patient_id"] for score in scores if score["as_of"] == str(day(50)))
    assert {f"old{n}" for n in range(30)} < rescored.keys()
    assert set(rescored.values()) == {1}
    assert len({score["id"] for score in scores}) == len(scores)
    assert [letter["reason"].split(":")[0] for letter in whole.outputs["dead-letters"]] == ["as_of"]


def test_an_earlier_rescore_does_not_end_one_that_is_under_way():
    service = alerting()
    for on in (95, 93):
        service.runner.broadcast("claims", rescore_all(day(on), []))
    service.runner.drain()
    assert {score["as_of"] for score in service.outputs["risk.scores"]} == {str(day(95))}


def test_one_mistyped_date_does_not_move_the_closing_date():
    service = Claims().send(*(claim(n, n, f"p{n % 20}") for n in range(200)), claim(999, 199 + 365))
    assert closing_date(service.items()) == day(199)


def test_a_record_stamped_far_ahead_leaves_no_clock_in_the_future():
    service, next_year = Claims().send(claim(1), claim(1, patient="p2")), (dt.date(2028, 1, 1) - day(0)).days
    today = next_year - 365
    service.runner.now += 365 * MILLISECONDS_A_DAY
    service.send(rescore(next_year), claim(2, next_year, "p2"))
    service.runner.now -= 365 * MILLISECONDS_A_DAY
    assert "Rescored" in rescored(service, today)
    assert {score["as_of"] for score in service.latest("risk.scores").values()} == {"2027-01-01"}
    service.runner.now += 3 * MILLISECONDS_A_DAY
    last = service.send(claim(3, today + 3, "p2")).outputs["risk.scores"][-1]
    assert (last["as_of"], last["risk"]) == ("2027-01-04", 0.1)


def test_a_model_that_lacks_a_target_withdraws_its_last_scores():
    service = Claims(ToyRisk(targets=("gout", "ckd"))).send(claim(1))
    service.step = toy_step(ToyRisk(targets=("ckd", "copd")), ToyCost())
    service.send(rescore(5), rescore(6))
    statuses = {target: score["status"] for (_, target), score in service.latest("risk.scores").items()}
    assert statuses == {"gout": "target_removed", "ckd": "scored", "copd": "scored"}
    assert service.census() == {("ckd", "scored", ""): 1, ("copd", "scored", ""): 1}


def test_a_patient_who_has_died_has_no_forecast():
    service = Claims().send(claim(1), Member(patient_id="p1", death_date=day(9)))
    forecast, patient = service.outputs["cost.forecasts"][-1], service.inspect("p1")
    assert (forecast["status"], forecast["reason"], forecast["expected"]) == ("unavailable", "died", None)
    assert (patient["cost"]["expected"], patient["risk"]["targets"][0]["reason"]) == (None, "died")


@settings(max_examples=10)
@given(feeds(), st.sampled_from([1, 1_000]))
def test_the_census_counts_the_last_scores_published(events, batch_size):
    service = Claims(ToyRisk(targets=("ckd", "gout"), needs_coverage=True), batch_size=batch_size).send(
        *events[::2]
    )
    service.step = toy_step(ToyRisk(targets=("gout",)))
    service.send(*events[1::2], Erase(patient_id="3"))
    last = [
        each
        for each in service.latest("risk.scores").values()
        if each["status"] not in ("erased", "target_removed")
    ]
    assert service.census() == Counter(
        (each["target"], each["status"], each.get("reason", "")) for each in last
    )


def test_after_a_recovery_alerts_go_on_from_what_consumers_hold():
    before = alerting().send(*(claim(n, 90, "p4") for n in range(5)))
    raised = msgspec.convert(before.outputs["risk.alerts"][0], RiskAlert)
    service = Claims(partitions=1).send(*(claim(n) for n in range(5)))
    states = States(lambda keys: list(map(service.stored[0].get, keys)))
    service.step.reconcile(PSEUDONYMS("p1"), {"diabetes": None}, states)
    service.step.reconcile(PSEUDONYMS("p4"), {"diabetes": raised}, states)
    service.stored[0].update(states.writes)
    service.outputs.clear()
    rescored(service, 4)
    assert sorted((each["patient_id"], each["status"]) for each in service.outputs["risk.alerts"]) == [
        ("p1", "raised"),
        ("p4", "cleared"),
    ]
