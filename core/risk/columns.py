"""The features of a row: where each stands, its name, and what it means in plain words."""

from collections.abc import Sequence
from typing import Final

AGE_KNOTS: Final = (0.0, 3.0, 8.0, 15.0, 25.0, 35.0, 45.0, 55.0, 65.0, 75.0, 90.0)
MIDDLE_AGE: Final = 45.0
AGE_SPAN: Final = 30.0
RECENT_WEEKS: Final = 13
COUNTED_CATEGORIES: Final = 64
"""The trees see a count for each of this many categories, the commonest. The code model sees them all."""

_GENERAL = {
    "age": "Age",
    "female": "Sex",
    "intermission": "Longest run of weeks without a code",
    "observed_weeks": "Weeks observed",
    "any_claim": "Any claim",
    "claims": "Claims",
    "claims_26": "Claims in the last 26 weeks",
    "claims_13": "Claims in the last 13 weeks",
    "claims_4": "Claims in the last 4 weeks",
    "claim_weeks": "Weeks with a claim",
    "uncoded_claims": "Claims without a code",
    "categories": "Different diagnoses",
    "recent_categories": "Different diagnoses in the last 13 weeks",
    "outpatient": "Outpatient visits",
    "emergency": "Emergency visits",
    "inpatient": "Hospital stays",
    "since_last": "Weeks since the last claim",
    "since_first": "Weeks since the first claim in view",
}
(
    AGE,
    FEMALE,
    INTERMISSION,
    OBSERVED_WEEKS,
    ANY_CLAIM,
    CLAIMS,
    CLAIMS_26,
    CLAIMS_13,
    CLAIMS_4,
    CLAIM_WEEKS,
    UNCODED_CLAIMS,
    CATEGORIES,
    RECENT_CATEGORIES,
    OUTPATIENT,
    EMERGENCY,
    INPATIENT,
    SINCE_LAST,
    SINCE_FIRST,
) = range(len(_GENERAL))
USE_END: Final = len(_GENERAL)
"""The columns from OBSERVED_WEEKS to here measure the use of care, and hold log(1 + x)."""

AGE_BASIS: Final = USE_END
"""A piecewise linear basis of age, then the same again with the sign of the sex."""
CATEGORY_COUNTS: Final = AGE_BASIS + 2 * len(AGE_KNOTS)

_BY_GROUP = {
    "proportion": "share of weeks",
    "prevalence": "share of the weeks with a code",
    "streak": "longest run of weeks",
    "dynamics": "rise from the first half to the second",
    "defect": "sequence is more like cases' than controls'",
    "abs_neg": "sequence is unusual for controls",
    "present": "any code",
    "count": "codes",
    "recent": "codes in the last 13 weeks",
    "since": "weeks since the last code",
}
PROPORTION, PREVALENCE, STREAK, DYNAMICS, DEFECT, ABS_NEG, PRESENT, COUNT, RECENT, SINCE = range(
    len(_BY_GROUP)
)
PUBLISHED_KINDS: Final = PRESENT
"""The kinds before this one are the published method's, and each has aggregates across the groups."""

_AGGREGATES = {"mean": "Mean", "sd": "Spread", "range": "Range", "max": "Highest"}
AGGREGATES: Final = CATEGORY_COUNTS + COUNTED_CATEGORIES
"""Aggregate `a` of kind `k` is at `AGGREGATES + 4 * k + a`."""
BY_GROUP: Final = AGGREGATES + len(_AGGREGATES) * PUBLISHED_KINDS
"""Kind `k` of group `g` is at `BY_GROUP + k * groups + g`."""


_OF_SERVICES = {
    "prescriptions": "Prescriptions",
    "prescriptions_13": "Prescriptions in the last 13 weeks",
    "prescription_weeks": "Weeks with a prescription",
    "refills": "Prescriptions on days with no visit",
    "unexplained": "Prescriptions before any diagnosis in view",
    "since_prescription": "Weeks since the last prescription",
    "since_first_prescription": "Weeks since the first prescription in view",
    "procedures": "Different procedures",
    "drugs": "Different drugs",
    "specialties": "Different specialties",
    "stays": "Admissions",
    "stay_days": "Days in hospital",
    "last_stay_days": "Days of the last stay",
    "since_discharge": "Days since the last discharge",
    "since_emergency": "Weeks since the last emergency visit",
    "any_prescription": "Any prescription",
    "any_refill": "Any prescription on a day with no visit",
    "refills_a_diagnosis": "Prescriptions on days with no visit, for each diagnosis",
    "refills_by_age": "Prescriptions and age together",
    "any_refill_by_age": "Any prescription and age together",
    "claims_by_age": "Claims and age together",
    "emergency_share": "Share of the claims that are emergency visits",
}
(
    PRESCRIPTIONS,
    PRESCRIPTIONS_13,
    PRESCRIPTION_WEEKS,
    REFILLS,
    UNEXPLAINED,
    SINCE_PRESCRIPTION,
    SINCE_FIRST_PRESCRIPTION,
    DIFFERENT_SERVICES,
    _,
    _,
    STAYS,
    STAY_DAYS,
    LAST_STAY_DAYS,
    SINCE_DISCHARGE,
    SINCE_EMERGENCY,
    ANY_PRESCRIPTION,
    ANY_REFILL,
    REFILLS_A_DIAGNOSIS,
    REFILLS_BY_AGE,
    ANY_REFILL_BY_AGE,
    CLAIMS_BY_AGE,
    EMERGENCY_SHARE,
) = range(len(_OF_SERVICES))
"""These count from `first_of_services`, and hold log(1 + x) up to ANY_PRESCRIPTION. Format 1 has none."""

BY_GAP: Final = len(_OF_SERVICES)
"""Then these, each times log(window / weeks observed), since a claim says more in few weeks."""
GENERAL_BY_GAP: Final = (AGE, ANY_CLAIM, CLAIMS, CATEGORIES, EMERGENCY, INPATIENT)
SERVICES_BY_GAP: Final = (ANY_PRESCRIPTION, PRESCRIPTIONS, ANY_REFILL, REFILLS)
_BY_GAP = {
    f"{name}_by_gap": f"{words}, in a window that is partly observed"
    for features, chosen in ((_GENERAL, GENERAL_BY_GAP), (_OF_SERVICES, SERVICES_BY_GAP))
    for name, words in map(list(features.items()).__getitem__, chosen)
}
SERVICE_COUNTS: Final = BY_GAP + len(_BY_GAP)
"""A count for each of the commonest services follows."""
COUNTED_SERVICES: Final = 48


def first_of_services(groups: int) -> int:
    return BY_GROUP + len(_BY_GROUP) * groups


def of_kind(kind: int, groups: int) -> range:
    return range(BY_GROUP + kind * groups, BY_GROUP + (kind + 1) * groups)


def published(groups: int) -> list[int]:
    """Sex is among them, since the published method models the sexes apart."""
    return [FEMALE, INTERMISSION, *range(AGGREGATES, BY_GROUP + PUBLISHED_KINDS * groups)]


def for_trees(groups: int, width: int) -> list[int]:
    first = first_of_services(groups)
    left_out = {*range(AGE_BASIS, CATEGORY_COUNTS), *of_kind(PRESENT, groups)}
    left_out.update(range(first + BY_GAP, first + SERVICE_COUNTS))
    return [column for column in range(width) if column not in left_out]


def group_title(name: str) -> str:
    return name.replace("_", " ")


def count_name(category: str) -> str:
    return f"code.{category.replace(' ', '_')}"


def descriptions(
    groups: Sequence[str], categories: Sequence[str], services: Sequence[str] | None
) -> list[tuple[str, str]]:
    """Each column's name and plain words. `categories` and `services` are the vocabularies, as text."""
    counted = [*categories, *["unused"] * COUNTED_CATEGORIES][:COUNTED_CATEGORIES]
    return [
        *_GENERAL.items(),
        *((f"age_near_{knot:.0f}", "Age") for knot in AGE_KNOTS),
        *((f"age_near_{knot:.0f}_by_sex", "Age and sex together") for knot in AGE_KNOTS),
        *((count_name(text), f"Claims with {text}") for text in counted),
        *(
            (f"{kind}.{aggregate}", f"{title} across groups: {words}")
            for kind, words in list(_BY_GROUP.items())[:PUBLISHED_KINDS]
            for aggregate, title in _AGGREGATES.items()
        ),
        *(
            (f"{kind}.{group}", f"{group_title(group).capitalize()}: {words}")
            for kind, words in _BY_GROUP.items()
            for group in groups
        ),
        *(() if services is None else (_OF_SERVICES | _BY_GAP).items()),
        *((count_name(text), f"Claims with {text}") for text in (services or [])[:COUNTED_SERVICES]),
    ]
