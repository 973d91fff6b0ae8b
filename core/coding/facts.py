"""A visit's facts, and how a coder reads each. Training and serving both come through here."""

import datetime as dt
from bisect import bisect_right
from collections.abc import Collection, Sequence
from typing import Any

from core.coding.lab_values import read_result
from core.coding.visit_record import DIAGNOSIS, DRUG, LAB, PROCEDURE, RADIOLOGY, VITAL, VisitRecord
from core.coding.visit_text import TextCoder, VisitText
from core.icd.codes import dotted

Fact = tuple[Any, ...]
"""A kind, then that kind's fields. Equal facts give equal features, so they can be cached."""

FIELD, ENTRY, TEXT, CONTEXT = "field", "entry", "text", "context"
SOURCES = ("registration", "drugs", "labs", "radiology")
RECORDED_SOURCE, CONTEXT_SOURCE = len(SOURCES), len(SOURCES) + 1
SOURCE_OF_KIND = {FIELD: 0, ENTRY: 0, PROCEDURE: 0, DRUG: 1, LAB: 2, RADIOLOGY: 3, TEXT: 3}
SOURCE_OF_KIND |= {DIAGNOSIS: RECORDED_SOURCE, CONTEXT: CONTEXT_SOURCE}

KNOWN_AFTERWARDS = ("admitted", "room_dc", "disposition", "discharge_date", "discharge_status", "los", "drg")
NEVER_FEATURES = frozenset(
    ("txn", "patient_id", "hn", "mrn", "name", "birth_date", "source_id", "year", "month", "day", "date")
) | {"icd10", "dx_type", "setting", "system"}
ITEM_COLUMNS = {
    DRUG: ("drug", "drug_name", "generic", "given"),
    RADIOLOGY: ("location", "position", "report"),
    PROCEDURE: ("procedure", "procedure"),
}
ITEM_COLUMNS[LAB] = ("lab_name", "name", "value", "unit", "ref_low", "ref_high", "flag")

_LIFE_STAGES = (2, 13, 20, 45, 65)
MAX_LABEL = 160
_DEMOGRAPHICS = frozenset(("sex", "age", "gender", "race", "ethnicity", "weight", "height"))


def facts_of(visit: VisitRecord, ignored: Collection[str], sources: Collection[str] = SOURCES) -> list[Fact]:
    """The evidence, without the text and the recorded codes, in an order that does not depend on arrival."""
    facts: list[Fact] = []
    for name, value in visit.fields.items():
        if name in ignored:
            continue
        if type(value) is str and ";" in value:
            facts += [(ENTRY, name, entry, place == 0) for place, entry in enumerate(value.split(";"))]
        else:
            facts.append((FIELD, name, value if type(value) is not bool else str(value)))
    items = [fact_of_row(kind, row) for kind in (VITAL, PROCEDURE, DRUG, LAB) for row in visit.rows(kind)]
    facts += [fact for fact in items if fact[0] != FIELD or (fact[2] is not None and fact[1] not in ignored)]
    facts += [(RADIOLOGY, location, position, None) for location, position, _ in visit.studies()]
    if len(sources) < len(SOURCES):
        facts = [fact for fact in facts if SOURCES[SOURCE_OF_KIND[fact[0]]] in sources]
    return list(dict.fromkeys(facts))


def fact_of_row(kind: str, row: Sequence[Any]) -> Fact:
    """A vital sign reads as the registration's field of that name."""
    if kind == VITAL:
        return FIELD, row[0], row[1]
    return (kind, row[0], row[2]) if kind == PROCEDURE else (kind, *row)


def text_of(
    visit: VisitRecord, text: TextCoder, ignored: Collection[str], sources: Collection[str], system: str
) -> VisitText | None:
    """Notes and reports are one source."""
    return text.of(visit, ignored, system) if SOURCES[SOURCE_OF_KIND[TEXT]] in sources else None


def context_of(setting: str, day: dt.date | None, sex: str | None, age: float | None) -> Fact:
    """Where, when and what kind of patient: it shifts the odds of codes and is evidence of none."""
    stage = None if age is None else bisect_right(_LIFE_STAGES, age)
    return CONTEXT, setting, day and day.year, day and day.month > 6, sex, stage


def label_of(fact: Fact) -> str:
    """The fact as a coder reads it. It is empty for what is never cited as evidence of a code."""
    kind, *fields = fact
    if kind in (CONTEXT, TEXT) or (kind == FIELD and (fields[0] in _DEMOGRAPHICS or fields[1] is None)):
        return ""
    if kind in (FIELD, ENTRY):
        name, value = fields[:2]
        text = f"{name}: {value.strip()}" if isinstance(value, str) else f"{name}: {value:.12g}"
    elif kind == DRUG:
        text = f"drug: {fields[1] or fields[2] or fields[0]}"
    elif kind == LAB:
        interpretation = read_result("", *(field or "" for field in fields[2:])).interpretation
        parts = (
            fields[1] or fields[0],
            fields[2],
            fields[2] and fields[3],
            interpretation and f"({interpretation})",
        )
        text = "lab: " + " ".join(filter(None, parts))
    elif kind == RADIOLOGY:
        text = f"imaging: {' '.join(filter(None, fields))}" if any(fields) else ""
    elif kind == PROCEDURE:
        text = f"procedure: {fields[1] or fields[0]}"
    else:
        text = f"recorded: {dotted(fields[0])}"
    return text[:MAX_LABEL]
