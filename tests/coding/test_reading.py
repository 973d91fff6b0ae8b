"""What the starter makes of a text."""

import datetime as dt
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.coding_accuracy import own_notes
from core.coding.chart import Section
from core.coding.guideline_tables import _combinations, _explanations
from core.coding.single_note import code_note
from core.coding.text.lexicon import _history
from core.coding.text.names import lexicon_names
from core.coding.text.words import concepts
from core.icd.catalogue import published
from core.icd.codes import CM
from core.icd.rules import Rules

DAY = dt.date(2026, 12, 1)


@pytest.fixture(scope="module")
def coded(starter_step):
    def codes(text, setting="opd", day=DAY, **more):
        return {each.code for each in code_note(starter_step.coder, text, day, setting, **more)}

    return codes


@pytest.mark.parametrize(
    "text",
    [
        "Right lower lobe pneumonia.",
        "Heart size not enlarged\nPneumonia on the left",
        "No effusion, but pneumonia persists.",
        "No effusion, with pneumonia of the left base.",
        "No effusion, mild pneumonia.",
        "No effusion. A 2.5 cm pneumonia.",
        "CT without contrast of pneumonia",
        "No significant change in the pneumonia.",
        "Pneumonia has not resolved.",
        "A 3-day history of pneumonia.",
        "A 70-year-old with pneumonia.",
        "Compared with the prior study there is pneumonia.",
        "History of rickets, now with pneumonia.",
        "Her mother reports pneumonia.",
        "She returns for treatment of pneumonia.",
        "[ ] Asthma [x] Pneumonia",
        "Pneumonia [x] yes [ ] no",
        "Family history: none.\nPneumonia.",
        "FAMILY HISTORY:\nNone.\n\nPneumonia.",
        "Allergies: none\nPneumonia",
    ],
)
def test_a_present_finding(coded, text):
    assert "J189" in coded(text)


@pytest.mark.parametrize(
    "text",
    [
        "No effusion, pneumothorax or pneumonia.",
        "NO EVIDENCE OF\nPNEUMONIA",
        "The lungs are clear and there is no sign of any\npneumonia.",
        "No evidence of E. coli sepsis or pneumonia.",
        "She doesn\u2019t have pneumonia.",
        "The film was negative for pneumonia.",
        "Pneumonia, effusion and mass are not seen.",
        "Pneumonia: None identified.",
        "Pneumonia\tNo",
        "Pneumonia - ruled out",
        "Pneumonia is unlikely.",
        "Pneumonia has resolved.",
        "\u2610 Pneumonia \u2612 Asthma",
        "Pneumonia [ ] yes [x] no",
        "ROS: (-) pneumonia",
        "Rule out pneumonia.",
        "Probable pneumonia.",
        "?pneumonia",
        "Bronchitis vs pneumonia",
        "Pneumonia cannot be excluded.",
        "Come back if you develop pneumonia.",
        "Call the clinic for cough or pneumonia.",
        "Return precautions:\n- fever\n- pneumonia",
        "The risks, including bleeding and pneumonia, were explained.",
        "Bactrim for pneumonia prophylaxis.",
        "At risk for pneumonia.",
        "History of pneumonia.",
        "Pneumonia five years ago.",
        "Pneumonia in 2009.",
        "Father died of pneumonia.",
        "Pneumonia in her sister.",
        "FAMILY HISTORY:\nGout.\nPneumonia.",
        "Her husband has pneumonia.",
    ],
)
def test_a_finding_that_is_not_the_patients_present_one(coded, text):
    assert "J189" not in coded(text)


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("T2DM, HLD, pAF, GERD", "E119 E785 I480 K219"),
        ("Acute on chronic HFrEF. AKI on CKD3a.", "I5023 N179 N1831"),
        ("HTN. CHF. CKD stage IV.", "I130 I509 N184"),
        ("Type 1 diabetes. Gastroparesis.", "E1043 K3184"),
        ("Severe sepsis due to E. coli", "A4151 R6520"),
        ("Hypertension, pulmonary embolism", "I10 I2699"),
        ("Portal hypertension", "K766"),
        ("ST depression. She met the criteria.", ""),
        ("Severe malnutrition", "E43"),
        ("Heart failure. Chronic diastolic heart failure.", "I5032"),
        ("Liver and bone metastases", "C787 C7951"),
        ("OA of the left knee. The right knee is normal.", "M1712"),
        ("Bilateral knee osteoarthritis", "M170"),
        ("Bilateral ankle sprains", "S93401A S93402A"),
        ("Stage 4 pressure ulcer of the left heel", "L89624"),
        ("Nonunion of left scaphoid fracture", "S62002K"),
        ("Right distal radius fracture. Cast removed.", "S52501D"),
        ("Asthma, moderate persistent, with exacerbation", "J4541"),
        ("Nausea and fever. Assessment: acute cholecystitis", "K810"),
        ("PMH: DVT, COPD, s/p appendectomy", "Z86718 J449 Z9049"),
        ("History of breast cancer", "Z853"),
        ("History of breast cancer, on chemotherapy", "C50919"),
        ("FH: colon cancer", "Z800"),
        ("Allergies: amoxicillin (hives)", "Z880"),
        ("Medications: warfarin 5 mg. Aspirin was stopped.", "Z7901"),
        ("30 weeks pregnant, with asthma", "Z3A30 O99513 J45909"),
        ("Obesity, BMI 46.1", "E669 Z6842"),
        ("BMI 23", ""),
        ("Osteoarthritis of the knees, worse on the left", "M170"),
        ("Pain in the shoulders and left knee pain", "M25511 M25512 M25562"),
        ("Pain in one of the knees", "M25569"),
        ("Left knee osteoarthritis, knees examined", "M1712"),
        ("Pain in the feet", "M79671 M79672"),
        ("Left leg pain", "M79605"),
        ("Right ovarian cyst", "N83201"),
        ("Cancer of the upper outer quadrant of the left breast", "C50412"),
        ("Ulcer of the left foot", "L97529"),
        ("History of stroke with left hemiparesis", "I69354"),
        ("Right-sided hemiparesis after a stroke in 2019", "I69351"),
        ("Hemiparesis as a late effect of stroke", "I69359"),
        ("Post-stroke left hemiparesis", "I69354"),
        ("Dysphagia due to an old CVA", "I69391 R1310"),
        ("History of stroke with residual dysarthria and facial droop", "I69322 I69392"),
        ("History of hemorrhagic stroke with residual left hemiparesis", "I69154"),
        ("Acute stroke with right hemiparesis", "I639 G8191"),
        ("A man with a history of stroke presents with left hemiparesis", "Z8673 G8194"),
        ("History of stroke and esophageal cancer with dysphagia", "Z8673 Z8501 R1310"),
        ("History of stroke with no aphasia", "Z8673"),
    ],
)
def test_the_codes_of_a_text(coded, text, codes):
    assert coded(text) == set(codes.split())


@pytest.mark.parametrize(
    ("text", "is_long_term"),
    [
        ("Started on sliding scale insulin.", False),
        ("Managed on sliding-scale lispro.", False),
        ("Diabetes treated with correctional insulin.", False),
        ("She was put on basal-bolus insulin during the stay.", False),
        ("On a prednisone taper.", False),
        ("On home glargine and sliding scale insulin.", True),
        ("On insulin, covered with a sliding scale.", True),
        ("Insulin-dependent diabetes on sliding scale.", True),
        ("Home medications: insulin lispro sliding scale", True),
    ],
)
def test_a_drug_given_only_for_now_is_no_long_term_use(coded, text, is_long_term):
    assert any(code.startswith("Z79") for code in coded(text, "ipd")) == is_long_term


def test_a_stay_codes_what_is_probable_or_resolved_unless_it_was_ruled_out(coded):
    text = "Diagnoses: probable pneumonia. Hypokalemia, resolved. Possible sepsis.\nSepsis was ruled out."
    assert (coded(text, "ipd"), coded(text, "opd")) == ({"J189", "E876"}, set())


def test_the_day_and_the_patient_choose_among_codes(coded):
    assert coded("Dilated cardiomyopathy", day=dt.date(2026, 9, 30)) == {"I420"}
    assert coded("Dilated cardiomyopathy", day=dt.date(2026, 10, 1)) == {"I4200"}
    assert coded("Left breast cancer. Fibroids.", sex="M") == {"C50922"}


@pytest.mark.parametrize(
    ("text", "wanted", "wrong"),
    [
        ("She was given these immunizations: varicella, influenza. Asthma.", "J45909", "B019 J111"),
        ("VACCINES GIVEN TODAY:\nHep B\nVaricella\n\nAsthma.", "J45909", "B019 B1910"),
        ("Vaccinated for varicella, but has asthma.", "J45909", "B019"),
        ("Dysuria. Positive CVA tenderness on the right.", "R300", "I639"),
        ("Left lower lobe calcified granuloma.", "J8410", "L929"),
        ("Guaiac positive stool.", "R195", "K921"),
        ("# Allergies\nNone.\n\n## Return precautions\nFever\n\n# Asthma\nStable.", "J45909", "T7840XA R509"),
    ],
)
def test_what_only_looks_like_a_diagnosis(coded, text, wanted, wrong):
    assert coded(text) & {wanted, *wrong.split()} == {wanted}


def test_a_sections_label_counts_only_under_a_header(coded):
    def as_family(text):
        return coded(text, sections=[Section(0, len(text), "History", "family_history")])

    assert as_family("KINFOLK:\nType 2 diabetes.") == {"Z833"}
    assert as_family("Type 2 diabetes.") == {"E119"}


PIECES = [
    "no ",
    "left ",
    "knee pain",
    "HTN",
    ", ",
    ". ",
    "\n",
    "\r\n",
    ": ",
    "h/o ",
    "CKD 3",
    "\U0001f600",
    "İ",
    "[x] ",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=30).map("".join))
def test_every_suggestion_quotes_its_place_in_any_text(starter_step, text):
    for each in code_note(starter_step.coder, text, DAY):
        assert each.quotes
        assert all(text[quote.start : quote.end] == quote.text for quote in each.quotes)


def test_a_renal_pelvis_is_no_pelvic_kidney(coded):
    assert "Q632" not in coded("The renal pelvis is normal.")
    assert "Q632" in coded("She has a pelvic kidney.")


def test_every_code_of_the_lexicon_is_in_the_code_set(starter_step):
    catalogue, tree = published(CM), starter_step.coder.text.tree
    rules = Rules(catalogue, catalogue.edition_on(DAY))
    named = {code for name in lexicon_names() for code in name.codes}
    complete = {tree.with_encounter(tree.complete(code, frozenset()).code, "A") for code in named}
    given = {code for codes in _history().values() for code in codes if code}
    assert [code for code in complete | given if not rules.is_billable(code)] == []
    starts = {*_history(), *(start for pair in _explanations() for side in pair for start in side)}
    starts |= {
        start for line in _combinations() for start in (*line.first, *line.second, line.code, *line.replaced)
    }
    assert [start for start in starts if not catalogue.under(start.partition("?")[0])] == []


def test_varied_notes_get_their_codes(starter_step):
    found = total = 0
    for note in own_notes("development"):
        best = [each.code for each in code_note(starter_step.coder, note.text, DAY, note.visit["setting"])]
        found, total = found + len({*best[:10]} & {*note.codes}), total + len(note.codes)
        assert [code for code in best if code.startswith(note.never) and code not in note.codes] == []
    assert found / total > 0.93


def test_the_example_visits_get_their_codes(shared_data, answer, starter_step):
    folder = shared_data.parent / "cases" / "visits"
    expected, found = json.loads((folder / "coder_visits.expected.json").read_text()), 0
    for visit in map(json.loads, (folder / "coder_visits.jsonl").read_text().splitlines()):
        best = answer(visit, through=starter_step)["suggestions"][:10]
        found += len({each["code"] for each in best} & {*expected[visit["txn"]]})
    assert found >= 55


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("G2P1 at 32 weeks of gestation. Hypothyroidism.", {"O99283", "E039", "Z3A32"}),
        ("Sepsis was suspected, but cultures were negative and it was ruled out. Gout.", {"M109"}),
        ("Treated for presumed pneumonia; this was later excluded.", set()),
        ("Gout. Admitted for appendicitis, which was ruled out.", {"M109"}),
        ("He did not take anything for the fever, and is not taking warfarin.", {"R509"}),
        ("Cellulitis seems less likely. There is nothing to indicate a stroke.", set()),
        ("Educated on hypoglycemia. She is afraid of having a stroke.", set()),
        ("Neg: fever, chills, cough", set()),
        ("Adenocarcinoma of the sigmoid colon. The colon has an ulcerated mass.", {"C187"}),
        ("Flu shot given. Bipolar cautery was used near the malar bone.", {"Z23"}),
        ("History of UTIs.", {"Z87440"}),
        ("Angioedema due to lisinopril.", {"T783XXA", "T464X5A"}),
        ("Traumatic SDH after a fall.", {"S065X0A", "W19XXXA"}),
    ],
)
def test_the_codes_of_a_stay(coded, text, wanted):
    assert coded(text, "ipd") == wanted


def test_no_ordinary_phrase_hides_a_name():
    phrases, names = (
        {frozenset(concepts(name.text)) for name in lexicon_names() if bool(name.codes) == coded}
        for coded in (False, True)
    )
    assert phrases & names == set()
