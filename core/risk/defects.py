"""Each group's sequence under a target's case and control automata, and the cache that spares reruns.

A row's cache is 32-bit words: its sex, a bit for each target whose results it holds, the weekly masks
that they were computed from, and each automaton's llk. It checks itself against the row, so a stale or
empty one gives the same features, and what is left in it depends on the row alone.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.kernel import kernel
from core.risk import columns
from core.risk.encoding import Encoded
from core.risk.pfsa import MAX_GAP, Bank, Paths, Pfsa, bank_of, bits
from core.risk.sequence_features import add_aggregates

ALPHABET: Final = 3
CONTROL, CASE = 0, 1
_SEX, _HELD, _MASKS = range(3)
_MASK_BITS = 31

Pairs = list[tuple[Pfsa, Pfsa]]
"""For each group, its control automaton and its case automaton."""


class Automata(NamedTuple):
    bank: Bank
    first_by_sex: NDArray[np.int64]

    @classmethod
    def of(cls, strata: list[Pairs], stratum_by_sex: list[int]) -> "Automata":
        bank = bank_of([pfsa for pairs in strata for pair in pairs for pfsa in pair])
        return cls(bank, np.array(stratum_by_sex, np.int64) * 2 * len(strata[0]))


class Reruns(NamedTuple):
    """The rows' sequences as tokens, and what their caches lack."""

    tokens: NDArray[np.uint8]  # for a group that never occurs
    masks: NDArray[np.int64]  # of the week that each token ends on
    sizes: NDArray[np.int64]  # rows by (tokens, symbols, groups that occur, groups changed, targets held)
    llks: NDArray[np.float32]  # a view of the caches


def cache_words(groups: int, targets: int, lookback_weeks: int) -> int:
    return _first_result(groups, lookback_weeks) + 2 * groups * targets


def _first_result(groups: int, lookback_weeks: int) -> int:
    return _MASKS + lookback_weeks * (1 + groups // _MASK_BITS)


def plan_reruns(
    encoded: Encoded, groups: int, wanted: NDArray[np.bool_], caches: NDArray[np.int32]
) -> Reruns:
    """Call `add_defects` next for each row and target in `wanted`: the caches now claim to hold those."""
    shape = encoded.weeks.shape
    reruns = Reruns(
        np.empty(shape, np.uint8),
        np.empty(shape, np.int64),
        np.empty((shape[0], 5), np.int64),
        caches.view(np.float32),
    )
    _plan(encoded.weeks, encoded.sex, groups, _first_result(groups, shape[1]), wanted, caches, reruns)
    return reruns


def add_defects(
    encoded: Encoded, reruns: Reruns, rows: NDArray[np.int64], groups: int, target: int, automata: Automata
) -> None:
    """Overwrite these rows' defect and abs_neg columns, and their aggregates, with one target's."""
    window = encoded.weeks.shape[1]
    first = _first_result(groups, window) + 2 * groups * target
    scratch = np.empty(window, np.uint8)
    _run(
        reruns,
        encoded.sex,
        rows,
        groups,
        target,
        first,
        *automata,
        scratch,
        Paths.for_bank(automata.bank),
        encoded.features,
    )


def add_all_defects(encoded: Encoded, automata: Automata, rows: NDArray[np.int64], groups: int) -> None:
    """As `add_defects`, with no cache."""
    count, window = encoded.weeks.shape
    caches = np.zeros((count, cache_words(groups, 1, window)), np.int32)
    add_defects(
        encoded,
        plan_reruns(encoded, groups, np.ones((count, 1), np.bool_), caches),
        rows,
        groups,
        0,
        automata,
    )


@kernel
def _plan(
    weeks: NDArray[np.int64],
    sex: NDArray[np.uint8],
    groups: int,
    first_result: int,
    wanted: NDArray[np.bool_],
    caches: NDArray[np.int32],
    out: Reruns,
) -> None:
    tokens, masks, sizes, _ = out
    window = weeks.shape[1]
    for row in range(len(weeks)):
        difference = 0
        for part in range(1 + groups // _MASK_BITS):
            for week in range(window):
                mask = weeks[row, week]
                word = -1 if mask < 0 else mask >> (part * _MASK_BITS) & ((1 << _MASK_BITS) - 1)
                at = np.uint64(_MASKS + part * window + week)
                difference |= (word ^ caches[row, at]) << (part * _MASK_BITS)
                caches[row, at] = word
        # A week that turns observed or coded changes every group's sequence.
        sizes[row, 3] = -1 if difference >> groups or caches[row, _SEX] != sex[row] else difference
        sizes[row, 4] = caches[row, _HELD]
        caches[row, _SEX] = sex[row]
        caches[row, _HELD] = 0
        for target in range(wanted.shape[1]):
            if wanted[row, target]:
                caches[row, _HELD] |= 1 << target
            else:
                for word in range(2 * groups):
                    caches[row, first_result + 2 * groups * target + word] = 0

        count = length = gap = occurring = 0
        for week in range(window):
            mask = weeks[row, week]
            if mask >= 0:
                length += 1
                occurring |= mask
                tokens[row, count] = gap * ALPHABET + (2 if mask else 0)
                masks[row, count] = mask
                ended = (mask != 0) | (gap == MAX_GAP)
                count += ended
                gap = 0 if ended else gap + 1
        sizes[row, 0] = count + (gap > 0)
        sizes[row, 1] = length
        sizes[row, 2] = occurring


@kernel
def _run(
    reruns: Reruns,
    sex: NDArray[np.uint8],
    rows: NDArray[np.int64],
    groups: int,
    target: int,
    first_result: int,
    bank: Bank,
    first_by_sex: NDArray[np.int64],
    own_tokens: NDArray[np.uint8],
    paths: Paths,
    features: NDArray[np.float64],
) -> None:
    tokens, masks, sizes, llks = reruns
    for row in rows:
        count, length, occurring = sizes[row, 0], sizes[row, 1], sizes[row, 2]
        changed = sizes[row, 3] if sizes[row, 4] >> target & 1 else -1
        plain = False
        for group in range(groups):
            at = first_result + 2 * group
            if changed >> group & 1:
                if occurring >> group & 1 or not plain:
                    for token in range(count):
                        own_tokens[token] = tokens[row, token] - (masks[row, token] >> group & 1)
                    plain = not occurring >> group & 1
                for side in range(2):
                    automaton = first_by_sex[sex[row]] + 2 * group + side
                    llks[row, at + side] = bits(bank, automaton, own_tokens, 0, count, paths) / length
            control = np.float64(llks[row, at + CONTROL])
            features[row, columns.BY_GROUP + columns.DEFECT * groups + group] = control - llks[row, at + CASE]
            features[row, columns.BY_GROUP + columns.ABS_NEG * groups + group] = control
        for kind in range(columns.DEFECT, columns.ABS_NEG + 1):
            add_aggregates(features, row, kind, groups)
