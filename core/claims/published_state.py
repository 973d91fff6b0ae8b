"""What consumers have been told about a patient, and what they are still owed.

It is stored around the ledger: in the stamp and the statuses, and in a trailer of JSON notes. Most patients
are up to date, and the step builds no `PublishedState` unless an alert or a status flips.
"""

import datetime as dt
import struct
from functools import lru_cache
from typing import Final

import msgspec
import orjson

from core.claims.ledger.changes import Change
from core.claims.ledger.layout import FORMAT, ledger_size, rewrapped, statuses_of
from core.contracts.scores import Review, ReviewAction

NO_MODEL: Final = bytes(6)
_STAMP = struct.Struct("<cB6s6s")
_BEHIND, _HAS_NOTES, _NEEDS_ATTENTION, _MERGED = 1, 2, 4, 8


def model_tag(version: str | None) -> bytes:
    return bytes.fromhex(version.partition("-")[2]) if version else NO_MODEL


def up_to_date_stamp(risk_tag: bytes, cost_tag: bytes, *, has_notes: bool) -> bytes:
    return _STAMP.pack(FORMAT, _HAS_NOTES * has_notes, risk_tag, cost_tag)


def notes_of(value: bytes) -> bytes:
    return value[ledger_size(value) :]


def is_behind(value: bytes) -> bool:
    return bool(value[1] & _BEHIND)


def is_merged(value: bytes) -> bool:
    return bool(value[1] & _MERGED)


@lru_cache(maxsize=4_096)
def open_alerts(notes: bytes, targets: tuple[str, ...]) -> bytes:
    """A byte for each target, which is one if its alert is open."""
    alerts = orjson.loads(notes)[0] if notes else ()
    return bytes(target in alerts for target in targets)


class KeptReview(msgspec.Struct, array_like=True):
    action: ReviewAction
    until: dt.date | None
    reviewer: str | None
    reviewed_at: dt.datetime
    is_announced: bool = False
    is_spent: bool = False
    """It no longer holds an alert back, and is kept so that an earlier review cannot win."""
    closed_an_alert: bool = False

    def published(self) -> Review:
        return Review(self.action, self.until, self.reviewer, self.reviewed_at)


class Notes(msgspec.Struct, array_like=True, omit_defaults=True):
    alerts: dict[str, float] = {}
    """For each target with an open alert, the threshold that raised it."""
    holds: dict[str, tuple[float, int]] = {}
    """For each target whose alert a new model would flip: its first risk, and the day the hold ends."""
    failures: dict[str, int] = {}
    """For each thing that an event failed to change, the rank or day of that event."""
    merged_from: list[str] = []
    reviews: dict[str, KeptReview] = {}
    merged_into: str | None = None
    undone_merges: list[str] = []
    """The ids that it was merged into, and that led back to it."""


encode_notes = msgspec.json.Encoder(order="deterministic").encode
decode_notes = msgspec.json.Decoder(Notes).decode
_NO_NOTES = Notes()


class PublishedState(msgspec.Struct):
    risk_tag: bytes = NO_MODEL
    """The model of the last scores published."""
    cost_tag: bytes = NO_MODEL
    behind: bool = False
    """Something has changed since then without being published."""
    statuses: bytes = b""
    notes: Notes = msgspec.field(default_factory=Notes)

    @classmethod
    def of(cls, value: bytes) -> "PublishedState":
        _, flags, risk_tag, cost_tag = _STAMP.unpack_from(value)
        notes = decode_notes(notes_of(value)) if flags & ~_BEHIND and notes_of(value) else Notes()
        return cls(risk_tag, cost_tag, bool(flags & _BEHIND), statuses_of(value), notes)

    @property
    def has_open_reviews(self) -> bool:
        return not all(review.is_spent for review in self.notes.reviews.values())

    def wrap(self, ledger: bytes) -> bytes:
        """The value to store."""
        notes = self.notes
        trailer = b"" if notes == _NO_NOTES else encode_notes(notes)
        is_uncounted = self.risk_tag != NO_MODEL and not self.statuses
        needs_attention = (
            is_uncounted or notes.holds or notes.failures or (notes.reviews and self.has_open_reviews)
        )
        flags = _BEHIND * self.behind | _HAS_NOTES * bool(trailer) | _NEEDS_ATTENTION * bool(needs_attention)
        stamp = _STAMP.pack(FORMAT, flags | _MERGED * bool(notes.merged_into), self.risk_tag, self.cost_tag)
        return rewrapped(ledger, stamp, self.statuses, trailer)

    def fail(self, event: Change) -> None:
        subject, rank = event.subject
        self.notes.failures[subject] = max(rank, self.notes.failures.get(subject, rank))
        self.behind = True

    def resolve_failure(self, event: Change) -> bool:
        """Whether the event replays or supersedes one that failed, which is then forgotten."""
        subject, rank = event.subject
        if self.notes.failures.get(subject, rank + 1) > rank:
            return False
        del self.notes.failures[subject]
        return True
