"""From ledgers to the histories that models score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.claims.ledger import layout, shapes
from core.claims.ledger.changes import UNKNOWN_CENTS
from core.claims.ledger.layout import int32_at, sections
from core.claims.ledger.parsed import cents_and_birth
from core.claims.ledger.raw_bytes import Buffer, copy, load, low_bytes, low_int32, padded_buffer
from core.claims.ledger.tails import SHORT_SERVICE_UNIT
from core.history.codes import CHARACTER_BITS, SYSTEM_SHIFT, UNREADABLE
from core.history.days import NEVER, NO_DAY
from core.history.histories import Histories
from core.history.scorers import Memos
from core.history.services import SYSTEM_SHIFT as SERVICE_SYSTEM_SHIFT
from core.history.settlement.statements import ICD_9, ICD_10_CM, ICD_10_FROM, OTHER, UNDECIDED
from core.ml.kernel import borrowing_kernel, inline_kernel, kernel
from core.ml.ragged import starts_of


class ScoringRows(NamedTuple):
    histories: Histories
    as_of: NDArray[np.int32]
    memos: Memos


def read_ledgers(
    buffer: Buffer, starts: NDArray[np.int64], since: NDArray[np.int32], lookback_days: int
) -> tuple[Histories, NDArray[np.int32], NDArray[np.int32]]:
    """A row for the ledger at each start, its `as_of`, and the day of its first claim or NEVER.

    A row leaves out the claims that are before both its `since` and the look-back.
    """
    count = len(starts)
    record_bytes, member_bytes = _measure(buffer, starts)
    max_claims, max_spans = record_bytes // shapes.RECORD_BYTES, member_bytes // 8 + count
    as_of, first_day, birth_day, death_day = np.empty((4, count), np.int32)
    span_starts, attribute_starts, claim_starts = np.zeros((3, count + 1), np.int64)
    service_day, received_day, admission_day, discharge_day = np.empty((4, max_claims), np.int32)
    code_starts, service_starts = np.empty((2, max_claims + 1), np.int64)
    codes, services = np.empty((2, record_bytes // shapes.MIN_CODE_BYTES), np.int64)
    first_days, last_days = np.empty((2, max_spans), np.int32)
    room = Histories(
        np.empty(count, np.uint8),
        birth_day,
        death_day,
        span_starts,
        first_days,
        last_days,
        attribute_starts,
        np.empty(member_bytes, np.uint8),
        claim_starts,
        service_day,
        received_day,
        np.empty(max_claims, np.uint8),
        np.empty(max_claims),
        code_starts,
        codes,
        service_starts,
        services,
        admission_day,
        discharge_day,
    )
    claims, code_count, service_count, spans, attribute_size = _read(
        buffer, starts, since, lookback_days, as_of, first_day, *room
    )
    histories = Histories(
        *room[:4],
        first_days[:spans],
        last_days[:spans],
        attribute_starts,
        room.attribute_bytes[:attribute_size],
        claim_starts,
        service_day[:claims],
        received_day[:claims],
        room.setting[:claims],
        room.paid[:claims],
        code_starts[: claims + 1],
        codes[:code_count],
        service_starts[: claims + 1],
        services[:service_count],
        admission_day[:claims],
        discharge_day[:claims],
    )
    return histories, as_of, first_day


def read_values(values: Sequence[bytes], since: int = NO_DAY) -> ScoringRows:
    """By default with all the claims that they hold, and never with memos."""
    days = np.full(len(values), since, np.int32)
    histories, as_of, _ = read_ledgers(padded_buffer(values), _starts(values), days, 0)
    return ScoringRows(histories, as_of, Memos.none(len(values)))


def identities(values: Sequence[bytes]) -> list[list[int]]:
    """The sex, birth day and first service day of each whole ledger."""
    return list(_identities(padded_buffer(values), _starts(values)).tolist())


def _starts(values: Sequence[bytes]) -> NDArray[np.int64]:
    return starts_of(list(map(len, values)))[:-1]


@kernel
def _identities(buffer: Buffer, starts: NDArray[np.int64]) -> NDArray[np.int64]:
    found, live = np.empty((len(starts), 3), np.int64), np.empty(len(buffer) // shapes.RECORD_BYTES, np.int64)
    for row in range(len(starts)):
        _, _, found[row, 0], found[row, 1], found[row, 2] = _survey(buffer, starts[row], live)
    return found


@kernel
def _measure(buffer: Buffer, starts: NDArray[np.int64]) -> tuple[int, int]:
    record_bytes = member_bytes = 0
    for start in starts:
        _, _, member, records, stop = sections(buffer, start)
        record_bytes += stop - records
        member_bytes += records - member
    return record_bytes, member_bytes


@borrowing_kernel
def _survey(buffer: Buffer, start: int, live: NDArray[np.int64]) -> tuple[int, int, int, int, int]:
    """Put where each live claim starts in `live`. Returns their number, `as_of`, and who the patient is.

    A sex or birth day that the member record lacks is that of the latest claim that states one.
    """
    summary, memo, member, record, stop = sections(buffer, start)
    has_member, as_of = record > member, int32_at(buffer, start + layout.RESCORED_AT)
    last_day = min(int32_at(buffer, start + layout.CEILING_AT), shapes.NO_SERVICE_DAY - 1)
    # Each has the claim's day in its high half, so that the greatest is the latest.
    dated_sex, dated_birth, count, first_day = NO_DAY << 32, NO_DAY << 32, 0, NEVER
    while record < stop:
        shape = shapes.shape_at(buffer, record)
        day = shapes.day_in(shape)
        if day > last_day:
            break
        if not shapes.is_hidden(shape):
            live[count], count = record, count + 1
            as_of, first_day = max(as_of, day), min(first_day, day)
            if shapes.says_who(shape):
                sex, birth = shape >> shapes.SEX & 3, cents_and_birth(buffer, record, shape)[1]
                if sex:
                    dated_sex = max(dated_sex, day << 32 | sex)
                if birth != NO_DAY:
                    dated_birth = max(dated_birth, day << 32 | birth - NO_DAY)
        record = shapes.record_end(buffer, record, shape)
    sex, birth = low_int32(dated_sex), low_int32(dated_birth) + NO_DAY
    if memo > summary:
        sex = int32_at(buffer, summary + layout.SUMMARY_SEX_AT)
        birth = int32_at(buffer, summary + layout.SUMMARY_BIRTH_AT)
        first_day = int32_at(buffer, summary + layout.FIRST_DAY_AT)
    if has_member and int32_at(buffer, member + layout.MEMBER_SEX_AT):
        sex = int32_at(buffer, member + layout.MEMBER_SEX_AT)
    if has_member and int32_at(buffer, member + layout.MEMBER_BIRTH_AT) != NO_DAY:
        birth = int32_at(buffer, member + layout.MEMBER_BIRTH_AT)
    return count, as_of, sex, birth, first_day


@kernel
def _read(
    buffer: Buffer,
    starts: NDArray[np.int64],
    since: NDArray[np.int32],
    lookback_days: int,
    as_of: NDArray[np.int32],
    first_day: NDArray[np.int32],
    *columns: NDArray[np.generic],
) -> tuple[int, int, int, int, int]:
    """Fill the columns, and return the numbers of claims, codes, services, spans and bytes of attributes."""
    # Arrays are handed to a kernel faster than a named tuple of them.
    to = Histories(*columns)  # type: ignore[arg-type]
    live = np.empty(len(to.service_day), np.int64)
    _read_rows(buffer, starts, since, lookback_days, as_of, first_day, to, live)
    claims = to.claim_starts[-1]
    return (
        claims,
        to.code_starts[claims],
        to.service_starts[claims],
        to.span_starts[-1],
        to.attribute_starts[-1],
    )


@borrowing_kernel
def _read_rows(
    buffer: Buffer,
    starts: NDArray[np.int64],
    since: NDArray[np.int32],
    lookback_days: int,
    as_of: NDArray[np.int32],
    first_day: NDArray[np.int32],
    to: Histories,
    live: NDArray[np.int64],
) -> None:
    claim = to.code_starts[0] = to.service_starts[0] = 0
    for row in range(len(starts)):
        count, as_of[row], to.sex[row], to.birth_day[row], first_day[row] = _survey(buffer, starts[row], live)
        needed, first = min(since[row], as_of[row] - lookback_days), count
        while first and shapes.day_in(shapes.shape_at(buffer, live[first - 1])) >= needed:
            first -= 1
        for position in range(first, count):
            _read_claim(buffer, live[position], to, np.uint64(claim))
            claim += 1
        to.claim_starts[row + 1] = claim
        _read_member(buffer, starts[row], first_day[row], to, row)


@inline_kernel
def _read_claim(buffer: Buffer, record: int, to: Histories, claim: np.uint64) -> None:
    shape, code, service = shapes.shape_at(buffer, record), to.code_starts[claim], to.service_starts[claim]
    day, cents = shapes.day_in(shape), cents_and_birth(buffer, record, shape)[0]
    system, width = shape >> shapes.SYSTEM & 7, shapes.code_bytes_in(shape)
    at, tail = record + shapes.codes_start(shape), record + shapes.tail_start(shape)
    if system == UNDECIDED:
        system = ICD_10_CM if day >= ICD_10_FROM else ICD_9
    elif system == OTHER:
        to.codes[code], code, at = UNREADABLE, code + 1, tail
    while at < tail:
        characters = low_bytes(load(buffer, at), width) << 8 * (shapes.FULL_CODE_BYTES - width)
        to.codes[np.uint64(code)] = system << SYSTEM_SHIFT | characters >> CHARACTER_BITS
        code, at = code + 1, at + width

    to.received_day[claim] = to.admission_day[claim] = to.discharge_day[claim] = NO_DAY
    flags = load(buffer, tail) if shape >> shapes.TAIL_SIZE_BYTES & 3 else 0
    at = tail + 1 + shapes.KEY_BYTES * (flags & shapes.NAME_COUNT_MASK)
    if flags & shapes.HAS_STAY:
        to.admission_day[claim], to.discharge_day[claim] = int32_at(buffer, at), load(buffer, at) >> 32
        at += shapes.STAY_BYTES
    if flags & shapes.HAS_SERVICES:
        service = _read_services(
            buffer, at, tail + shapes.tail_size(buffer, record, shape), to.services, service
        )
    to.service_day[claim], to.setting[claim] = day, shape >> shapes.SETTING & 7
    to.paid[claim] = np.nan if cents == UNKNOWN_CENTS else cents / 100
    to.code_starts[claim + np.uint64(1)], to.service_starts[claim + np.uint64(1)] = code, service


@inline_kernel
def _read_services(buffer: Buffer, at: int, stop: int, services: NDArray[np.int64], count: int) -> int:
    while at < stop and low_bytes(load(buffer, at), 4):
        word = load(buffer, at)
        if word & 1:
            services[count], at = word >> 1, at + 8
        else:
            word = low_bytes(word, 4) >> 1
            characters = (word & (1 << shapes.SHORT_SERVICE_BITS) - 1) * SHORT_SERVICE_UNIT
            services[count], at = (
                word >> shapes.SHORT_SERVICE_BITS << SERVICE_SYSTEM_SHIFT | characters,
                at + 4,
            )
        count += 1
    return count


@inline_kernel
def _read_member(buffer: Buffer, start: int, first_claim: int, to: Histories, row: int) -> None:
    _, _, member, records, _ = sections(buffer, start)
    span, attribute_size = to.span_starts[row], to.attribute_starts[row]
    to.death_day[row], stated, at = NEVER, 0, member + layout.MEMBER_BYTES
    if records > member:
        to.death_day[row] = int32_at(buffer, member + layout.MEMBER_DEATH_AT)
        stated = int32_at(buffer, member + layout.MEMBER_SPANS_AT)
        attributes = at + 8 * stated
        stop = attributes + int32_at(buffer, member + layout.ATTRIBUTES_SIZE_AT)
        attribute_size = copy(to.attribute_bytes, attribute_size, buffer, attributes, stop)
    for number in range(max(stated, 1)):
        first = int32_at(buffer, at + 8 * number) if stated else NO_DAY
        last = load(buffer, at + 8 * number) >> 32 if stated else NEVER
        first = first_claim if first == NO_DAY else first
        if first <= last and first != NEVER:
            to.span_first_day[span], to.span_last_day[span] = first, last
            span += 1
    to.span_starts[row + 1], to.attribute_starts[row + 1] = span, attribute_size
