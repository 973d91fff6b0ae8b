"""What a state must be told when the log cannot tell it: every erasure, and the alerts that are open."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from core.contracts.scores import RiskAlert
from core.engine.checkpoint import Checkpoint
from core.engine.erasure import BLOCKED, ERASED, PATIENT, Owners, Pseudonyms
from core.engine.states import States
from core.engine.step import Outcome, Step

_PSEUDONYM_BYTES = 16
_read_alert = msgspec.json.Decoder(RiskAlert).decode
Alerts = dict[bytes, dict[str, RiskAlert | None]]
"""By pseudonym and target: the open alert, or None if it was cleared."""


def apply_erasures(
    step: Step[Any], source: str, at: Checkpoint, register: Sequence[bytes], states: States
) -> tuple[Checkpoint, Outcome]:
    """Erase all of these patients, and withdraw whatever the state has published about them.

    Withdrawals take the sequences of the epoch before the checkpoint's, which nothing else may use.
    """
    first, outcome = replace(at, epoch=max(0, at.epoch - 1)).first_sequence, Outcome()
    pseudonyms = list(dict.fromkeys(register))
    for start in range(0, len(pseudonyms), 1_000):
        part = pseudonyms[start : start + 1_000]
        states.get_many([*Owners.keys(part), *(PATIENT + pseudonym for pseudonym in part)])
        for sequence, pseudonym in enumerate(part, first + start):
            outcome.absorb(step.erase(pseudonym, source, sequence, states))
    return at.counted((labels, change) for (_, labels), change in outcome.census.items()), outcome


def erased_among(stored: Iterable[tuple[bytes, bytes]]) -> Iterator[bytes]:
    """The pseudonyms that these stored values block."""
    for key, value in stored:
        if value == ERASED and key[:1] in (PATIENT, BLOCKED) and len(key) == 1 + _PSEUDONYM_BYTES:
            yield key[1:]


def open_alert_record(alert: bytes, pseudonyms: Pseudonyms) -> tuple[bytes, bytes | None]:
    """The key and value for `open-alerts`. Once an alert is cleared, nothing there names the patient."""
    read = _read_alert(alert)
    return (
        f"{pseudonyms(read.patient_id).hex()}:{read.target}".encode(),
        alert if read.status == "raised" else None,
    )


def alerts_held(records: Iterable[tuple[bytes, bytes | None]]) -> Alerts:
    """From records of `open-alerts`, in their order."""
    held: Alerts = {}
    for key, value in records:
        pseudonym, _, target = key.decode().partition(":")
        held.setdefault(bytes.fromhex(pseudonym), {})[target] = _read_alert(value) if value else None
    return held


def in_sequence(alerts: Iterable[bytes]) -> list[bytes]:
    """Messages of `risk.alerts`, in the order in which a consumer lets them count."""
    return sorted(alerts, key=lambda alert: _read_alert(alert).sequence)
