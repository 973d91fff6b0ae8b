"""Visits and notes for given patients, as JSON data."""

import datetime as dt
from itertools import cycle

from core.coding.simulation import in_parts, simulate_visits
from streams.starter import SAMPLE_NOTE


def visits_of(patients, count, seed=1):
    visits = zip(simulate_visits(count, seed, dt.date(2024, 12, 29), days=14), cycle(patients))
    return [
        part.model_dump(mode="json", exclude_none=True)
        for visit, patient in visits
        for part in in_parts(visit.model_copy(update={"patient_id": patient}), seed)
    ]


def notes_of(patients, count, seed=1):
    text = SAMPLE_NOTE.read_text(encoding="utf-8")
    return [
        {"type": "note", "note_id": f"note-{seed}-{n}", "patient_id": patient, "text": text[n % 50 :]}
        for n, patient in zip(range(count), cycle(patients))
    ]
