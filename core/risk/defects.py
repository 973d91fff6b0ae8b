"""Each group's sequence under a target's case and control automata."""

from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.ml.kernel import borrowing_kernel, inline_kernel, kernel
from core.risk import columns, memo_format
from core.risk.encoding import Encoded
from core.risk.forward import (
    MAX_GAP,
    ONE,
    Paths,
    join_paths,
    room_for_paths,
    run_forward,
    start_in_first_states,
    start_paths,
)
from core.risk.memo_format import MemoIndex, Section, read_varint, unzigzag_in_kernel, zigzag
from core.risk.pfsa import EXACT, FINE, Bank, Pfsa, bank_of
from core.risk.sequence_features import add_aggregates
from core.risk.weekly import Weekly

ALPHABET: Final = 3
_NOT_SAVED = np.empty(0, np.int64), np.empty(0, np.int64)

Pairs = list[tuple[Pfsa, Pfsa]]
"""For each group, its control automaton and its case automaton."""


class Automata(NamedTuple):
    """Those that are `cached` start in state 0, as they did when their symbols were counted, and their costs
    add up exactly. So all that matters of the past is one state and one number. The others start from the
    stationary distribution, as the published llk does.
    """

    bank: Bank
    first_by_sex: NDArray[np.int64]
    cached: bool
    groups: int

    @property
    def arrays(self) -> tuple[Any, ...]:
        """A plain tuple is the quickest to hand to a kernel."""
        return *self.bank, self.first_by_sex, self.cached, self.groups

    @classmethod
    def of(cls, strata: list[Pairs], stratum_by_sex: list[int], cached: bool) -> "Automata":
        bank = bank_of(
            [pfsa for pairs in strata for pair in pairs for pfsa in pair], EXACT if cached else FINE
        )
        groups = len(strata[0])
        return cls(bank, np.array(stratum_by_sex, np.int64) * 2 * groups, cached, groups)


def add_defects(encoded: Encoded, automata: Automata, target: int, rows: NDArray[np.int64]) -> None:
    """Overwrite these rows' defect and abs_neg columns, and their aggregates, with this target's.

    Each row must have an observed week.
    """
    weekly = encoded.weekly
    sequences = weekly.starts, weekly.masks, weekly.resume_at, *encoded.memos, encoded.sex
    _run(sequences, weekly.longest, target, rows, automata.arrays, encoded.features, _NOT_SAVED)


def forward_states(
    weekly: Weekly,
    memos: MemoIndex,
    automata: Automata,
    target: int,
    sex: NDArray[np.uint8],
    rows: NDArray[np.int64],
) -> Section:
    """The states after the last week, as a memo holds them. Only `rows`, which are in order, have any."""
    numbers, starts = np.empty(2 * automata.groups * len(rows), np.int64), np.zeros(len(sex) + 1, np.int64)
    sequences = weekly.starts, weekly.masks, weekly.resume_at, *memos, sex
    _run(sequences, weekly.longest, target, rows, automata.arrays, np.empty((0, 0)), (numbers, starts))
    return Section(numbers, np.maximum.accumulate(starts))


@inline_kernel
def _tokenise(
    masks: NDArray[np.int64], begin: int, end: int, tokens: NDArray[np.uint8], ends: NDArray[np.int64]
) -> tuple[int, int]:
    """Write the tokens of a group that never occurs, and the mask of the week that each ends on.

    Returns the number of tokens, and of observed weeks.
    """
    count = length = gap = 0
    for at in range(np.uint64(begin), np.uint64(end)):
        mask = masks[at]
        if mask >= 0:
            length += 1
            tokens[np.uint64(count)] = gap * ALPHABET + (2 if mask else 0)
            ends[np.uint64(count)] = mask
            ended = (mask != 0) | (gap == MAX_GAP)
            count += ended
            gap = 0 if ended else gap + 1
    return count + (gap > 0), length


@inline_kernel
def _load_paths(
    data: NDArray[np.uint8], at: int, quantum: float, bounds: NDArray[np.int64], paths: Paths
) -> None:
    """Read each automaton's forward state from a memo into its one path."""
    first_path, states, bits, _ = paths
    units = 0
    for automaton in range(np.uint64(len(first_path) - 1)):
        first, size = bounds[automaton], np.uint64(bounds[automaton + ONE] - bounds[automaton])
        number, at = read_varint(data, at)
        step = np.uint64(number) // size
        units += unzigzag_in_kernel(int(np.int64(step)))
        states[automaton] = first + np.int64(np.uint64(number) - step * size)
        bits[automaton] = units * quantum


@inline_kernel
def _save_paths(
    numbers: NDArray[np.int64], at: int, quantum: float, bounds: NDArray[np.int64], paths: Paths
) -> int:
    """Returns where the numbers end."""
    first_path, states, bits, _ = paths
    units, units_a_bit = 0, 1 / quantum
    for automaton in range(np.uint64(len(first_path) - 1)):
        first, size = bounds[automaton], bounds[automaton + ONE] - bounds[automaton]
        previous, units = units, int(np.int64(bits[automaton] * units_a_bit))
        numbers[np.uint64(at) + automaton] = zigzag(units - previous) * size + states[automaton] - first
    return at + len(first_path) - 1


@kernel
def _run(
    sequences: Any,
    longest: int,
    target: int,
    rows: NDArray[np.int64],
    automata: Any,
    features: Any,
    saved: Any,
) -> None:
    """Writes `saved` if it has rows, and else `features`."""
    tokens, ends = np.empty(longest + 1, np.uint8), np.empty(longest + 1, np.int64)
    paths = room_for_paths(2 * automata[-1], len(automata[1]))
    _run_rows(sequences, target, rows, automata, features, saved, tokens, ends, paths)


@borrowing_kernel
def _run_rows(
    sequences: Any,
    target: int,
    rows: NDArray[np.int64],
    automata: Any,
    features: NDArray[np.float64],
    saved: Any,
    tokens: NDArray[np.uint8],
    ends: NDArray[np.int64],
    paths: Paths,
) -> None:
    starts, masks, resume_at, data, fields, sex = sequences
    first_state, start, following, cost, quantum, first_by_sex, cached, groups = automata
    bits, (numbers, number_starts), written = paths[2], saved, 0
    for row in rows:
        bounds = first_state[first_by_sex[sex[row]] :]
        count, length = _tokenise(masks, starts[row] + max(resume_at[row], 0), starts[row + 1], tokens, ends)
        if cached:
            start_in_first_states(bounds, paths)
        else:
            start_paths(bounds, paths)
        if resume_at[row] >= 0:
            if not fields[row, memo_format.STATES + target]:
                raise ValueError("a memo has no states for a diagnosed target")
            _load_paths(data, fields[row, memo_format.STATES + target], quantum, bounds, paths)
            length += fields[row, memo_format.OBSERVED]
        run_forward(start, following, cost, quantum, bounds, tokens[:count], ends, paths)
        join_paths(start, quantum, bounds, paths, True)
        if len(number_starts):
            written = number_starts[row + 1] = _save_paths(numbers, written, quantum, bounds, paths)
            continue
        for group in range(np.uint64(groups)):
            # Rounded, so that sequences which fit equally well get one value, and no tree splits on noise.
            control = np.float64(np.float32(bits[group + group] / length))
            case = np.float64(np.float32(bits[group + group + ONE] / length))
            features[row, np.uint64(columns.BY_GROUP + columns.DEFECT * groups) + group] = control - case
            features[row, np.uint64(columns.BY_GROUP + columns.ABS_NEG * groups) + group] = control
        for kind in range(columns.DEFECT, columns.ABS_NEG + 1):
            add_aggregates(features, row, kind, groups)
