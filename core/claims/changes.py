"""Events as the bytes that the ledger's kernels read. This runs for every claim, so it does little."""

import struct
from collections.abc import Sequence
from typing import Final

from core.claims.codes import SYSTEMS, pack_code
from core.claims.days import EPOCH_ORDINAL, MILLISECONDS_A_DAY, NEVER, NO_DAY, day_of
from core.claims.histories import SETTINGS
from core.claims.ledger import MEMBER, VOID_DAY
from core.claims.members import SEX_NUMBERS, attribute_text, covered_spans
from core.events import Claim, Member, Rescore

Change = Claim | Member | Rescore

# A change is these words, then `TEXT_SIZE` bytes (a claim's id, or a member record), then a word a code.
KIND, SLOT, TEXT_SIZE, CODE_COUNT, RANK, DAY, SETTING, SYSTEM, SEX, BIRTH, CENTS = range(0, 88, 8)
CHANGE_BYTES: Final = CENTS + 8
CLAIM, MEMBER_RECORD, RESCORE, NOTHING = range(4)
UNKNOWN_CENTS: Final = -(2**62)
BLANK_CODE: Final = -1

_pack = struct.Struct(f"<{CHANGE_BYTES // 8}q").pack
_SETTING_NUMBERS = {setting: number for number, setting in enumerate(SETTINGS)}
_MOST_CACHED_CODES = 200_000
_FUTURE = "is more than a day after the record's timestamp"


class _PackedCodes(dict[str, bytes]):
    def __init__(self, system: str) -> None:
        self._system = system

    def __missing__(self, text: str) -> bytes:
        if len(self) >= _MOST_CACHED_CODES:
            self.clear()
        code = pack_code(self._system, text)
        self[text] = packed = struct.pack("<q", BLANK_CODE if code is None else code)
        return packed


_SYSTEMS = {system: (number, _PackedCodes(system).__getitem__) for number, system in enumerate(SYSTEMS)}


def rank_of(event: Claim | Member) -> int:
    return event.version * 2 + (event.status == "void")


def encode_changes(
    events: Sequence[Change], slots: Sequence[int], timestamps: Sequence[int]
) -> tuple[bytes, dict[int, str]]:
    """The changes, and by position the causes for which events are refused. Those change nothing."""
    parts: list[bytes] = []
    refused = {}
    for position, (event, slot, timestamp) in enumerate(zip(events, slots, timestamps, strict=True)):
        tomorrow = timestamp // MILLISECONDS_A_DAY + 1
        cause = _ENCODERS[event.type](event, slot, tomorrow, parts)  # type: ignore[operator]
        if cause:
            refused[position] = cause
            parts.append(_change(NOTHING, slot))
    return b"".join(parts), refused


def _change(kind: int, slot: int, text: bytes = b"", rank: int = 0, day: int = NO_DAY) -> bytes:
    return _pack(kind, slot, len(text), 0, rank, day, 0, 0, 0, NO_DAY, UNKNOWN_CENTS) + text


def _encode_claim(claim: Claim, slot: int, tomorrow: int, parts: list[bytes]) -> str | None:
    claim_id = claim.claim_id.encode()
    if claim.status == "void":
        parts.append(_change(CLAIM, slot, claim_id, rank_of(claim), VOID_DAY))
        return None
    served, codes, paid, born = claim.service_date, claim.codes, claim.paid, claim.birth_date
    if served is None:
        return "service_date: Field required, unless the claim is void"
    day = served.toordinal() - EPOCH_ORDINAL
    if day > tomorrow:
        return f"service_date: {_FUTURE}"
    if claim.system is None and any(map(str.strip, codes)):
        return "system: Field required, since the claim has codes"
    system, packed_code = _SYSTEMS[claim.system or SYSTEMS[0]]
    fields = _pack(
        CLAIM,
        slot,
        len(claim_id),
        len(codes),
        claim.version * 2,
        day,
        _SETTING_NUMBERS[claim.setting],
        system,
        SEX_NUMBERS[claim.sex],
        NO_DAY if born is None else born.toordinal() - EPOCH_ORDINAL,
        UNKNOWN_CENTS if paid is None else round(paid * 100),
    )
    parts += (fields, claim_id, *map(packed_code, codes))
    return None


def _encode_member(member: Member, slot: int, tomorrow: int, parts: list[bytes]) -> str | None:
    rank = rank_of(member)
    if member.status == "void":
        member = Member(patient_id=member.patient_id)
    if any(span.end and span.end < span.start for span in member.coverage):
        return "coverage: a span ends before it starts"
    spans = covered_spans(member)
    birth, death = day_of(member.birth_date), day_of(member.death_date, NEVER)
    record = MEMBER.pack(rank, SEX_NUMBERS[member.sex], birth, death, len(spans))
    record += b"".join(struct.pack("<2i", *span) for span in spans) + attribute_text(member)
    parts.append(_change(MEMBER_RECORD, slot, record, rank))
    return None


def _encode_rescore(rescore: Rescore, slot: int, tomorrow: int, parts: list[bytes]) -> str | None:
    day = day_of(rescore.as_of)
    if day > tomorrow:
        return f"as_of: {_FUTURE}"
    parts.append(_change(RESCORE, slot, day=day))
    return None


_ENCODERS = {"claim": _encode_claim, "member": _encode_member, "rescore": _encode_rescore}
