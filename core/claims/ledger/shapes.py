"""The bytes of a claim record.

    key (6 bytes) | shape (8) | size of the tail | rank | cents | birth day | codes | tail | arrival (2)

The key is a hash of the claim's id. The shape gives the day, the small fields, and the sizes of the rest. A
rank is twice the version, plus one for a void. Only some records have a tail:

    flags and number of names (1) | names (6 each) | days of a stay (8) | services | details

Names are the keys of its aliases, of what it replaces, and of its natural key. Four zero bytes part services
from details, which kernels never read. Records are in order of day and key, so the oldest can be cut off into
an archive.
"""

from typing import Final

from core.claims.ledger.raw_bytes import Buffer, load, low_bytes
from core.history.settlement.statements import REVERSAL
from core.ml.kernel import kernel

KEY_BYTES: Final = 6
RECORD_BYTES: Final = 14
"""The least that a record takes."""
MIN_CODE_BYTES: Final = 3
FULL_CODE_BYTES: Final = 6
ARRIVAL_BYTES: Final = 2
_DAY_BIAS: Final = 40_000
NO_SERVICE_DAY: Final = 2**22 - 1 - _DAY_BIAS
"""After every real day."""
SHORT_RANK_SHIFT: Final = 33
"""A version that a table's date gives ends in zeros, which are not stored."""

ALONE, SETTLED, HIDDEN, STANDING = range(4)
"""The kinds of record. A statement that bears on no other is its own claim. Those that do have an order of
arrival, and are HIDDEN behind the SETTLED claims that they add up to, unless one is itself such a claim.
"""

# Where each field starts in a shape.
CODE_COUNT, SETTING, SYSTEM, SEX, ACTION, ROLE, PLAIN, KIND = 22, 30, 33, 36, 38, 41, 43, 44
HAS_BIRTH, CENTS_BYTES, CODE_BYTES, TAIL_SIZE_BYTES, RANK_BYTES, SHORT_RANK = 46, 47, 50, 52, 54, 57

NAME_COUNT_MASK, HAS_STAY, HAS_SERVICES = 63, 64, 128
STAY_BYTES: Final = 8
SHORT_SERVICE_BITS: Final = 27
"""Four bytes hold a service of up to five characters, and eight any other word. The lowest bit says which."""


@kernel
def key_at(buffer: Buffer, at: int) -> int:
    return load(buffer, at) << 16 >> 16


@kernel
def shape_at(buffer: Buffer, record: int) -> int:
    return load(buffer, record + KEY_BYTES)


@kernel
def day_bits(day: int) -> int:
    return day + _DAY_BIAS


@kernel
def day_in(shape: int) -> int:
    return (shape & 0x3FFFFF) - _DAY_BIAS


@kernel
def is_hidden(shape: int) -> bool:
    return shape >> KIND & 3 == HIDDEN


@kernel
def is_negative(shape: int) -> bool:
    return shape >> ACTION & 7 >= REVERSAL


@kernel
def says_who(shape: int) -> bool:
    """Whether it states the patient's sex or birth."""
    return shape & (3 << SEX | 1 << HAS_BIRTH) != 0


@kernel
def code_bytes_in(shape: int) -> int:
    return (shape >> CODE_BYTES & 3) + MIN_CODE_BYTES


@kernel
def rank_start(shape: int) -> int:
    return RECORD_BYTES + (shape >> TAIL_SIZE_BYTES & 3)


@kernel
def cents_start(shape: int) -> int:
    return rank_start(shape) + (shape >> RANK_BYTES & 7)


@kernel
def codes_start(shape: int) -> int:
    return cents_start(shape) + (shape >> CENTS_BYTES & 7) + 4 * (shape >> HAS_BIRTH & 1)


@kernel
def tail_start(shape: int) -> int:
    return codes_start(shape) + (shape >> CODE_COUNT & 255) * code_bytes_in(shape)


@kernel
def tail_size(buffer: Buffer, record: int, shape: int) -> int:
    return low_bytes(load(buffer, record + RECORD_BYTES), shape >> TAIL_SIZE_BYTES & 3)


@kernel
def record_end(buffer: Buffer, record: int, shape: int) -> int:
    arrival = (shape >> KIND + 1 & 1) * ARRIVAL_BYTES
    return record + tail_start(shape) + tail_size(buffer, record, shape) + arrival


@kernel
def rank_at(buffer: Buffer, record: int, shape: int) -> int:
    stored = low_bytes(load(buffer, record + rank_start(shape)), shape >> RANK_BYTES & 7)
    return stored << SHORT_RANK_SHIFT * (shape >> SHORT_RANK & 1)


@kernel
def name_count(buffer: Buffer, record: int, shape: int) -> int:
    """Besides its key."""
    return load(buffer, record + tail_start(shape)) & NAME_COUNT_MASK if shape >> TAIL_SIZE_BYTES & 3 else 0


@kernel
def name_at(buffer: Buffer, record: int, shape: int, number: int) -> int:
    """Number 0 is its key."""
    return key_at(buffer, record + tail_start(shape) + 1 + KEY_BYTES * (number - 1) if number else record)
