"""The bytes of a memo: sections of varints, each led by its size.

    head | findings | a section of forward states for each target | masks

- The head has the settled week, the first week with a claim, the weeks from that one to the last with a
  mask, those observed up to the settled one, and a checksum of the sex and coverage behind the states.
- A finding is a day, and twice a target plus one if that day made the diagnosis.
- An automaton of n states has `step * n + state`. The step is its cost less that of the automaton before, in
  units of their bank's quantum. A diagnosed target's section is empty.
- A mask follows its week, less the week before. It is turned left by one, so that its top bit, which
  nearly every week has, comes first and the number is short.

Days, steps and the head's weeks may be negative, and are zigzag coded. Scoring from a state reads no mask.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.history.days import NEVER, NO_DAY
from core.history.scorers import Memos
from core.ml.kernel import borrowing_kernel, inline_kernel, kernel
from core.ml.ragged import starts_of

SETTLED, FIRST, SPAN, OBSERVED, CHECKSUM, FINDINGS, FINDINGS_END, MASKS, MASKS_END, STATES = range(10)
"""The columns of an index. From FINDINGS on they are offsets, and target t's is at `STATES + t`."""
_MAX_VARINT_BYTES: Final = 9


class Section(NamedTuple):
    """Row `r` has `numbers[starts[r]:starts[r + 1]]`. None is negative."""

    numbers: NDArray[np.int64]
    starts: NDArray[np.int64]


class MemoIndex(NamedTuple):
    """Memos, and for each row where its sections are. An empty memo was settled before every week."""

    data: NDArray[np.uint8]
    fields: NDArray[np.int64]

    @classmethod
    def of(cls, memos: Memos, targets: int) -> "MemoIndex":
        fields = np.zeros((len(memos.starts), STATES + targets), np.int64)
        _read_fields(*memos, fields)
        return cls(memos.data, fields)

    def take(self, rows: NDArray[np.int64] | slice) -> "MemoIndex":
        return MemoIndex(self.data, self.fields[rows])

    def without_states(self) -> "MemoIndex":
        """So that every week is read from the masks."""
        fields = self.fields.copy()
        fields[:, CHECKSUM] = -1
        return MemoIndex(self.data, fields)


@inline_kernel
def read_varint(data: NDArray[np.uint8], at: int) -> tuple[int, int]:
    """The number, and where the next one starts."""
    number = shift = 0
    while True:
        byte = np.int64(data[np.uint64(at)])
        number |= int(byte & 127) << shift
        at, shift = at + 1, shift + 7
        if byte < 128:
            return number, at


@inline_kernel
def zigzag(number: int) -> int:
    return number << 1 ^ number >> 63


def unzigzag(number: int) -> int:
    return number >> 1 ^ -(number & 1)


@inline_kernel
def shorten_mask(mask: int, groups: int) -> int:
    return (mask & (1 << groups) - 1) << 1 | mask >> groups & 1


def restore_mask(number: int, groups: int) -> int:
    return number >> 1 | (number & 1) << groups


unzigzag_in_kernel, restore_mask_in_kernel = inline_kernel(unzigzag), inline_kernel(restore_mask)


@kernel
def read_numbers(data: NDArray[np.uint8], at: int, end: int) -> NDArray[np.int64]:
    numbers, count = np.empty(end - at, np.int64), 0
    while at < end:
        numbers[count], at = read_varint(data, at)
        count += 1
    return numbers[:count]


@borrowing_kernel
def _read_fields(
    data: NDArray[np.uint8], starts: NDArray[np.int64], stops: NDArray[np.int64], fields: NDArray[np.int64]
) -> None:
    targets = fields.shape[1] - STATES
    for row in range(len(starts)):
        if starts[row] == stops[row]:
            fields[row, SETTLED], fields[row, FIRST] = NO_DAY // 7, NEVER
            continue
        _, at = read_varint(data, starts[row])
        for column in range(FINDINGS):
            number, at = read_varint(data, at)
            fields[row, column] = unzigzag_in_kernel(number) if column <= FIRST else number
        for section in range(targets + 2):
            size, at = read_varint(data, at)
            if section == 0:
                fields[row, FINDINGS], fields[row, FINDINGS_END] = at, at + size
            elif section <= targets:
                fields[row, STATES + section - 1] = at if size else 0
            else:
                fields[row, MASKS], fields[row, MASKS_END] = at, at + size
            at += size
            # The kernels check no bounds.
            if at > stops[row] or (at == stops[row]) != (section > targets):
                raise ValueError("a memo is damaged, or is another model's")


def join_sections(sections: Sequence[Section], kept: NDArray[np.bool_], old_masks: Memos) -> Memos:
    """A memo for each row; an empty one where not `kept`. The last section opens with the `old_masks`."""
    numbers = sum(section.starts[1:] for section in sections) + len(sections) * np.arange(1, len(kept) + 1)
    bounds = starts_of(old_masks.stops - old_masks.starts)
    bounds[1:] += _MAX_VARINT_BYTES * numbers
    data, stops, nothing = np.empty(bounds[-1], np.uint8), bounds[:-1].copy(), Memos.none(len(kept))
    for section in sections:
        old = old_masks if section is sections[-1] else nothing
        _append_section(data, stops, section.numbers, section.starts, old.data, old.starts, old.stops)
    return Memos(data, bounds[:-1], np.where(kept, stops, bounds[:-1]))


@inline_kernel
def _write_varint(data: NDArray[np.uint8], at: int, number: int) -> int:
    while number > 127:
        data[np.uint64(at)] = number & 127 | 128
        at, number = at + 1, number >> 7
    data[np.uint64(at)] = number
    return at + 1


@borrowing_kernel
def _append_section(
    data: NDArray[np.uint8],
    stops: NDArray[np.int64],
    numbers: NDArray[np.int64],
    starts: NDArray[np.int64],
    old: NDArray[np.uint8],
    old_starts: NDArray[np.int64],
    old_stops: NDArray[np.int64],
) -> None:
    for row in range(len(stops)):
        own = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        size = old_stops[row] - old_starts[row]
        for item in own:
            size += _varint_size(numbers[item])
        at = _write_varint(data, stops[row], size)
        for byte in range(np.uint64(old_stops[row] - old_starts[row])):
            data[np.uint64(at) + byte] = old[np.uint64(old_starts[row]) + byte]
        at += old_stops[row] - old_starts[row]
        for item in own:
            at = _write_varint(data, at, numbers[item])
        stops[row] = at


@inline_kernel
def _varint_size(number: int) -> int:
    size = 1
    while number > 127:
        size, number = size + 1, number >> 7
    return size
