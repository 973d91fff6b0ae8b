"""The forward pass of several automata over one sequence. `core.risk.pfsa.Bank` has their tables.

If the state at a sequence's start is unknown, a path is followed from each. Transitions are deterministic,
and in most automata the paths soon meet: from then on, all that matters of the past is one state and its
cost in bits. `bounds` are where each automaton's states begin in the bank.
"""

import math
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from core.ml.kernel import borrowing_kernel, inline_kernel

MAX_GAP: Final = 15
"""A token is `gap * alphabet + symbol`: up to this many zeros, then one symbol. So a symbol is a token."""
ONE: Final = np.uint64(1)
"""An index that stays unsigned needs no test for a negative one."""
_FIRST_JOIN: Final = 3

Paths = tuple[NDArray[np.uint64], NDArray[np.uint32], NDArray[np.float64], NDArray[np.uint8]]
"""Where each automaton's paths begin; and each path's state, cost and group. A group has two automata."""


@inline_kernel
def room_for_paths(automata: int, states: int) -> Paths:
    return (
        np.zeros(automata + 1, np.uint64),
        np.empty(states, np.uint32),
        np.empty(states),
        np.empty(states, np.uint8),
    )


@borrowing_kernel
def start_paths(bounds: NDArray[np.int64], paths: Paths) -> None:
    first_path, states, bits, group_of = paths
    # Each path's group is the count of the groups that end before it, which takes no branch.
    count = np.uint64(bounds[len(first_path) - 1] - bounds[0])
    for path in range(count):
        states[path], bits[path], group_of[path] = np.uint64(bounds[0]) + path, 0.0, 0
    for automaton in range(len(first_path)):
        first_path[automaton] = bounds[automaton] - bounds[0]
    for automaton in range(2, len(first_path) - 1, 2):
        group_of[first_path[automaton]] = 1
    group = 0
    for path in range(count):
        group += group_of[path]
        group_of[path] = group


@inline_kernel
def start_in_first_states(bounds: NDArray[np.int64], paths: Paths) -> None:
    first_path, states, bits, group_of = paths
    for automaton in range(np.uint64(len(first_path) - 1)):
        first_path[automaton + ONE], states[automaton] = automaton + ONE, bounds[automaton]
        bits[automaton], group_of[automaton] = 0.0, automaton >> ONE


@borrowing_kernel
def run_forward(
    start: NDArray[np.float64],
    following: NDArray[np.uint16],
    cost: NDArray[np.float64],
    quantum: float,
    bounds: NDArray[np.int64],
    tokens: NDArray[np.uint8],
    masks: NDArray[np.int64],
    paths: Paths,
) -> None:
    """A path reads each token less its group's bit of that token's mask.

    All paths take a token in one loop, which has no branch, and in which none waits for another.
    """
    first_path, states, bits, group_of = paths
    done, until = 0, _FIRST_JOIN
    while done < len(tokens):
        count = first_path[-1]
        for at in range(np.uint64(done), np.uint64(min(until, len(tokens)))):
            token, mask = np.uint64(tokens[at]), np.uint64(masks[at])
            for path in range(count):
                state, read = states[path], token - (mask >> np.uint64(group_of[path]) & ONE)
                bits[path] += cost[read, state]
                states[path] = following[read, state]
        done, until = until, 6 * until
        if done + _FIRST_JOIN < len(tokens):
            join_paths(start, quantum, bounds, paths, False)


@borrowing_kernel
def join_paths(start: Any, quantum: float, bounds: NDArray[np.int64], paths: Paths, at_end: bool) -> None:
    """Leave one path to each automaton whose paths have met; `at_end`, to every one.

    Its cost is minus log2 of the sequence's probability, from the stationary distribution. What that adds
    to the cheapest path depends only on the paths' differences, which stop changing once they have met. So
    it does not matter when they are joined.
    """
    first_path, states, bits, group_of = paths
    automata, kept, end = np.uint64(len(first_path) - 1), np.uint64(0), np.uint64(0)
    if first_path[automata] == automata:
        return
    for automaton in range(automata):
        begin, end = end, first_path[automaton + ONE]
        least, met = bits[begin], True
        for path in range(begin + ONE, end):
            least, met = min(least, bits[path]), met & (states[path] == states[begin])
        if met or at_end:
            if end - begin > ONE and least < np.inf:
                probability, shift = 0.0, np.uint64(bounds[automaton]) - begin
                for path in range(begin, end):
                    probability += start[shift + path] * math.exp2(least - bits[path])
                least += np.rint(-math.log2(probability) / quantum) * quantum
            states[kept], bits[kept], group_of[kept] = states[begin], least, group_of[begin]
            kept += ONE
        else:
            for path in range(begin, end):
                states[kept], bits[kept], group_of[kept] = states[path], bits[path], group_of[path]
                kept += ONE
        first_path[automaton + ONE] = kept
