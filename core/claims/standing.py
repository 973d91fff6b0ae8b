"""What consumers have been told about a patient, and what they are still owed.

It is stored around the ledger: in the stamp before it, and in a trailer of the risk model's cache and then
JSON notes. Most patients have the live models' plain stamp, and the step builds no `Standing` for them.
"""

import struct
from dataclasses import dataclass, field
from typing import Final

import orjson

from core.claims.changes import Change, rank_of
from core.claims.days import day_of
from core.claims.ledger import FORMAT, STAMP_BYTES, ledger_size
from core.errors import UserError
from core.events import Claim, Rescore

NO_MODEL: Final = bytes(6)
_STAMP = struct.Struct("<cB6s6sI")
_BEHIND, _HAS_NOTES = 1, 2


def model_tag(version: str | None) -> bytes:
    return bytes.fromhex(version.partition("-")[2]) if version else NO_MODEL


def plain_stamp(risk_tag: bytes, cost_tag: bytes, cache_size: int) -> bytes:
    return _STAMP.pack(FORMAT, 0, risk_tag, cost_tag, cache_size)


def require_format(value: bytes) -> None:
    if not value.startswith(FORMAT):
        raise UserError("Redis holds patients in a format that this release cannot read: upgrade Chartstream")


@dataclass(slots=True)
class Standing:
    risk_tag: bytes = NO_MODEL
    """The model of the last scores published."""
    cost_tag: bytes = NO_MODEL
    cache: bytes = b""
    """What that risk model worked out then, and can use again."""
    behind: bool = False
    """Something has changed since then without being published."""
    alerts: dict[str, float] = field(default_factory=dict)
    """For each target with an open alert, the threshold that raised it."""
    holds: dict[str, tuple[float, int]] = field(default_factory=dict)
    """For each target whose alert a new model would flip: its first risk, and the day the hold ends."""
    failures: dict[str, int] = field(default_factory=dict)
    """For each thing that an event failed to change, the rank or day of that event."""

    @classmethod
    def of(cls, value: bytes) -> "Standing":
        require_format(value)
        _, flags, risk_tag, cost_tag, cache_size = _STAMP.unpack_from(value)
        trailer = value[ledger_size(value) :]
        notes = orjson.loads(trailer[cache_size:]) if flags & _HAS_NOTES else ()
        return cls(risk_tag, cost_tag, trailer[:cache_size], bool(flags & _BEHIND), *notes)

    def wrap(self, ledger: bytes) -> bytes:
        """The value to store, given a ledger without a trailer."""
        flags, notes = _BEHIND * self.behind, b""
        if self.alerts or self.holds or self.failures:
            flags |= _HAS_NOTES
            notes = orjson.dumps((self.alerts, self.holds, self.failures), option=orjson.OPT_SORT_KEYS)
        stamp = _STAMP.pack(FORMAT, flags, self.risk_tag, self.cost_tag, len(self.cache))
        return b"".join((stamp, ledger[STAMP_BYTES:], self.cache, notes))

    def fail(self, event: Change) -> None:
        subject, rank = _subject(event)
        self.failures[subject] = max(rank, self.failures.get(subject, rank))
        self.behind = True

    def make_good(self, event: Change) -> bool:
        """Whether the event replays or supersedes one that failed, which is then forgotten."""
        subject, rank = _subject(event)
        if self.failures.get(subject, rank + 1) > rank:
            return False
        del self.failures[subject]
        return True


def _subject(event: Change) -> tuple[str, int]:
    if isinstance(event, Rescore):
        return event.type, day_of(event.as_of)
    return f"claim {event.claim_id}" if isinstance(event, Claim) else event.type, rank_of(event)
