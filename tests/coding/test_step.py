import datetime as dt

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.coding.simulation import in_parts, simulate_visits
from core.coding.state.stored_visit import HEAD
from core.contracts import topics
from core.contracts.control import Forget
from core.contracts.errors import UserError
from core.contracts.suggestions import Suggestions
from core.contracts.visits import Visit
from core.engine.erasure import ERASED
from tests.harness import NEW_YEAR_2027_MS, PSEUDONYMS, Partition

DAY = 86_400_000
WOMAN = {"registration": {"sex": "f", "age": 60}}
METFORMIN = {"drug_name": "Metformin 500 mg"}
VISITS = simulate_visits(150, 1, dt.date(2026, 12, 31))


def visit(txn="1", setting="opd", **fields):
    return Visit(setting=setting, txn=txn, **fields)


def published(partition):
    return partition.outputs[topics.SUGGESTIONS]


def chance(output, code):
    return next((each["probability"] for each in output["suggestions"] if each["code"] == code), 0)


def content(output):
    return {name: value for name, value in output.items() if name not in ("id", "revision")}


def test_a_suggestion_has_its_title_and_the_drug_behind_it(answer):
    output = answer(
        WOMAN, {"drugs": [METFORMIN, {"drug_name": "Glipizide 5 mg"}, {"drug_name": "Omeprazole 20 mg"}]}
    )
    diabetes = next(each for each in output["suggestions"] if each["code"] == "E119")
    assert diabetes["title"].startswith("Type 2 diabetes")
    assert diabetes["probability"] > 0.5
    assert "drug: Glipizide 5 mg" in diabetes["evidence"]
    assert "drug: Omeprazole 20 mg" not in diabetes["evidence"]
    assert 2 <= len(output["suggestions"]) < 20


def test_every_revision_fits_the_contract(step):
    outputs = published(Partition(step).feed([part for each in VISITS for part in in_parts(each, 0)]))
    assert len({output["id"] for output in outputs}) == len(outputs) > 400
    for output in msgspec.convert(outputs, list[Suggestions]):
        chances = [each.probability for each in output.suggestions]
        assert chances == sorted(chances, reverse=True)
        assert not {each.code for each in output.suggestions} & {
            c.code.replace(".", "") for c in output.checks
        }


@given(st.sampled_from(VISITS), st.randoms())
def test_parts_in_any_order_with_repeats_end_as_the_whole_does(step, whole, random):
    parts = [whole.model_copy(update={"drugs": [], "labs": []})]
    parts += [visit(whole.txn, whole.setting, drugs=[drug]) for drug in whole.drugs]
    parts += [visit(whole.txn, whole.setting, labs=[lab]) for lab in whole.labs]
    outputs = published(Partition(step).feed(random.sample(parts * 2, 2 * len(parts))))
    assert len(outputs) == len(parts)
    assert content(outputs[-1]) == content(published(Partition(step).feed([whole]))[0])


def replay(step, events, timestamps, batch_size):
    partition, messages = Partition(step), []
    for start in range(0, len(events), batch_size):
        states = partition.states()
        outcome = step(
            step.batch("p", events, range(len(events)), timestamps).part(start, start + batch_size), states
        )
        partition.stored = {k: v for k, v in (partition.stored | states.writes).items() if v is not None}
        messages += outcome.topic(topics.SUGGESTIONS)
    return messages, partition.stored


@pytest.mark.parametrize("batch_size", [1, 7, 100])
def test_outputs_and_states_do_not_depend_on_batches(step, batch_size):
    owned = [each.model_copy(update={"patient_id": f"p{n % 9}"}) for n, each in enumerate(VISITS)]
    parts = [in_parts(each, 0) for each in owned]
    events = [each[0] for each in parts] + [part for each in parts for part in each[1:]]
    events.insert(300, Forget(pseudonym=PSEUDONYMS("p3").hex()))
    timestamps = [NEW_YEAR_2027_MS + (n // 100 * 12 + n % 2) * DAY for n in range(len(events))]
    whole = replay(step, events, timestamps, len(events))
    assert any(b'"partial":true' in value for _, value in whole[0])
    assert replay(step, events, timestamps, batch_size) == whole


def test_outpatient_and_inpatient_visits_with_one_txn_never_join(step):
    outputs = published(Partition(step).feed([visit(drugs=[METFORMIN]), visit(setting="ipd", **WOMAN)]))
    assert outputs[1] == published(Partition(step).feed([visit("2"), visit(setting="ipd", **WOMAN)]))[1]


@given(st.permutations([(1, "active", "9.1"), (2, "void", None), (3, "active", "5.0"), (1, "active", "9.1")]))
def test_the_highest_version_of_an_item_wins(answer, versions):
    def part(version, status, value):
        return {
            "labs": [{"name": "HbA1c", "value": value, "unit": "%", "version": version, "status": status}]
        }

    assert content(answer(WOMAN, *(part(*each) for each in versions))) == content(
        answer(WOMAN, part(1, "active", "5.0"))
    )


def test_a_void_is_remembered(answer):
    void = {"drugs": [{**METFORMIN, "status": "void"}]}
    assert content(answer(WOMAN, void, {"drugs": [METFORMIN]})) == content(answer(WOMAN))


def test_a_void_registration_withdraws_the_visit_until_a_higher_version(answer):
    voided = WOMAN, {"drugs": [METFORMIN]}, {"status": "void", "version": 2}, WOMAN
    assert (answer(*voided)["status"], answer(*voided)["suggestions"]) == ("void", [])
    assert content(answer(*voided, {**WOMAN, "version": 3})) == content(answer(*voided[:2]))


@pytest.mark.parametrize(("part", "unknown"), [({}, 0), ({"drugs": [{"drug_name": "Zzyzx 500 mg"}]}, 1)])
def test_an_empty_or_unknown_visit_gets_no_guess(answer, part, unknown):
    output = answer({**part, "diagnoses": [{"icd10": "I10"}]})
    assert (output["status"], output["suggestions"], output["unknown_items"]) == ("no_evidence", [], unknown)
    assert output["checks"][0]["verdict"] == "no_evidence"


def test_a_code_that_breaks_a_sex_or_age_rule_is_never_suggested(answer):
    drugs = {"drugs": [{"drug_name": "Tamsulosin 0.4 mg"}, {"drug_name": "Doxylamine 10 mg"}]}
    man, woman, boy = (
        answer(drugs, {"registration": {"sex": s, "age": a}}) for s, a in (("M", 60), ("f", 30), ("m", 4))
    )
    assert (chance(man, "N40") > 0, chance(man, "O210")) == (True, 0)
    assert (chance(woman, "N40"), chance(woman, "O210") > 0) == (0, True)
    assert chance(boy, "N40") == 0


def test_lab_values_count_as_values_in_any_unit(answer):
    def kidney(value, unit):
        return chance(answer(WOMAN, {"labs": [{"name": "Creatinine", "value": value, "unit": unit}]}), "N189")

    assert kidney("2.8", "mg/dL") > 3 * kidney("0.8", "mg/dL")
    assert kidney("247.5", "µmol/L") == kidney("2.8 mg/dL", None)


@pytest.mark.parametrize(
    "report", ["No lobar pneumonia.", "History of lobar pneumonia.", "Pneumonia is not seen."]
)
def test_a_denied_or_past_finding_is_no_evidence(answer, report):
    def pneumonia(text):
        study = {"radiology": [{"location": "chest", "report": text}]}
        return chance(answer(WOMAN, {"registration": {"complaint": "cough"}, **study}), "J189")

    assert 0 == pneumonia(report) < 0.5 < pneumonia(None) < pneumonia("Lobar pneumonia.")


def test_each_recorded_code_gets_its_verdict(answer):
    drugs = [METFORMIN, {"drug_name": "Gabapentin 300 mg"}, {"drug_name": "Omeprazole 20 mg"}]
    codes = ["k21.9", "E11.9", "S52.5", "B50.9", "N40", "J45", "QQ1"]
    registration = {"sex": "f", "age": 60, "complaint": "numb feet; heartburn"}
    output = answer(
        {"registration": registration, "drugs": drugs, "diagnoses": [{"icd10": code} for code in codes]}
    )
    checks = {each["code"]: (each["verdict"], each["rule"] or each["likelier"]) for each in output["checks"]}
    assert checks == {
        "k21.9": ("supported", None),
        "E11.9": ("doubtful", "E114"),
        "S52.5": ("doubtful", None),
        "B50.9": ("too_rare", None),
        "N40": ("against_rule", "sex"),
        "J45": ("against_rule", "not_billable"),
        "QQ1": ("against_rule", "unknown"),
    }


def test_an_old_visit_shrinks_to_a_stub_and_a_later_part_is_partial(step):
    partition = Partition(step).feed([visit(drugs=[METFORMIN], diagnoses=[{"icd10": "I10"}], **WOMAN)])
    partition.feed([visit("2")] * 16, timestamp=NEW_YEAR_2027_MS + 30 * DAY)
    assert b"Metformin" in b"".join(partition.stored.values())
    partition.feed([visit("3")] * 16, timestamp=NEW_YEAR_2027_MS + 31 * DAY)
    assert b"Metformin" not in b"".join(partition.stored.values())
    partition.feed([visit(drugs=[{"drug_name": "Tamsulosin 0.4 mg"}])], timestamp=NEW_YEAR_2027_MS + 40 * DAY)
    late = published(partition)[-1]
    assert (late["partial"], chance(late, "N40"), chance(late, "I10")) == (True, 0, 0)


def test_a_record_stamped_far_ahead_expires_no_other_visit(step):
    partition = Partition(step).feed([visit(str(n), drugs=[METFORMIN]) for n in range(50)])
    for n in range(20):
        partition.feed([visit(f"ahead-{n}")], timestamp=NEW_YEAR_2027_MS + 400 * DAY)
        partition.feed([visit(f"today-{n}")])
    partition.feed([visit(str(n), **WOMAN) for n in range(50)])
    assert not any(output["partial"] for output in published(partition))


def test_erasure_removes_visits_tells_consumers_and_blocks_later_parts(step):
    mine = [visit(txn, patient_id="p1", drugs=[METFORMIN]) for txn in ("txn-a", "txn-b")]
    partition = Partition(step).feed([*mine, visit("other", patient_id="p2", **WOMAN)])
    partition.feed(
        [Forget(pseudonym=PSEUDONYMS("p1").hex()), visit("txn-a", **WOMAN), visit("txn-c", patient_id="p1")]
    )
    after = published(partition)[3:]
    assert [(each["txn"], each["status"]) for each in after] == [("txn-a", "erased"), ("txn-b", "erased")]
    assert after[0]["id"] != after[1]["id"]
    kept = b"".join([*partition.stored, *partition.stored.values()])
    assert b"txn-" not in kept
    assert b"Metformin" not in kept
    homes = {step.routing_key(key, value) for key, value in partition.stored.items() if value != ERASED}
    assert homes == {"opd:other", None}


def test_backfill_builds_state_in_silence(step):
    partition = Partition(step).feed([visit(drugs=[METFORMIN], backfill=True)])
    assert not published(partition)
    assert step.inspect("opd:1", partition.states())["items"] == [
        {"item": "drug: Metformin 500 mg", "known": True}
    ]


def test_a_part_that_overfills_a_visit_is_refused_and_changes_nothing(step):
    first, second = (visit(diagnoses=[{"icd10": f"{letter}{n:03d}"} for n in range(150)]) for letter in "AB")
    partition = Partition(step).feed([first, first])
    before = dict(partition.stored)
    assert list(partition.feed([second]).refused) == [2]
    assert partition.stored == before


def test_a_newer_releases_state_stops_the_worker_and_is_not_blamed_on_the_event(step):
    partition = Partition(step).feed([visit(**WOMAN)])
    key = HEAD + PSEUDONYMS("opd:1")
    partition.stored[key] = b"\x03" + partition.stored[key][1:]
    with pytest.raises(UserError, match="upgrade"):
        partition.feed([visit(drugs=[METFORMIN])])


def test_unknown_items_and_scores_are_counted_for_drift(step):
    event = visit(drugs=[METFORMIN, {"drug_name": "Zzyzx"}], **WOMAN)
    outcome = step(step.batch("p", [event], [0], [0]), Partition(step).states())
    assert (outcome.counts["drugs"], outcome.counts["unknown_drugs"]) == (2, 1)
    assert {name: (len(bins), bins.sum()) for name, bins in outcome.histograms.items()} == {
        name: (len(shares), 1) for name, shares in step.expected_histograms.items()
    }
