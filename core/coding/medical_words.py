"""Where clinicians and the classification use different words for one thing."""

from core.coding.mentions import stems

LIFELONG = (
    *("B18", "B20", "E03", "E08", "E09", "E10", "E11", "E13", "E14", "E66", "E78", "F10", "F17", "F20"),
    *("F31", "G20", "G30", "G35", "G40", "H40", "I10", "I11", "I12", "I13", "I251", "I252", "I48", "I50"),
    *("J44", "J45", "K50", "K51", "K74", "M05", "M06", "M32", "M81", "N18", "N40", "Q", "Z"),
)
"""Conditions that do not end, so that "a history of" one states a present one; and the status codes."""

_SAID_FOR = {
    "malignant neoplasm": "cancer carcinoma adenocarcinoma malignancy sarcoma",
    "secondary malignant neoplasm": "metastasis metastases metastatic",
    "neoplasm": "tumor neoplasia neoplastic tumoral",
    "kidney": "renal",
    "liver": "hepatic",
    "lung": "pulmonary",
    "heart": "cardiac",
    "stomach": "gastric",
    "brain": "cerebral",
    "bladder": "vesical",
    "skin": "cutaneous",
    "breast": "mammary",
    "eye": "ocular",
    "bone": "osseous bony",
    "abdomen": "abdominal",
    "testis": "testicle testicular",
    "uterus": "uterine",
    "pancreas": "pancreatic",
    "esophagus": "esophageal",
    "rectum": "rectal",
    "femur": "femoral",
    "thorax": "thoracic",
    "pelvis": "pelvic",
    "calculus": "stone calculi lithiasis",
    "kidney calculus": "nephrolithiasis",
    "hemorrhage": "bleeding bleed",
    "fever": "febrile pyrexia",
    "pain": "painful ache",
    "thrombosis": "thrombus thrombotic",
    "enlarged lymph nodes": "lymphadenopathy lymphadenopathies adenopathy adenopathies",
    "nicotine dependence": "smoker smoking",
    "diabetes mellitus": "diabetes diabetic dm",
    "hypertension": "htn",
    "hyperlipidemia": "dyslipidemia",
    "disease": "disorder",
    "chronic obstructive lung disease": "copd",
    "chronic kidney disease": "ckd",
    "urinary tract infection": "uti",
    "human immunodeficiency virus": "hiv",
    "tuberculosis": "tb tuberculous",
    "limb": "extremity",
    "2": "ii",
}
_MEANINGS = {
    said: stems(meaning) or [meaning] for meaning, words in _SAID_FOR.items() for said in stems(words)
}


def concepts(text: str) -> list[str]:
    """The text's stems in order, each replaced by the classification's words for it."""
    return [word for stem in stems(text) for word in _MEANINGS.get(stem, (stem,))]
