import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.history.services import kind_of, pack_service, service_range, unpack_services
from tests.claims.from_scratch import pack_services


@pytest.mark.parametrize(
    ("kind", "written", "system", "text"),
    [
        ("procedure", "99213", "hcpcs", "99213"),
        ("procedure", "j1815", "hcpcs", "J1815"),
        ("procedure", "B211YZZ", "icd-10-pcs", "B211YZZ"),
        ("procedure", "37.22", "icd-9-pcs", "3722"),
        ("procedure", "visit91", "procedure", "visit91"),
        ("procedure", "via_emergency", "procedure", "via_emergency"),
        ("procedure", "430193006", "procedure", "430193006"),
        ("drug", "00088221905", "ndc", "00088221905"),
        ("drug", "0002-8215-01", "ndc", "00002821501"),
        ("drug", "860975", "rxnorm", "860975"),
        ("drug", "a10ba02", "atc", "A10BA02"),
        ("drug", " Hydrochlorothiazide  12.5 MG", "drug", "hydrochlorothiazide 12.5 mg"),
        ("drug", "เมทฟอร์มิน", "drug", "เมทฟอร์มิน"),
        ("specialty", "207rc0000x", "specialty", "207RC0000X"),
    ],
)
def test_a_service_is_read_back_under_the_system_that_its_shape_shows(kind, written, system, text):
    assert list(unpack_services(pack_service(kind, written))) == [(system, text)]
    assert kind_of(system) == kind


def matches(system, prefix, kind, text):
    low, high = service_range(system, prefix)
    return sum(low <= word < high for word in pack_service(kind, text))


def test_a_prefix_is_a_range_within_its_system():
    assert matches("atc", "A10", "drug", "A10BA02") == matches("ndc", "00002", "drug", "0002-8215-01") == 1
    assert matches("drug", "insulin g", "drug", "Insulin glargine") == 1
    assert matches("drug", "", "drug", "hydrochlorothiazide") == 1
    assert matches("icd-9-pcs", "37.22", "procedure", "37220") == matches("atc", "A11", "drug", "A10") == 0
    assert matches("drug", "ยา", "drug", "ยา") == 1 != matches("drug", "ยา", "drug", "น้ำ")


@given(st.lists(st.text(max_size=40), max_size=4))
def test_what_is_read_back_packs_to_the_same_words(drugs):
    words = pack_services([], drugs, None)
    assert all(-(2**62) <= word < 2**62 for word in words)
    assert pack_services([], [text for _, text in unpack_services(words)], None) == words
