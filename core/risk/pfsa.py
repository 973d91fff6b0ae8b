"""Probabilistic finite-state automata, and how well one fits a sequence (llk)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.ml.kernel import kernel
from core.risk.forward import MAX_GAP, join_paths, room_for_paths, run_forward, start_paths

FINE: Final = 2.0**-60
EXACT: Final = 2.0**-10
"""Multiples of this add up without rounding, so a sum is the same wherever a sequence is cut.

It moves a probability by at most 0.03%, far less than its sampling error, and keeps stored costs short.
"""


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
    start: NDArray[np.float64]  # each state's stationary share
    following: NDArray[np.uint16]  # tokens by states
    cost: NDArray[np.float64]  # tokens by states, in bits: multiples of `quantum`
    quantum: float


def bank_of(automata: Sequence[Pfsa], quantum: float = FINE) -> Bank:
    first_state = np.cumsum([0, *(pfsa.states for pfsa in automata)])
    step = np.vstack([pfsa.next.clip(0) + first for pfsa, first in zip(automata, first_state, strict=False)])
    with np.errstate(divide="ignore"):
        bits = np.rint(-np.log2(np.vstack([pfsa.emit for pfsa in automata])) / quantum) * quantum
    state, of_gap = np.arange(len(bits)), np.zeros(len(bits))
    following, cost = [], []
    for _ in range(MAX_GAP + 1):
        following.append(step[state])
        cost.append(of_gap[:, None] + bits[state])
        state, of_gap = following[-1][:, 0], cost[-1][:, 0]
    start = np.concatenate([pfsa.stationary() for pfsa in automata])
    return Bank(
        first_state,
        start,
        np.ascontiguousarray(np.hstack(following).T, np.uint16),
        np.ascontiguousarray(np.hstack(cost).T),
        quantum,
    )


@kernel
def _llks(
    bank: Bank, symbols: NDArray[np.uint8], starts: NDArray[np.int64], out: NDArray[np.float64]
) -> None:
    bounds, start, following, cost, quantum = bank
    paths, no_masks = room_for_paths(1, len(start)), np.zeros(np.diff(starts).max(), np.int64)
    for row in range(len(out)):
        own = symbols[starts[row] : starts[row + 1]]
        start_paths(bounds, paths)
        run_forward(start, following, cost, quantum, bounds, own, no_masks, paths)
        join_paths(start, quantum, bounds, paths, True)
        out[row] = paths[2][0] / len(own) if len(own) else np.nan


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
    out = np.empty(len(sequences.starts) - 1)
    if len(out):
        _llks(bank_of([pfsa]), *sequences, out)
    return out
