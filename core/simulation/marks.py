"""Simulated patients are known by their ids, which survive any change of file format."""

import re
from collections.abc import Iterable

_SIMULATED_ID = re.compile(r"sim-\d+-\d{8}")


def simulated_id(seed: int, patient: int) -> str:
    return f"sim-{seed}-{patient:08d}"


def any_simulated(patient_ids: Iterable[str]) -> bool:
    return any(map(_SIMULATED_ID.fullmatch, patient_ids))
