import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.coding.fact_features import features_of
from core.coding.facts import FIELD, label_of
from core.coding.lab_values import read_result
from core.coding.snomed import snomed_terms
from core.icd.official_files import Term


@pytest.mark.parametrize(
    ("value", "low", "high", "flag", "interpretation"),
    [
        ("5.4", "3.5", "5.1", "", "high"),
        ("5,4", "3,5", "5,1", "", "high"),
        ("250,000", "150,000", "400,000", "", "normal"),
        ("1.2 mmol/L", "3.5", "5.1", "", "very low"),
        ("<0.5", "", "0.5", "", "normal"),
        ("<0.5", "0", "0.04", "", ""),
        ("< 0.5", "0.5", "4", "", "low"),
        (">60", "60", "", "", "normal"),
        (">500", "70", "100", "", "very high"),
        ("7", "", "", "H", "high"),
        ("see note", "1", "2", "", ""),
    ],
)
def test_a_result_against_its_range(value, low, high, flag, interpretation):
    assert read_result("test", value, "", low, high, flag).interpretation == interpretation


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("haemoglobin", "12 g/dL", "120 g/L"),
        ("glucose", "180.16 mg/dL", "10 mmol/L"),
        ("wbc", "7 K/uL", "7,000 /mm3"),
    ],
)
def test_one_amount_in_two_units(name, first, second):
    one, other = (read_result(name, value, "", "", "", "") for value in (first, second))
    assert (one.amount, one.unit) == (pytest.approx(other.amount), other.unit)


TEXTS = (
    st.none()
    | st.text(max_size=30)
    | st.from_regex(r"[<>]?-?\d{1,400}[.,e]?\d{0,3} ?(mg/dL)?", fullmatch=True)
)


@given(
    st.tuples(st.just("l"), *[TEXTS] * 7)
    | st.tuples(
        st.just(FIELD),
        st.sampled_from(["age", "temp", "x"]),
        TEXTS.filter(bool) | st.floats(allow_nan=False, allow_infinity=False),
    )
)
def test_any_value_gives_named_features_and_a_short_label(fact):
    assert all(":" in feature for feature in features_of(fact, ()))
    assert len(label_of(fact)) <= 160


def test_only_the_rows_in_force_of_a_snomed_release_give_terms():
    def row(key, time, active, **more):
        return {"id": key, "effectiveTime": time, "active": active, **more}

    def mapped(key, concept, target, rule="TRUE", refset="447562003", time="2020", active="1"):
        return row(
            key, time, active, refsetId=refset, referencedComponentId=concept, mapRule=rule, mapTarget=target
        )

    descriptions = [row(str(n), "2020", "1", conceptId=str(n), term=f"name {n}") for n in range(1, 5)]
    descriptions.append(row("9", "2020", "0", conceptId="1", term="retired name"))
    extended_map = [
        mapped("a", "1", "J18.9"),
        mapped("b", "2", "A00", time="2021", active="0"),
        mapped("b", "2", "A00"),
    ]
    extended_map += [
        mapped("c", "3", "P23.9", rule="IFA 445518008"),
        mapped("d", "4", "I10", refset="6011000124106"),
    ]
    assert snomed_terms(descriptions, extended_map, "icd-10") == [Term("J189", "name 1", "snomed")]
