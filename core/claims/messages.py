"""Writes the messages that `core.claims.outputs` describes.

They are put together as text, from values serialised a column at a time: that is several times faster
than serialising each message. Any text that comes from outside goes through `_quoted`.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from json.encoder import encode_basestring as _quoted

from orjson import dumps

from core.claims.alerts import Flip
from core.claims.days import NO_DAY, date_of
from core.claims.models import Label
from core.step import Message

Heading = tuple[bytes, str, str]
"""What one event's messages share: the key, their text up to the end of the `id`, and the text after it."""


@lru_cache(maxsize=20_000)
def day_text(day: int) -> str | None:
    return None if day == NO_DAY else date_of(day).isoformat()


@lru_cache(maxsize=20_000)
def _day_json(day: int) -> str:
    return dumps(day_text(day)).decode()


def headings(
    source: str, patient_ids: Sequence[str], sequences: Sequence[int], as_of: Sequence[int]
) -> list[Heading]:
    opening = f'{{"id":{_quoted(source)[:-1]}-'
    return [
        (
            id_.encode(),
            f"{opening}{sequence}-",
            f'","patient_id":{_quoted(id_)},"as_of":{day},"sequence":{sequence}',
        )
        for id_, sequence, day in zip(patient_ids, map(str, sequences), map(_day_json, as_of), strict=True)
    ]


def score_messages(
    rows: Sequence[Heading],
    label: Label,
    targets: Sequence[str],
    statuses: Sequence[str],
    risks: Sequence[float],
    alerting: Sequence[bool],
) -> list[Message]:
    """The last three run through each row's targets in turn. NaN is published as null."""
    names = _target_texts(label, tuple(targets))
    cells = zip(statuses, _each_as_json(risks), _each_as_json(alerting), strict=True)
    return [
        (key, f'{opening}{name}{shared},{fixed},"status":"{status}","risk":{risk},"alerting":{on}}}'.encode())
        for key, opening, shared in rows
        for (name, fixed), (status, risk, on) in zip(names, cells, strict=False)
    ]


def alert_message(row: Heading, label: Label, flip: Flip, reasons: list[str]) -> Message:
    key, opening, shared = row
    alert = label._asdict() | {
        "target": flip.target,
        "status": "cleared" if flip.cleared_because else "raised",
        "risk": flip.risk,
        "threshold": flip.threshold,
        "reasons": reasons,
    }
    return key, f"{opening}{_quoted(flip.target)[1:-1]}-alert{shared},{_fields(alert)}}}".encode()


def forecast_messages(
    rows: Sequence[Heading],
    label: Label,
    amounts: Sequence[Sequence[float]],
    remarks: Mapping[int, list[str]],
    withheld: Mapping[int, str],
) -> list[Message]:
    """`withheld` gives the status of each row whose amounts must not be published."""
    fixed = _fields(label._asdict())
    forecasts = (
        forecast_fields(three, remarks.get(row, ()), withheld.get(row)) for row, three in enumerate(amounts)
    )
    return [
        (key, f"{opening}cost{shared},{fixed},{_fields(forecast)}}}".encode())
        for (key, opening, shared), forecast in zip(rows, forecasts, strict=True)
    ]


def forecast_fields(
    amounts: Sequence[float], remarks: Sequence[str], withheld: str | None
) -> dict[str, object]:
    status = withheld or ("unavailable" if math.isnan(amounts[0]) else "forecast")
    expected, low, high = amounts if status == "forecast" else (None, None, None)
    return {"status": status, "expected": expected, "low": low, "high": high, "remarks": remarks}


@lru_cache(maxsize=16)
def _target_texts(label: Label, targets: tuple[str, ...]) -> list[tuple[str, str]]:
    return [(_quoted(target)[1:-1], _fields(label._asdict() | {"target": target})) for target in targets]


def _fields(values: Mapping[str, object]) -> str:
    return dumps(values).decode()[1:-1]


def _each_as_json(scalars: Sequence[float | bool]) -> list[str]:
    return dumps(scalars).decode()[1:-1].split(",")
