"""Applies a batch's changes to its patients' ledgers, keeping the ledger as it stood after each.

A change never edits a ledger: it writes the next revision further along one buffer. So several events
of one patient are each scored as if they had come alone. A kernel makes the usual changes, and pauses for
`settling` to make any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from core.claims.ledger import changes, layout, shapes
from core.claims.ledger.layout import Ledger, int32_at, sections
from core.claims.ledger.memo_section import has_memo, mark_change
from core.claims.ledger.puts import NEEDS_SETTLING, put_claim, put_member, put_rescore, raise_ceiling
from core.claims.ledger.raw_bytes import PADDING, Buffer, load
from core.claims.ledger.records import hash_text
from core.claims.ledger.settling import CHANGED, NEEDS_ARCHIVE, STORED, UNCHANGED, settle_change
from core.history.days import NO_DAY
from core.ml.kernel import kernel

MIN_ARCHIVED_CLAIMS: Final = 32
DAYS_BETWEEN_CUTS: Final = 364

# What is known of each event: its result, and where the ledger starts before and after it.
RESULT, BEFORE, AFTER = range(3)
# What is known of each patient: where the last revision lies, and the day before which claims are due to
# be archived (NO_DAY if none are).
START, STOP, DUE_CUT = range(3)
# Where the kernel has paused: the event, its change, the free part of the buffer, and what settling gave.
_EVENT, _CHANGE, _FREE, _SETTLED = range(4)
_NOT_YET: Final = -1
_DONE, _WANTS_ROOM, _WANTS_SETTLING = range(3)
_MARGIN: Final = 64


@dataclass(slots=True)
class Revisions:
    buffer: Buffer
    events: NDArray[np.int64]
    patients: NDArray[np.int64]
    free: int = 0
    """Where the buffer's unused part starts."""

    def reserve(self, size: int) -> int:
        """Where that many bytes may be written. The buffer may be replaced, with all in its old place."""
        at, self.free = self.free, self.free + size
        if self.free + _MARGIN > len(self.buffer):
            self.buffer = _enlarged(self.buffer[:at], 2 * self.free + _MARGIN)
        return at

    def replace(self, positions: NDArray[np.int64], slots: NDArray[np.int64], other: "Revisions") -> None:
        """Take these events and their patients from `other`, which has just those."""
        at = self.reserve(other.free)
        self.buffer[at : at + other.free] = other.buffer[: other.free]
        other.events[[BEFORE, AFTER]] += at
        other.patients[[START, STOP]] += at
        self.events[:, positions], self.patients[:, slots] = other.events, other.patients

    def ledger(self, start: int) -> Ledger:
        return Ledger.parse(self.buffer[start : sections(self.buffer, start)[-1]].tobytes())

    def roster_ends(self, starts: NDArray[np.int64]) -> NDArray[np.int32]:
        return np.ravel(self.buffer[starts[:, None] + layout.ROSTER_END_AT + np.arange(4)].view("<i4"))


def revise(
    values: Sequence[bytes],
    encoded: bytes,
    slots: NDArray[np.int64],
    lookback_days: int,
    tag: int,
    max_bytes: int,
) -> Revisions | None:
    """Each change's slot is a position in `values`. None if several would take more than `max_bytes`.

    `tag` is the risk model's, or zero. Revisions have no trailer. After a result of NEEDS_ARCHIVE, that
    patient's are void: unfold the ledger and revise again.
    """
    given = np.frombuffer(bytearray().join([encoded, *values, PADDING]), np.uint8)
    patients = np.empty((3, len(values)), np.int64)
    patients[STOP] = list(map(len, values))
    room, largest_change = _lay_out(given, len(encoded), slots, patients)
    if room > max_bytes and len(slots) > 1:
        return None
    scratch, free = len(given), len(given) + largest_change + _MARGIN
    events, cursor = np.empty((3, len(slots)), np.int64), np.array([0, 0, free, _NOT_YET])
    # As much again is for revisions with new memos. Memory that is never written costs nothing.
    revised = Revisions(_enlarged(given, free + 2 * room + _MARGIN), events, patients)
    while wanted := _apply(revised.buffer, scratch, slots, events, patients, cursor, lookback_days, tag):
        event, change, free, _ = cursor.tolist()
        buffer, value = revised.buffer, b""
        if wanted == _WANTS_SETTLING:
            record = buffer[scratch : events[AFTER, event]].tobytes()
            own = encoded[change : change + _change_size(buffer, change)]
            cursor[_SETTLED], ledger = settle_change(revised.ledger(events[BEFORE, event]), own, record)
            value = ledger.value()
        if wanted == _WANTS_ROOM or free + len(value) + _MARGIN > len(buffer):
            revised.buffer = _enlarged(buffer, 2 * len(buffer) + len(value))
        revised.buffer.data[free : free + len(value)] = value
    revised.free = int(cursor[_FREE])
    return revised


def _enlarged(buffer: Buffer, size: int) -> Buffer:
    larger = np.empty(size, np.uint8)
    larger[: len(buffer)] = buffer
    return larger


@kernel
def _change_size(buffer: Buffer, at: int) -> int:
    sizes = load(buffer, at + changes.TEXT_SIZE) + load(buffer, at + changes.TAIL_SIZE)
    return changes.CHANGE_BYTES + sizes + 8 * load(buffer, at + changes.CODE_COUNT)


@kernel
def _lay_out(
    buffer: Buffer, first_value: int, slots: NDArray[np.int64], patients: NDArray[np.int64]
) -> tuple[int, int]:
    """Turn the values' sizes, in STOP, into their places.

    Return the most that the revisions can take if none needs settling, and the size of the largest change.
    """
    at = first_value
    for slot in range(patients.shape[1]):
        patients[START, slot] = at
        at += patients[STOP, slot]
    at = room = largest = 0
    for slot in slots:
        size = _change_size(buffer, at)
        patients[STOP, slot] += size
        room += patients[STOP, slot]
        at, largest = at + size, max(largest, size)
    return room, largest


@kernel
def _apply(
    buffer: Buffer,
    scratch: int,
    slots: NDArray[np.int64],
    events: NDArray[np.int64],
    patients: NDArray[np.int64],
    cursor: NDArray[np.int64],
    lookback_days: int,
    tag: int,
) -> int:
    """Go on from the cursor. At a pause for settling, a claim's record lies from `scratch` to its AFTER."""
    while cursor[_EVENT] < len(slots):
        event, change, free, result = cursor[_EVENT], cursor[_CHANGE], cursor[_FREE], cursor[_SETTLED]
        kind, slot, size = load(buffer, change + changes.KIND), slots[event], _change_size(buffer, change)
        start = events[BEFORE, event] = patients[START, slot]
        if result == _NOT_YET:
            if free + sections(buffer, start)[-1] - start + size + _MARGIN > len(buffer):
                return _WANTS_ROOM
            result, events[AFTER, event] = UNCHANGED, scratch
            if kind in (changes.CLAIM, changes.STATEMENT):
                result, events[AFTER, event] = put_claim(buffer, start, free, change, scratch)
            elif kind == changes.MEMBER_RECORD:
                result = put_member(buffer, start, free, change)
            elif kind == changes.RESCORE:
                result = put_rescore(buffer, start, free, change)
            elif kind in (changes.AMENDMENT, changes.HISTORY):
                result = NEEDS_SETTLING
            if result == NEEDS_SETTLING:
                return _WANTS_SETTLING
        if result == CHANGED:
            raise_ceiling(buffer, free, load(buffer, change + changes.TOMORROW))
        if result in (CHANGED, STORED):
            mark_change(buffer, start, free)
            start = free
        summary, memo, _, _, stop = sections(buffer, start)

        cut, has_enough = _due_cut(buffer, start, lookback_days)
        if memo > summary:
            is_lacking = tag != 0 and not has_memo(buffer, start, tag)
            if is_lacking or int32_at(buffer, summary + layout.CUT_AT) != cut:
                result = NEEDS_ARCHIVE
            has_enough = False
        events[RESULT, event], events[AFTER, event] = result, start
        patients[START, slot], patients[STOP, slot] = start, stop
        patients[DUE_CUT, slot] = cut if has_enough else NO_DAY
        cursor[_EVENT], cursor[_CHANGE] = event + 1, change + size
        cursor[_FREE], cursor[_SETTLED] = max(free, stop), _NOT_YET
    return _DONE


@kernel
def _due_cut(buffer: Buffer, start: int, lookback_days: int) -> tuple[int, bool]:
    """The Monday before which claims belong in the archive, and whether there are enough such claims.

    It follows from the ledger alone, so that stored bytes do not depend on where batches were cut. It
    moves once a year, in a week of the patient's own, so that one rescore does not move everyone's.
    """
    summary, memo, _, at, stop = sections(buffer, start)
    if memo == summary and stop - at < MIN_ARCHIVED_CLAIMS * shapes.RECORD_BYTES:
        return NO_DAY, False
    as_of = int32_at(buffer, start + layout.RESCORED_AT)
    last_day = min(int32_at(buffer, start + layout.CEILING_AT), shapes.NO_SERVICE_DAY - 1)
    count, enough_on = 0, shapes.NO_SERVICE_DAY
    while at < stop:
        shape = shapes.shape_at(buffer, at)
        day = shapes.day_in(shape)
        if day > last_day:
            break
        if not shapes.is_hidden(shape):
            count += 1
            as_of = max(as_of, day)
            if count == MIN_ARCHIVED_CLAIMS:
                enough_on = day
        at = shapes.record_end(buffer, at, shape)
    own_week = hash_text(buffer, summary - int32_at(buffer, start + layout.ID_SIZE_AT), summary) >> 24
    cut = as_of - lookback_days - (as_of - lookback_days + 7 * own_week + 3) % DAYS_BETWEEN_CUTS
    return cut, enough_on < cut
