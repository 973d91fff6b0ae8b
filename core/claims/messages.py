"""Writes the messages that `core.claims.outputs` describes."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from orjson import dumps

from core.claims.alerts import Flip
from core.claims.days import NO_DAY, date_of
from core.claims.models import Label
from core.step import Message


class Subjects(NamedTuple):
    """For each row, whom its messages are about and which event caused them."""

    source: str
    patient_ids: Sequence[str]
    sequences: Sequence[int]
    as_of: Sequence[str | None]


@lru_cache(maxsize=20_000)
def day_text(day: int) -> str | None:
    return None if day == NO_DAY else date_of(day).isoformat()


def score_messages(
    subjects: Subjects,
    label: Label,
    targets: Sequence[str],
    statuses: Sequence[str],
    risks: Sequence[float | None],
    alerting: Sequence[bool],
) -> list[Message]:
    """The last three run through each row's targets in turn."""
    messages: list[Message] = []
    source, cell = subjects.source, 0
    # One dictionary serves for all, since filling it is cheaper than making it.
    score: dict[str, object] = {"id": None, "model": label.version, "simulated": label.simulated}
    for patient_id, sequence, as_of in zip(*subjects[1:], strict=True):
        key, event_id = patient_id.encode(), f"{source}-{sequence}-"
        score["patient_id"], score["as_of"], score["sequence"] = patient_id, as_of, sequence
        for target in targets:
            score["id"], score["target"] = event_id + target, target
            score["status"], score["risk"], score["alerting"] = statuses[cell], risks[cell], alerting[cell]
            messages.append((key, dumps(score)))
            cell += 1
    return messages


def alert_message(subjects: Subjects, row: int, label: Label, flip: Flip, reasons: list[str]) -> Message:
    alert = _heading(subjects, row, label, f"{flip.target}-alert") | {
        "target": flip.target,
        "status": "cleared" if flip.cleared_because else "raised",
        "risk": flip.risk,
        "threshold": flip.threshold,
        "reasons": reasons,
    }
    return subjects.patient_ids[row].encode(), dumps(alert)


def forecast_messages(
    subjects: Subjects,
    label: Label,
    amounts: Sequence[Sequence[float]],
    remarks: Mapping[int, list[str]],
    withheld: Mapping[int, str],
) -> list[Message]:
    """`withheld` gives the status of each row whose amounts must not be published."""
    return [
        (
            subjects.patient_ids[row].encode(),
            dumps(
                _heading(subjects, row, label, "cost")
                | forecast_fields(three, remarks.get(row, ()), withheld.get(row))
            ),
        )
        for row, three in enumerate(amounts)
    ]


def forecast_fields(
    amounts: Sequence[float], remarks: Sequence[str], withheld: str | None
) -> dict[str, object]:
    status = withheld or ("unavailable" if math.isnan(amounts[0]) else "forecast")
    expected, low, high = amounts if status == "forecast" else (None, None, None)
    return {"status": status, "expected": expected, "low": low, "high": high, "remarks": remarks}


def _heading(subjects: Subjects, row: int, label: Label, suffix: str) -> dict[str, object]:
    sequence = subjects.sequences[row]
    return {
        "id": f"{subjects.source}-{sequence}-{suffix}",
        "model": label.version,
        "simulated": label.simulated,
        "patient_id": subjects.patient_ids[row],
        "as_of": subjects.as_of[row],
        "sequence": sequence,
    }
