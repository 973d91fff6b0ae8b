"""The words and codes that tables use for a sex, a setting, a status or a code system."""

import re
import unicodedata
from collections.abc import Mapping

import polars as pl


def plain_word(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).lower().removesuffix(".0"))


def meanings_of(cells: pl.Series, vocabulary: Mapping[str, str], own: Mapping[str, str]) -> pl.Series:
    """Null where a cell has none. `own` has the mapping file's words, which are tried first."""
    spellings = cells.drop_nulls().unique()
    meanings = [vocabulary.get(own.get(word, word)) for word in map(plain_word, spellings)]
    return cells.replace_strict(spellings, pl.Series(meanings, dtype=pl.String), default=None)


def _vocabulary(spellings: Mapping[str, str]) -> dict[str, str]:
    return {
        word: meaning
        for meaning, words in spellings.items()
        for word in [plain_word(meaning), *words.split()]
    }


# 1 and 2 are ISO 5218's, and Medicare's.
SEXES = _vocabulary(
    {"M": "male man 1", "F": "female woman w 2", "U": "unknown other o x unk undifferentiated"}
)
CLAIM_SETTINGS = _vocabulary(
    {
        "office": "professional prof carrier physician clinic ambulatory wellness officevisit 837p p",
        "outpatient": "op opd outpatienthospital",
        "emergency": "er ed emergencyroom emergencydepartment",
        "inpatient": "ip ipd inpatienthospital acuteinpatient",
        "pharmacy": "rx drug pde",
        "other": "dental vision dme snf hospice homehealth",
    }
)
VISIT_SETTINGS = _vocabulary(
    {
        "opd": "o op outpatient office ambulatory amb clinic e er ed emergency emer wellness urgentcare",
        "ipd": "i ip inpatient imp admitted",
    }
)
FORMS = _vocabulary(
    {
        "institutional": "i inst facility ub ub04 837i inpatient outpatient",
        "professional": "p prof carrier physician hcfa cms1500 837p",
    }
)
STATUSES = _vocabulary(
    {
        "active": """original paid p approved accepted final finalized finalised complete completed processed
            adjudicated closed open pending pended submitted billed current signed preliminary new""",
        "replacement": "replace adjustment adjusted corrected correction amended",
        "void": "v voided cancelled canceled cancel deleted enteredinerror",
        "reversal": "reversed reverse",
        "denied": "d deny denial rejected",
    }
)
FREQUENCIES = _vocabulary({"replacement": "7", "void": "8"})
CCLF_ADJUSTMENTS = _vocabulary({"active": "0", "reversal": "1", "replacement": "2"})
CODE_LABELS = _vocabulary(
    {
        "icd-9": "icd9cm 9 09 i9 i9c icd9dx",
        "icd-10": "10 0 i10 icd10who",
        "icd-10-cm": "i10c icd10dx",
        "snomed": "snomedct sct",
        "other": "cpt cpt4 hcpcs loinc ndc rxnorm drg msdrg",
        # A procedure system. Some extracts put it on rows of diagnoses; real procedure codes fail by shape.
        "procedures": "icd10pcs icd9pcs",
    }
)

VOCABULARIES = {
    "sex": SEXES,
    "setting": CLAIM_SETTINGS | {"opd": "opd", "ipd": "ipd"},
    "claim_type": FORMS,
    "status": STATUSES,
    "system": CODE_LABELS,
}
"""Of the fields whose words a mapping file can add to."""
