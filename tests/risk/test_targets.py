"""What makes a diagnosis, and the events that recur."""

import numpy as np
import pytest

from core.contracts.errors import UserError
from core.history.code_sets import contains, read_code_set
from core.history.days import NO_DAY
from core.history.observation import observe
from core.history.scorers import SCOPE_CAUSES, STATUSES
from core.history.service_categories import category_label, service_categories
from core.history.services import pack_service
from core.risk.code_table import service_table
from core.risk.encoder import Encoder
from core.risk.groups import GROUPS
from core.risk.model import RiskModel
from core.risk.outcomes import find_events
from core.risk.targets import TARGETS, parse_target, read_targets
from core.risk.training.one_target import RiskOptions
from core.risk.training.train import train_risk
from core.simulation.population import Simulation, SimulationOptions
from streams.clients.model_store import ModelFolder
from tests.released.fixtures import RELEASE
from tests.risk.patients import AS_OF, ago, history

STAY, LAB = {"setting": "inpatient"}, {"procedures": ["83036", "36415"]}
[TWICE] = read_targets({"diabetes": {"min_claims": 2}})
EVERY_STAY, NO_KNEES, NOT_PREGNANT = read_targets(
    {
        "admission": {"exclude": {}},
        "readmission": {"exclude": {"cpt": ["27447"]}},
        "diabetes": {"exclude": {"icd-10": ["O"]}},
    }
)


def stay(admitted, discharged, *codes, **more):
    dates = {"admission_date": ago(admitted), "discharge_date": ago(discharged)}
    return discharged, list(codes), STAY | dates | more


def outcome(target, visits):
    """In days ago."""
    encoder = Encoder(GROUPS, [target], [], -1, 52, 13)
    day = encoder.outcomes(history(visits), np.zeros(1, np.int64), AS_OF)[0][0, 0]
    return None if day == NO_DAY else AS_OF[0] - day


@pytest.mark.parametrize(
    ("target", "visits", "expected"),
    [
        (TARGETS["diabetes"], [(9, ["E08.9"])], 9),
        (TARGETS["diabetes"], [(9, ["E09.65"])], 9),
        (TARGETS["heart_failure"], [(9, ["I11.0"])], 9),
        (TARGETS["heart_failure"], [(9, ["I11.9"])], None),
        (TARGETS["ckd"], [(9, ["E11.22"])], 9),
        (TARGETS["diabetes"], [(9, ["E11.9"], LAB)], None),
        (TARGETS["diabetes"], [(9, ["E11.9"], {"specialty": "69"})], None),
        (TARGETS["diabetes"], [(9, ["E11.9"], {"procedures": ["83036", "99213"]})], 9),
        (TARGETS["diabetes"], [(9, ["E11.9"], LAB | STAY)], 9),
        (TWICE, [(9, ["E11.9"]), (9, ["E11.65"])], None),
        (TWICE, [(90, ["E11.9"]), (9, ["E11.9"]), (2, ["E11.9"])], 9),
        (TWICE, [(900, ["E11.9"]), (9, ["E11.9"])], None),
        (TWICE, [(9, ["E11.9"]), (9, ["E11.9"], STAY)], 9),
        (parse_target("x=cpt:83036"), [(9, [], LAB)], 9),
        (
            parse_target("x=drug:insulin"),
            [(20, [], {"drugs": ["insulinum"]}), (9, [], {"drugs": ["Insulin aspart"]})],
            9,
        ),
        (TARGETS["emergency"], [(90, [], {"setting": "emergency"}), (9, [], {"setting": "emergency"})], 9),
        (TARGETS["admission"], [stay(90, 80), stay(30, 25), stay(24, 20), (22, [], STAY)], 30),
        (TARGETS["readmission"], [stay(90, 80), stay(49, 45), stay(44, 40)], None),
        (TARGETS["readmission"], [stay(90, 80), stay(50, 45)], 50),
        (TARGETS["admission"], [stay(90, 80, "I50.9"), stay(30, 28, "O80", "Z37.0")], 90),
        (TARGETS["admission"], [stay(30, 28, "O82"), (29, ["R52"], STAY), (30, [], STAY)], None),
        (TARGETS["admission"], [stay(30, 28, "C50.911", "Z51.11")], None),
        (TARGETS["admission"], [stay(30, 20, "C92.00"), (25, ["Z51.11"], STAY)], 30),
        (TARGETS["admission"], [stay(30, 28, "S72.001A", "Z33.1"), (30, ["Z34.90"])], 30),
        (TARGETS["readmission"], [stay(90, 80), stay(70, 68, "Z51.11")], None),
        (TARGETS["readmission"], [stay(90, 80, "Z51.11"), stay(70, 68, "D70.1")], 70),
        (TARGETS["emergency"], [(9, ["O21.0"], {"setting": "emergency"})], 9),
        (TARGETS["admission"], [(370, [], STAY | {"discharge_date": ago(350)}), (355, [], STAY)], None),
        (EVERY_STAY, [stay(30, 28, "O80")], 30),
        (NO_KNEES, [stay(90, 80), stay(70, 68), (70, [], STAY | {"procedures": ["27447"]})], None),
        (NOT_PREGNANT, [(20, ["E11.9", "O24.419"]), (9, ["E11.9"])], 9),
    ],
)
def test_the_day_of_the_outcome(target, visits, expected):
    assert outcome(target, visits) == expected


def test_earlier_events_are_listed_beside_the_latest():
    visits = [stay(200, 190), (195, [], STAY), stay(90, 88, "O80"), stay(70, 60), stay(20, 10)]
    visits += [(days, [], {"setting": "emergency"}) for days in (100, 100, 50, 50)]
    encoder = Encoder(GROUPS, [TARGETS["admission"], TARGETS["emergency"]], [], -1, 52, 13)
    latest, earlier = encoder.outcomes(history(visits), np.zeros(1, np.int64), AS_OF)
    assert (AS_OF - latest).tolist() == [[20, 50]]
    assert {(target, AS_OF[0] - day) for _, target, day in earlier} == {(0, 200), (0, 70), (1, 100)}


def test_a_released_model_keeps_its_own_definitions():
    model = RiskModel(ModelFolder(RELEASE / "models").load_latest("risk"))
    patients = history([(9, ["E08.9", "I11.0"])]), history([(9, ["E11.9"], LAB)])
    found = [[STATUSES[status] for status in model.score(each, AS_OF).status[0]] for each in patients]
    assert found == [["scored", "scored"], ["diagnosed", "scored"]]


def test_every_stay_is_an_event_once():
    patient = history([stay(400, 390), (395, [], STAY), stay(389, 380), stay(370, 360), stay(20, 10)])
    encoder = Encoder(GROUPS, [TARGETS["admission"], TARGETS["readmission"]], [], -1, 52, 13)
    events = (
        find_events(patient, encoder.table, encoder.services, encoder.rules, target) for target in (0, 1)
    )
    assert [set(AS_OF[0] - each) for each in events] == [{400, 370, 20}, {370}]


def test_a_birth_is_no_case_in_training():
    patient = history([stay(400, 390), stay(380, 377, "O80"), (378, [], STAY), stay(370, 360)])
    encoder = Encoder(GROUPS, [TARGETS["admission"], TARGETS["readmission"], EVERY_STAY], [], -1, 52, 13)
    tables = encoder.table, encoder.services, encoder.rules
    events = [set(AS_OF[0] - find_events(patient, *tables, target)) for target in range(3)]
    assert events == [{400, 370}, {370}, {400, 380, 370}]


def test_a_stays_claim_is_unknown_until_its_discharge():
    patient = history([(20, [], STAY | {"discharge_date": ago(10)})])
    assert observe(patient, 0, 0).histories.received_day == AS_OF - 10


def test_events_that_recur_are_scored_after_one_and_a_readmission_only_after_a_stay():
    histories = Simulation(5_000, SimulationOptions(children=0, late=0)).population.histories
    targets = [TARGETS[name] for name in ("admission", "emergency", "readmission")]
    files, evidence, _ = train_risk(histories, targets, RiskOptions(trees=20))
    assert min(each.aucs["model"] for each in evidence) > 0.55
    assert evidence[2].examples.lead_days[evidence[2].examples.label].max() <= 30

    def statuses(*visits):
        scores = RiskModel(files).score(history(visits), AS_OF)
        pairs = zip(scores.status[0], scores.cause[0], strict=True)
        return [
            list(SCOPE_CAUSES)[cause] if STATUSES[own] == "out_of_scope" else STATUSES[own]
            for own, cause in pairs
        ]

    assert statuses(stay(35, 29), (40, [], {"setting": "emergency"})) == ["scored"] * 3
    assert statuses(stay(35, 30)) == statuses() == ["scored", "scored", "no_recent_stay"]


@pytest.mark.parametrize(
    ("stated", "kind", "inside", "outside"),
    [
        ({"procedures": ["27440-27447"]}, "procedure", "27447", "27448"),
        ({"CPT": ["992", "!99281-99285"]}, "procedure", "99213", "99284"),
        ({"procedures": ["37.22"]}, "procedure", "3722", "37220"),
        ({"icd-10-pcs": ["0SRC"]}, "procedure", "0SRC0J9", "0SRD0J9"),
        ({"procedures": ["lab"]}, "procedure", "LAB", "labor"),
        ({"drugs": ["0093-1048"]}, "drug", "0093-1048-01", "00093104901"),
        ({"drugs": ["A10"]}, "drug", "A10BA02", "A11"),
        ({"drugs": ["860975"]}, "drug", "860975", "8609751"),
        ({"drugs": ["co-trimoxazole"]}, "drug", "Co-Trimoxazole 480", "codeine"),
        ({"specialty": ["207R*", "1"]}, "specialty", "207RC0000X", "11"),
    ],
)
def test_a_set_of_services(stated, kind, inside, outside):
    words = np.array([pack_service(kind, text)[0] for text in (inside, outside)])
    assert contains(read_code_set("x", stated), words, services=True).tolist() == [True, False]


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"codes": {"procedures": ["992*"]}}, "name the system"),
        ({"codes": {"cpt": ["knee"]}}, "no hcpcs prefix"),
        ({"codes": {"drugs": [" "]}}, "no drug code or name"),
        ({"settings": ["icu"]}, "settings is a list"),
        ({"settings": ["inpatient"], "recurs": True, "min_claims": 2}, "1 for an event"),
        ({}, "give its codes"),
    ],
)
def test_a_bad_target_names_its_cause(stated, cause):
    with pytest.raises(UserError, match=cause):
        read_targets({"x": stated})


def test_services_fall_in_their_categories():
    drugs = [
        "metformin",
        "Metformin ER 500",
        "metforminum",
        "00093104801",
        "00093104805",
        "A10BA02",
        "86",
        "860975",
    ]
    words = np.array([pack_service("drug", text)[0] for text in drugs])
    categories = service_categories(words)
    assert list(map(category_label, categories[[1, 3, 5]].tolist())) == [
        "drug metformin",
        "NDC 000931048",
        "ATC A10BA",
    ]
    table = service_table([], [], categories[[0, 3, 5, 6]].tolist())
    assert table.category[table.stretches(words)].tolist() == [0, 0, -1, 1, 1, 2, 3, -1]
