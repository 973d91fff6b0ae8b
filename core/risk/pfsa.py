"""Probabilistic finite-state automata, and how well one fits a sequence (llk)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.kernel import inline_kernel, kernel

MAX_GAP: Final = 15
"""A token is `gap * alphabet + symbol`: up to this many zeros, then one symbol. So a symbol is a token."""

_TINY = 2.0**-300


@dataclass(frozen=True)
class Pfsa:
    """State `q` gives symbol `s` with probability `emit[q, s]`, and then becomes `next[q, s]`.

    `next` may be -1 where `emit` is zero.
    """

    emit: NDArray[np.float64]
    next: NDArray[np.int64]

    @property
    def states(self) -> int:
        return len(self.emit)

    def stationary(self) -> NDArray[np.float64]:
        """The long-run share of each state. It is unique if the automaton is strongly connected."""
        balance = np.vstack([-np.eye(self.states), np.ones(self.states)])
        np.add.at(balance, (np.maximum(self.next, 0), np.arange(self.states)[:, None]), self.emit)
        shares = np.linalg.lstsq(balance, np.eye(self.states + 1)[-1], rcond=None)[0].clip(0)
        return np.asarray(shares / shares.sum(), np.float64)

    def to_json(self) -> dict[str, Any]:
        return {"emit": self.emit.tolist(), "next": self.next.tolist()}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Pfsa":
        return cls(np.array(data["emit"], np.float64), np.array(data["next"], np.int64))


class Bank(NamedTuple):
    """Automata over one alphabet, laid end to end, with the effect of every token worked out."""

    first_state: NDArray[np.int64]
    opening: NDArray[np.float64]  # tokens by states: the chance of starting with the token and ending there
    following: NDArray[np.uint16]  # states by tokens
    probability: NDArray[np.float64]  # states by tokens
    cost: NDArray[np.float64]  # the same, in bits


def bank_of(automata: Sequence[Pfsa]) -> Bank:
    first_state = np.cumsum([0, *(pfsa.states for pfsa in automata)])
    emit = np.vstack([pfsa.emit for pfsa in automata])
    step = np.vstack([pfsa.next.clip(0) + first for pfsa, first in zip(automata, first_state, strict=False)])
    state, chance = np.arange(len(emit)), np.ones(len(emit))
    following, probability = [], []
    for _ in range(MAX_GAP + 1):
        following.append(step[state])
        probability.append(chance[:, None] * emit[state])
        state, chance = following[-1][:, 0], probability[-1][:, 0]
    start = np.concatenate([pfsa.stationary() for pfsa in automata])
    ends, chances = np.hstack(following), np.hstack(probability)
    opening = np.zeros(ends.shape[::-1])
    np.add.at(opening, (np.arange(len(opening)), ends), start[:, None] * chances)
    with np.errstate(divide="ignore"):
        return Bank(first_state, opening, ends.astype(np.uint16), chances, -np.log2(chances))


class Paths(NamedTuple):
    """Working space for `bits`: the states that the automaton may be in, and the chance of each."""

    state: NDArray[np.uint16]
    weight: NDArray[np.float64]

    @classmethod
    def for_bank(cls, bank: Bank) -> "Paths":
        return cls(np.empty(len(bank.cost), np.uint16), np.empty(len(bank.cost)))


@inline_kernel
def bits(bank: Bank, automaton: int, tokens: NDArray[np.uint8], begin: int, end: int, paths: Paths) -> float:
    """Minus log2 of the probability of `tokens[begin:end]`, from the stationary distribution.

    There must be a token. Transitions are deterministic, so each start state is one path, and paths that
    meet stay together. Most automata are soon down to one path, and then a token costs two look-ups.
    """
    first_state, opening, following, probability, cost = bank
    states, weights = paths
    live = 0
    total = spent = 0.0
    for first in range(first_state[automaton], first_state[automaton + 1]):
        weight = opening[tokens[begin], np.uint64(first)]
        states[np.uint64(live)] = first
        weights[np.uint64(live)] = weight
        total += weight
        live += weight > 0
    at = begin + 1
    while at < end and live > 1:
        token = tokens[at]
        kept = 0
        total = 0.0
        for path in range(live):
            state = following[states[path], token]
            weight = weights[path] * probability[states[path], token]
            total += weight
            met = 0
            while met < kept and states[met] != state:
                met += 1
            if met == kept:
                states[kept] = state
                weights[kept] = weight
                kept += 1
            else:
                weights[met] += weight
        live = kept
        if total < _TINY:
            for path in range(live):
                weights[path] /= _TINY
            total /= _TINY
            spent += 300.0
        at += 1
    state = states[0]
    for rest in range(at, end):
        token = tokens[np.uint64(rest)]
        spent += cost[state, token]
        state = following[state, token]
    return spent - math.log2(total)


@kernel
def _llks(
    bank: Bank, symbols: NDArray[np.uint8], starts: NDArray[np.int64], paths: Paths, out: NDArray[np.float64]
) -> None:
    for row in range(len(out)):
        begin, end = starts[row], starts[row + 1]
        out[row] = bits(bank, 0, symbols, begin, end, paths) / (end - begin) if end > begin else np.nan


class Sequences(NamedTuple):
    """Sequence `i` is `symbols[starts[i]:starts[i + 1]]`."""

    symbols: NDArray[np.uint8]
    starts: NDArray[np.int64]

    @classmethod
    def of(cls, rows: Sequence[Any]) -> "Sequences":
        starts = np.cumsum([0, *map(len, rows)])
        return cls(np.concatenate([np.zeros(0), *rows]).astype(np.uint8), starts)

    def require_alphabet(self, size: int) -> None:
        # The kernels check no bounds.
        if self.symbols.max(initial=0) >= size:
            raise ValueError(f"a symbol is outside the alphabet of {size}")


def llk(pfsa: Pfsa, sequences: Sequences) -> NDArray[np.float64]:
    """For each sequence, its negative log-probability in bits a symbol: lower is a better fit.

    An impossible sequence gives infinity, and an empty one NaN.
    """
    sequences.require_alphabet(pfsa.emit.shape[1])
    bank = bank_of([pfsa])
    out = np.empty(len(sequences.starts) - 1)
    _llks(bank, sequences.symbols, sequences.starts, Paths.for_bank(bank), out)
    return out
