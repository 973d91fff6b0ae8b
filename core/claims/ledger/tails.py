"""A claim record's tail: its names, stay and services, and the details that only settlement reads."""

import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple, replace

from core.claims.ledger import shapes
from core.history.days import NO_DAY
from core.history.services import BASE, CHARACTERS, SYSTEM_SHIFT, split_services
from core.history.settlement.statements import OWN, Part, Services

SHORT_SERVICE_UNIT = BASE ** (CHARACTERS - 5)
_STAY = struct.Struct("<2i")
_END_OF_SERVICES = bytes(4)


class _StoredPart(msgspec.Struct, array_like=True, gc=False):
    """Codes and services are positions among the record's own. None is all of them, or the record's value."""

    role: int
    name: int = 0
    cents: int | None = None
    services: list[int] | None = None
    codes: list[int] | None = None
    amount: int = OWN
    charged: int | None = None
    days_before: int | None = 0
    setting: int | None = None
    version: int | None = None
    occurrence: int = 0


class Details(msgspec.Struct, array_like=True, gc=False):
    """`parts` is a number where the record is itself the one part, of that name.

    The record's names are its aliases, then those that it replaces, and then its natural key.
    """

    parts: int | list[_StoredPart] = 0
    provider: int = 0
    has_natural_key: bool = False
    replaced: int = 0


NO_DETAILS = Details()
_PART_DEFAULTS, _DEFAULTS = astuple(_StoredPart(0)), astuple(NO_DETAILS)
_encode_details = msgspec.msgpack.Encoder().encode
_decode_details = msgspec.msgpack.Decoder(Details).decode


class Tail(NamedTuple):
    names: tuple[int, ...] = ()
    admission: int = NO_DAY
    discharge: int = NO_DAY
    services: Services = ()
    details: Details = NO_DETAILS


def pack_tail(
    names: Sequence[int],
    admission: int,
    discharge: int,
    services: Services,
    details: Details,
) -> bytes:
    flags, pieces = len(names), [name.to_bytes(shapes.KEY_BYTES, "little", signed=True) for name in names]
    if admission != NO_DAY or discharge != NO_DAY:
        flags |= shapes.HAS_STAY
        pieces.append(_STAY.pack(admission, discharge))
    if services:
        flags |= shapes.HAS_SERVICES
        pieces.append(_service_bytes(services))
    if details is not NO_DETAILS and details != NO_DETAILS:
        pieces += [_END_OF_SERVICES] * bool(services)
        pieces.append(_encode_details(_trimmed(list(astuple(details)), _DEFAULTS)))
    return b"".join([flags.to_bytes(), *pieces]) if pieces else b""


def parse_tail(tail: bytes) -> Tail:
    if not tail:
        return Tail()
    flags, admission, discharge, words = tail[0], NO_DAY, NO_DAY, []
    at = 1 + shapes.KEY_BYTES * (flags & shapes.NAME_COUNT_MASK)
    names = (tail[start : start + shapes.KEY_BYTES] for start in range(1, at, shapes.KEY_BYTES))
    keys = tuple(int.from_bytes(name, "little", signed=True) for name in names)
    if flags & shapes.HAS_STAY:
        (admission, discharge), at = _STAY.unpack_from(tail, at), at + shapes.STAY_BYTES
    while flags & shapes.HAS_SERVICES and at < len(tail):
        width = 8 if tail[at] & 1 else 4
        word, at = int.from_bytes(tail[at : at + width], "little", signed=width == 8) >> 1, at + width
        if not word:
            break
        system, characters = divmod(word, 1 << shapes.SHORT_SERVICE_BITS)
        words.append(word if width == 8 else system << SYSTEM_SHIFT | characters * SHORT_SERVICE_UNIT)
    details = _decode_details(tail[at:]) if at < len(tail) else NO_DETAILS
    return Tail(keys, admission, discharge, tuple(split_services(words)), details)


@lru_cache(maxsize=50_000)
def _service_bytes(services: Services) -> bytes:
    return b"".join(_word_bytes(word) for words in services for word in words)


@lru_cache(maxsize=200_000)
def _word_bytes(word: int) -> bytes:
    characters, rest = divmod(word % (1 << SYSTEM_SHIFT), SHORT_SERVICE_UNIT)
    if word < 0 or rest:
        return struct.pack("<q", word << 1 | 1)
    return struct.pack("<I", (word >> SYSTEM_SHIFT << shapes.SHORT_SERVICE_BITS | characters) << 1)


def store_parts(parts: Iterable[Part], whole: Part) -> list[Any]:
    return [
        _trimmed(
            [
                part.role,
                part.name,
                part.cents,
                None if part.services == whole.services else list(map(whole.services.index, part.services)),
                None if part.codes == whole.codes else list(map(whole.codes.index, part.codes)),
                part.amount,
                part.charged,
                None if part.day == NO_DAY else whole.day - part.day,
                None if part.setting == whole.setting else part.setting,
                None if part.version == whole.version else part.version,
                part.occurrence,
            ],
            _PART_DEFAULTS,
        )
        for part in parts
    ]


def _trimmed(fields: list[Any], defaults: tuple[Any, ...]) -> list[Any]:
    """Without the last fields that have their defaults."""
    count = len(fields)
    while count > 1 and fields[count - 1] == defaults[count - 1]:
        count -= 1
    return fields[:count]


def restore_parts(stored: int | list[_StoredPart], whole: Part) -> tuple[Part, ...]:
    """`whole` has the record's own fields and role."""
    if isinstance(stored, int):
        return (replace(whole, name=stored),)
    return tuple(
        Part(
            part.role,
            part.name,
            whole.version if part.version is None else part.version,
            NO_DAY if part.days_before is None else whole.day - part.days_before,
            whole.setting if part.setting is None else part.setting,
            part.cents,
            whole.codes if part.codes is None else tuple(whole.codes[at] for at in part.codes),
            whole.services if part.services is None else tuple(whole.services[at] for at in part.services),
            part.amount,
            part.charged,
            part.occurrence,
        )
        for part in stored
    )
