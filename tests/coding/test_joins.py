"""What makes one visit: its keys, notes, reviews and patient, across agents and partitions."""

from pathlib import Path

import msgspec
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.coding.state.effects import Reader, record_of
from core.coding.state.partition import VisitPartition
from core.coding.visit_record import LAB, PROCEDURE, VITAL
from core.contracts import topics
from core.contracts.merges import Merged
from core.contracts.notes import NOTE_OWNERS
from core.contracts.suggestions import Suggestions
from core.feeds.records import ReadOptions
from core.notes.own_headers import with_headers
from core.worklist.queue import summarise
from streams.clients.model_store import ModelFolder
from streams.datasets.coding_inputs import read_visits
from streams.progress import Progress
from streams.starter import STARTERS
from streams.starter.note_coder import NoteCoder
from tests.harness import PSEUDONYMS, LocalService
from tests.released.fixtures import RELEASE

PARTITIONS = 3
DAY = 86_400_000
TEXT = "FAMILY HISTORY: Mother had asthma.\nASSESSMENT: Lobar pneumonia."


def part(key="ipd:1", patient_id="ann", **fields):
    return {"type": "visit", "setting": key[:3], "txn": key[4:], "patient_id": patient_id, **fields}


def lab(name, key="ipd:1", **fields):
    return part(key, labs=[{"name": name, "value": "3"}], **fields)


def codes(*listed, version=1):
    return [{"icd10": code, "version": version} for code in listed]


def replacing(key, old, version=1, **fields):
    return part(key, replaces=[{"setting": old[:3], "txn": old[4:]}], version=version, **fields)


def note(key="ipd:1", note_id="n1", patient_id="ann", text=TEXT, **fields):
    visit = {"setting": key[:3], "txn": key[4:]} if ":" in key else {"txn": key}
    return {"type": "note", "note_id": note_id, "patient_id": patient_id, "text": text, **visit, **fields}


def review(code, action, hour=None, key="ipd:1"):
    at = hour and f"2026-12-30T{hour:02}:00:00Z"
    return part(key, None) | {"type": "code_review", "code": code, "action": action, "by": "Bo", "at": at}


def erasure(patient_id):
    return {"type": "erase", "patient_id": patient_id}


def merge(old, into):
    return {"type": "merge", "patient_id": old, "into": into}


class Site(LocalService):
    def __init__(self, *deliveries, models=RELEASE / "models"):
        super().__init__(models, partitions=PARTITIONS)
        self.deliver(*deliveries)

    def deliver(self, *deliveries):
        """Each is an event or a list of them, and all that follows from it happens before the next."""
        for events in deliveries:
            if isinstance(events, dict) and events["type"] == "merge":
                for topic in (topics.VISITS, topics.NOTES):
                    merged = Merged(patient_id=events["patient_id"], into=events["into"])
                    self.runner.broadcast(topic, merged.model_dump_json().encode())
                events = []
            self.send(events if isinstance(events, list) else [events])
        return self

    def latest(self):
        outputs = sorted(self.outputs(topics.SUGGESTIONS), key=lambda output: output["revision"])
        return {f"{output['setting']}:{output['txn']}": output for output in outputs}

    def live(self):
        """What a consumer shows."""
        return {
            key: {
                name: value for name, value in output.items() if name not in ("id", "revision", "merged_from")
            }
            for key, output in self.latest().items()
            if output["status"] not in ("void", "erased")
        }

    def record(self, key="ipd:1"):
        states = [self.runner.states(topics.VISITS, number) for number in range(PARTITIONS)]
        (visit,) = filter(None, [VisitPartition(each, PSEUDONYMS, None).load(key) for each in states])
        return record_of(visit, Reader())

    def labs(self):
        return {key: sorted(row[1] for row in self.record(key).rows(LAB)) for key in self.live()}

    def reasons(self):
        return [letter["reason"] for letter in self.outputs(topics.DEAD_LETTERS)]

    def all_stored(self):
        return repr(self.stored)


ED_THEN_STAY = [lab("Urea", "opd:1"), replacing("ipd:1", "opd:1", 2), lab("Sodium"), lab("Late", "opd:1")]
BY_ACCOUNT = lab("Urea", "opd:A", setting_assumed=True)
KEYS = {
    "an emergency visit becomes a stay": (ED_THEN_STAY, {"ipd:1": ["Late", "Sodium", "Urea"]}),
    "and then an outpatient visit again": (
        [*ED_THEN_STAY, replacing("opd:1", "ipd:1", 3)],
        {"opd:1": ["Late", "Sodium", "Urea"]},
    ),
    "numbers change in a ring": (
        [lab("Urea"), *(replacing(f"ipd:{n % 3 + 1}", f"ipd:{n}", n) for n in (1, 2, 3))],
        {"ipd:1": ["Urea"]},
    ),
    "a result has only the account": ([BY_ACCOUNT, part(account="A")], {"ipd:1": ["Urea"]}),
    "the account outlasts a change of class and of number": (
        [
            BY_ACCOUNT,
            part("opd:1", account="A"),
            replacing("ipd:1", "opd:1", 2, account="A"),
            replacing("ipd:2", "ipd:1", 3, account="A"),
        ],
        {"ipd:2": ["Urea"]},
    ),
    "a series shares an account": (
        [BY_ACCOUNT, part("opd:1", account="A"), part("opd:2", account="A")],
        {"opd:A": ["Urea"], "opd:1": [], "opd:2": []},
    ),
    "a table does not say the setting": (
        [lab("Urea", "opd:1", patient_id=None, setting_assumed=True), part()],
        {"ipd:1": ["Urea"]},
    ),
    "no table does": ([lab("Urea", "opd:1", setting_assumed=True)], {"opd:1": ["Urea"]}),
    "both settings are stated": (
        [lab("Urea", "opd:1", setting_assumed=True), part("opd:1"), part()],
        {"opd:1": ["Urea"], "ipd:1": []},
    ),
    "the old key is another patient's": (
        [lab("Urea", "opd:1", patient_id="cy"), replacing("ipd:1", "opd:1")],
        {"opd:1": ["Urea"], "ipd:1": []},
    ),
    "two patients claim a key that names neither": (
        [
            lab("Urea", "opd:0", patient_id=None),
            replacing("opd:1", "opd:0"),
            replacing("opd:2", "opd:0", patient_id="cy"),
        ],
        {"opd:0": ["Urea"], "opd:1": [], "opd:2": []},
    ),
}


def shuffled_deliveries(events, random):
    """In any order, with some sent again, cut anywhere."""
    events = events + random.sample(events, random.randint(0, len(events)))
    random.shuffle(events)
    deliveries = [[]]
    for event in events:
        if event["type"] == "merge":
            deliveries += [event, []]
        elif random.random() < 0.5:
            deliveries.append([event])
        else:
            deliveries[-1].append(event)
    return deliveries


@pytest.mark.parametrize("name", KEYS)
@settings(max_examples=8)
@given(random=st.randoms(use_true_random=True))
def test_keys_join_the_same_way_in_any_order(name, random):
    events, expected = KEYS[name]
    whole, cut = Site(events), Site(*shuffled_deliveries(events, random))
    assert whole.labs() == cut.labs() == expected
    assert cut.live() == whole.live()
    assert not cut.reasons()


WHOLE_STAY = [
    *ED_THEN_STAY,
    lab("Potassium", "opd:A", setting_assumed=True),
    part(version=3, date="2026-12-20", account="A", diagnoses=codes("J18.9", "E43", version=3)),
    part(version=4, diagnoses=codes("J18.9", version=4), all_diagnoses=True),
    note("opd:1"),
    note("ipd:1", version=2, text="ASSESSMENT: Hypertension."),
    note("A", "n2", "ann-old"),
    note("ipd:1", "n3"),
    note("ipd:1", "n3", version=2, status="void"),
    review("I10", "reject", 9, "opd:1"),
    review("I10", "accept", 10),
    part("opd:0", "ann-old", date="2026-01-05", diagnoses=codes("E11.9", "J06.9")),
    {"type": "patient", "patient_id": "ann-old", "sex": "F", "birth_date": "1950-12-21"},
    merge("ann-old", "ann"),
]


def seen_by_a_coder(record):
    texts = [(document.source, document.text, document.sections) for document in record.documents()]
    people = record.patient_id, record.sex, record.age, record.history
    return record.key, *people, sorted(row[1] for row in record.rows(LAB)), record.recorded(), texts


@settings(max_examples=25)
@given(st.randoms(use_true_random=True))
def test_a_whole_stay_ends_the_same_in_any_order(random):
    in_turn, cut = Site(*WHOLE_STAY), Site(*shuffled_deliveries(WHOLE_STAY, random))
    record = cut.record()
    assert (record.patient_id, record.sex, record.age) == ("ann", "F", 75)
    assert (sorted(record.recorded()), record.note_ids) == (["I10", "J189"], ["n1", "n2"])
    assert [(past.code, past.txn) for past in record.history] == [("E119", "0")]
    assert seen_by_a_coder(record) == seen_by_a_coder(in_turn.record())
    assert cut.live() == in_turn.live()


def test_what_the_agents_send_each_other_may_come_again_and_late(monkeypatch):
    site, sent = Site(), []
    send = site.runner.send_pairs

    def keep(topic, messages):
        sent.extend((topic, each) for each in messages if topic == topics.VISITS and b'"sequence"' in each[1])
        send(topic, messages)

    monkeypatch.setattr(site.runner, "send_pairs", keep)
    site.deliver(*WHOLE_STAY, replacing("opd:1", "ipd:1", 9))
    assert len({orjson.loads(value)["type"] for _, (_, value) in sent}) == 5
    before = site.live()
    site.published.clear()
    for topic, message in sent[::-1]:
        send(topic, [message])
    assert not site.send([]).published
    assert set(before) == {"opd:0", "opd:1"}


def test_training_reads_what_serving_does(tmp_path):
    events = [*WHOLE_STAY, part("opd:9", "cy"), note("opd:9", "n9", "cy"), erasure("cy")]
    (tmp_path / "feed.jsonl").write_bytes(b"\n".join(map(orjson.dumps, events)))
    site = Site(*events)
    model = site._steps[topics.NOTES]._plan.folder.load_latest("notes")
    read = read_visits([tmp_path / "feed.jsonl"], ReadOptions(), Progress(), model)
    assert list(map(seen_by_a_coder, read)) == [
        seen_by_a_coder(site.record(key)) for key in ("ipd:1", "opd:0")
    ]


def test_a_key_that_was_published_says_where_it_went():
    ended = Site(*ED_THEN_STAY).latest()["opd:1"]
    assert (ended["status"], ended["moved_to"]) == ("void", {"setting": "ipd", "txn": "1"})


def test_a_part_that_finds_its_stay_is_never_published_alone():
    assert list(Site([BY_ACCOUNT, part(account="A")]).latest()) == ["ipd:1"]
    assert list(Site(part(), note("1")).latest()) == ["ipd:1"]


def test_the_end_of_an_emergency_visit_is_not_the_stays():
    site = Site(part("opd:1", discharge_date="2026-09-30"), replacing("ipd:1", "opd:1"))
    assert site.record().discharge_date is None


def test_a_whole_list_of_diagnoses_drops_the_others_at_its_own_version_too():
    site = Site(part(diagnoses=codes("J18.9", "E43")), part(diagnoses=codes("J18.9"), all_diagnoses=True))
    assert [check["code"] for check in site.live()["ipd:1"]["checks"]] == ["J18.9"]
    assert sorted(site.deliver(part(diagnoses=codes("I10"))).record().recorded()) == ["I10", "J189"]
    assert not site.record().reviews


def test_a_part_marked_once_stays_replaced_when_it_comes_again():
    def sodium(value, listed):
        labs = [{"name": "Na", "value": value}]
        return part(labs=labs, diagnoses=codes(*listed), all_diagnoses=True, once=True)

    first, second = sodium("119", ["E43", "I10"]), sodium("139", ["I10"])
    record = Site(first, second, first).record()
    assert ([row[2] for row in record.rows(LAB)], list(record.recorded())) == (["139"], ["I10"])
    notes = [note(text=text, once=True) for text in ("PLAN: Rest.", "PLAN: Walk.", "PLAN: Rest.")]
    assert [document.text for document in Site(*notes).record().documents()] == ["PLAN: Walk."]


def test_an_update_does_not_revive_a_cancelled_visit():
    site = Site(part(), part(version=2, status="void"), part(version=3, amends=True))
    assert not site.live()
    assert site.deliver(part(version=4)).live()


def test_a_stays_other_facts_are_kept():
    record = Site(
        part(vitals=[{"name": "pulse", "value": 124, "time": "2026-12-20T09:00"}], principal_id="c1"),
        part(
            vitals=[{"name": "pulse", "value": 80, "time": "2026-12-21T09:00"}], discharge_date="2026-12-26"
        ),
        part(diagnoses=[{"id": "c1", "icd10": "A41.51", "present_on_admission": "yes"}]),
        part(procedures=[{"code": "02HV33Z"}]),
    ).record()
    assert [row[1] for row in record.rows(VITAL)] == [124, 80]
    assert [row[0] for row in record.rows(PROCEDURE)] == ["02HV33Z"]
    assert (record.diagnoses(), str(record.discharge_date)) == ([("A4151", "A41.51", 1, "yes")], "2026-12-26")


def test_a_part_of_another_patient_is_a_dead_letter_until_the_ids_are_merged():
    site = Site(lab("Urea"), lab("Sodium", patient_id="cy"))
    assert "another patient's" in site.reasons()[0]
    assert (site.labs(), site.live()["ipd:1"]["patient_id"]) == ({"ipd:1": ["Urea"]}, "ann")
    site.deliver(merge("ann", "cy"))
    assert (site.labs(), site.live()["ipd:1"]["patient_id"]) == ({"ipd:1": ["Sodium", "Urea"]}, "cy")


def test_erasing_that_other_patient_takes_their_part_and_spares_the_visit():
    site = Site(
        lab("Urea"), lab("Sodium", patient_id="cyrus"), erasure("cyrus"), lab("Na", patient_id="cyrus")
    )
    assert site.labs() == {"ipd:1": ["Urea"]}
    assert "Sodium" not in site.all_stored()
    assert "cyrus" not in site.all_stored()


def test_a_visit_filed_under_the_wrong_patient_moves_with_all_that_joined_it():
    filed = [*ED_THEN_STAY, note(), part("opd:0", date="2026-01-05", diagnoses=codes("E11.9"))]
    site = Site(*filed)
    assert site.record().history
    site.deliver(part(patient_id="cy", previous_patient_id="ann"), *filed)
    assert (site.record().patient_id, site.record().note_ids, site.record().history) == ("cy", ["n1"], [])
    assert site.deliver(erasure("ann")).labs() == {"ipd:1": ["Late", "Sodium", "Urea"]}
    assert not site.deliver(erasure("cy")).owned_values()
    assert not site.reasons()


def test_a_note_brings_its_sections_kind_and_date():
    site = Site(note(kind="Discharge summary", date="2026-12-26"))
    (document,) = site.record().documents()
    assert (document.text, document.source.kind, str(site.record().date)) == (
        TEXT,
        "Discharge summary",
        "2026-12-26",
    )
    segments = [s for output in site.held() for s in output.get("segments", ())]
    assert [(s.start, s.end, s.section) for s in document.sections] == sorted(
        (s["start"], s["end"], s["section"]) for s in segments
    )
    assert {(each["txn"], each["date"]) for each in site.held() if "segments" in each} == {
        ("1", "2026-12-26")
    }


def test_a_note_moves_to_another_visit_and_is_withdrawn():
    site = Site(part(), note(), note("ipd:2", version=2))
    assert {key: output["notes"] for key, output in site.live().items()} == {"ipd:1": [], "ipd:2": ["n1"]}
    site.deliver({"type": "note", "note_id": "n1", "version": 3, "status": "void"})
    assert list(site.live()) == ["ipd:1"]
    assert "pneumonia" not in site.all_stored()


def test_another_patients_note_is_no_evidence():
    site = Site(note(patient_id="cy"), part())
    assert (site.live()["ipd:1"]["notes"], site.live()["ipd:1"]["patient_id"]) == ([], "ann")
    assert list(site.deliver(erasure("cy")).live()) == ["ipd:1"]
    assert "pneumonia" not in site.all_stored()


@pytest.mark.parametrize("erased_at", [1, 2, 3, 4])
def test_an_erasure_reaches_what_names_only_the_visit(erased_at):
    events = [part(), note("1", patient_id=None), lab("Urea", "opd:1", patient_id=None, setting_assumed=True)]
    events.append(note(note_id="n2", patient_id=None))
    site = Site(*events[:erased_at], erasure("ann"), *events[erased_at:])
    assert {output["status"] for output in site.held()} == {"erased"}
    assert not site.owned_values()


@pytest.mark.parametrize("erased", ["ann", "ann-old"])
def test_an_erasure_by_either_id_leaves_nothing_of_a_merged_patient(erased):
    site = Site(*WHOLE_STAY)
    assert [(each["note_id"], each["patient_id"]) for each in site.outputs(NOTE_OWNERS)] == [("n2", "ann")]
    site.deliver(erasure(erased), *WHOLE_STAY)
    assert all(each["status"] == "erased" or each.get("segments") == [] for each in site.held())
    assert not site.owned_values()
    assert "ann" not in site.all_stored()


def test_a_merge_with_an_erased_id_erases_the_other():
    site = Site(part(), note(), erasure("cy"), merge("cy", "ann"))
    assert not site.owned_values()


def test_merges_in_a_cycle_end_at_the_smallest_id():
    cycle = [merge("ann", "cy"), merge("cy", "ann")]
    assert Site(part(), *cycle, *cycle).live()["ipd:1"]["patient_id"] == "ann"


def test_history_is_of_earlier_days_and_follows_corrections():
    earlier = part("opd:0", date="2026-01-05", diagnoses=codes("E11.9"))
    site = Site(part(date="2026-12-20", diagnoses=codes("I10")), part("ipd:2", "cy"), earlier)
    assert [[past.code for past in site.record(key).history] for key in ("opd:0", "ipd:1", "ipd:2")] == [
        [],
        ["E119"],
        [],
    ]
    assert not site.deliver(part("opd:0", version=2, status="void")).record().history


def test_a_backfill_gives_history_and_is_not_published():
    site = Site(
        part("opd:0", date="2026-01-05", diagnoses=codes("E11.9"), backfill=True), part(date="2026-12-20")
    )
    assert (list(site.latest()), len(site.record().history)) == (["ipd:1"], 1)


def test_accepting_records_a_code_and_the_latest_review_wins():
    site = Site(review("i10", "accept", 9), part())
    (shown,) = site.live()["ipd:1"]["reviews"]
    assert (shown["code"], shown["by"], shown["at"]) == ("I10", "Bo", "2026-12-30T09:00:00Z")
    assert list(site.record().recorded()) == ["I10"]
    assert not site.deliver(review("I10", "reject", 11), review("I10", "accept", 10)).record().recorded()
    assert site.deliver(review("I10", "accept")).record().recorded()
    assert not site.deliver(part(diagnoses=[{"icd10": "I10", "status": "void"}])).record().recorded()


def test_a_review_from_the_future_is_refused():
    assert Site(part(), review("I10", "accept") | {"at": "2072-01-01T00:00:00Z"}).reasons() == [
        "at: in the future"
    ]


def suggested(site, key="ipd:1"):
    return {each["code"]: each for each in site.live()[key]["suggestions"]}


@pytest.fixture
def starters():
    return Site(models=STARTERS.root)


def test_the_starters_code_a_visit_from_its_note_until_it_is_withdrawn(starters):
    site = starters.deliver(note(), part(date="2026-12-20"))
    assert next(iter(suggested(site))) == "J189"
    assert not any(code.startswith("J45") for code in suggested(site))
    assert "J189" not in suggested(site.deliver(note(version=2, text="ASSESSMENT: Hypertension.")))
    assert "I10" in suggested(site)
    assert not suggested(site.deliver(note(version=3, status="void")))


@pytest.mark.parametrize("outruns_its_note", [False, True])
def test_a_rejected_code_stays_away_until_new_evidence_names_it(starters, outruns_its_note):
    events = [note(), review("J18.9", "reject")]
    site = starters.deliver(part(date="2026-12-20"), *(events[::-1] if outruns_its_note else events))
    assert "J189" not in suggested(site.deliver(lab("Urea"), note(version=2, text=f"CC: Cough.\n{TEXT}")))
    assert "J189" in suggested(site.deliver(note(note_id="n2")))
    assert "J189" not in suggested(site.deliver(review("J18.9", "reject")))


@pytest.mark.parametrize(
    "header", ["Kin illness\n", "kin illness: ", "## KIN ILLNESS\r\n", "**Kin illness**\n"]
)
def test_a_sites_own_header_says_whose_a_condition_is(tmp_path, header):
    listed = [("Kin illness", "family_history"), ("Safety net", "plan"), ("Return precautions", "plan")]
    ModelFolder(tmp_path).save(with_headers(STARTERS.load_latest("notes"), listed))
    text = f"Pneumonia.\n\n{header}Colon cancer.\nSafety net\nAsthma.\n\nReturn precautions\nFever."
    site = Site(models=tmp_path).deliver(note(text=text), part(date="2026-12-20"))
    assert set(suggested(site)) == {"J189", "Z800", "J45909"}
    assert {each.code for each in NoteCoder(tmp_path).code(text, None, None, None, None)} == set(
        suggested(site)
    )


def test_a_feeds_rejected_code_is_still_checked_and_counts_for_nothing_else(starters):
    def verdicts():
        return {each["code"]: each["verdict"] for each in site.live()["ipd:1"]["checks"]}

    site = starters.deliver(
        part(date="2026-10-05", diagnoses=codes("E10.9", "E11.9")),
        note(text="ASSESSMENT: Type 2 diabetes."),
        part("ipd:2", date="2026-12-20"),
    )
    assert verdicts() == {"E10.9": "against_rule", "E11.9": "against_rule"}
    site.deliver(review("E10.9", "reject"))
    assert verdicts() == {"E10.9": "against_rule", "E11.9": "supported"}
    assert [each.code for each in site.record("ipd:2").history] == ["E119"]
    site.deliver(note(note_id="n2", text="ASSESSMENT: Type 1 diabetes."))
    assert "E109" not in suggested(site)


@pytest.mark.parametrize("change", [{"text": "No pneumonia."}, {"status": "void"}])
def test_an_accepted_code_waits_again_when_its_note_no_longer_names_it(starters, change):
    def doubted():
        message = {"id": "", "model": "", "revision": 0} | site.live()["ipd:1"]
        return summarise(msgspec.convert(message, Suggestions))[1].doubtful

    site = starters.deliver(part(date="2026-12-20"), note(text="Pneumonia."))
    site.deliver(review("J18.9", "accept", 9), review("I10", "accept", 9))
    site.deliver(note(version=2, text="Cough. Pneumonia."))
    assert doubted() == []
    site.deliver(note(version=3, **change))
    assert doubted() == ["J189"]
    site.deliver(review("J18.9", "accept", 10))
    assert doubted() == []


def test_voiding_one_of_two_diagnoses_with_a_code_does_not_reject_it():
    twice = [{"id": "a", "icd10": "I10", "status": "void"}, {"id": "b", "icd10": "I10"}]
    record = Site(part(diagnoses=twice)).record()
    assert (list(record.recorded()), record.reviews) == (["I10"], {})


def test_history_is_offered_to_the_patient_alone_and_supports_nothing(starters):
    earlier = part("opd:0", date="2026-10-05", diagnoses=codes("Z94.0", "N18.4"))
    later = [
        part(key, patient, date="2026-12-20", diagnoses=codes("N18.4"))
        for key, patient in (("ipd:1", "ann"), ("ipd:2", "cy"))
    ]
    site = starters.deliver(later, earlier)
    assert (suggested(site)["Z940"]["basis"], suggested(site, "ipd:2")) == ("history", {})
    assert site.live()["ipd:1"]["checks"][0]["verdict"] != "supported"


def test_a_notes_lines_add_up_for_a_month():
    def lines(*numbers):
        return note(lines=[{"number": n, "text": f"Line {n}."} for n in numbers])

    site = Site(lines(3), lines(1, 2), lines(3))
    assert site.record().documents()[0].text == "Line 1.\nLine 2.\nLine 3."
    site.runner.now += 31 * DAY
    site.deliver([note("ipd:2", f"other-{n}", text="") for n in range(90)], lines(4))
    assert "send all of them" in site.reasons()[0]


def test_an_expired_visit_keeps_its_reviews_and_notes_ids_and_no_text():
    site = Site(
        part(radiology=[{"report": "Small effusion."}]), note(text="Sore"), review("I10", "accept", 9)
    )
    site.runner.now += 31 * DAY
    record = site.deliver([part(f"opd:{n}", None) for n in range(90)]).record()
    assert (record.partial, record.note_ids, record.documents(), list(record.recorded())) == (
        True,
        ["n1"],
        [],
        ["I10"],
    )
    assert "effusion" not in site.all_stored()
    assert "Sore" not in repr(site.stored[topics.VISITS])


def test_the_manuals_example_makes_one_stay():
    manual = (Path(__file__).parents[2] / "docs" / "visits.md").read_text()
    site = Site([orjson.loads(line) for line in manual.split("```")[1].splitlines()[1:]])
    assert site.labs() == {"ipd:77": ["Creatinine"]}
    assert (site.record("ipd:77").note_ids, list(site.record("ipd:77").recorded())) == (["n1"], ["N10"])


def test_a_note_marked_once_does_not_move_back():
    first, second = note("ipd:1", once=True), note("ipd:2", once=True)
    assert list(Site(first, second, first).live()) == ["ipd:2"]


@pytest.mark.parametrize("size", [2, 3])
@settings(max_examples=8)
@given(random=st.randoms(use_true_random=True))
def test_accounts_that_name_each_other_in_a_ring_lose_nothing(size, random):
    events = [lab(f"Test {n}", f"opd:{n}", account=str((n + 1) % size)) for n in range(size)]
    shown = Site(*shuffled_deliveries(events, random)).labs()
    assert {name for names in shown.values() for name in names} == {f"Test {n}" for n in range(size)}


def test_a_merged_note_that_goes_to_another_patient_says_so_on_both_topics():
    site = Site(note(), merge("ann", "bo"), note(patient_id="cy", version=2))
    assert {output["patient_id"] for output in site.held()} == {"cy"}


@pytest.mark.parametrize("absent", [topics.VISITS, topics.NOTES])
def test_either_agent_works_without_the_other(absent):
    site = Site()
    del site.runner._processors[absent], site.runner.checkpoints[absent]
    site.deliver(part(), note())
    assert {"segments" in output for output in site.held()} == {absent == topics.VISITS}
    assert {output["status"] for output in site.deliver(erasure("ann")).held()} == {"erased"}
