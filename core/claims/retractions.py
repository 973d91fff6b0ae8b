"""Finds the occurrences of recurring events that a void or an adjustment has taken back."""

import numpy as np
from numpy.typing import NDArray

from core.claims.caching import Caches
from core.claims.ledger.layout import sections
from core.claims.ledger.raw_bytes import Buffer, common_prefix
from core.history.days import NO_DAY
from core.history.scorers import DIAGNOSED, RiskScorer, RiskScores
from core.ml.kernel import kernel

Occurrence = tuple[int, int, int]
"""A row, a target and a day."""


def retracted(
    model: RiskScorer,
    scores: RiskScores,
    as_of: NDArray[np.int32],
    revisions: NDArray[np.int64],
    slots: NDArray[np.int64],
    caches: Caches,
) -> set[Occurrence]:
    """`revisions` has the ledgers before each row's event, and those after it, which gave the scores."""
    if scores.earlier_events is None or not len(rows := _rewritten(caches.revised.buffer, *revisions)):
        return set()
    histories, earlier_as_of, memos = caches.rows(revisions[0, rows], slots[rows])
    # As of the later day, so that what has only passed out of view is in neither.
    earlier = model.score(histories, np.maximum(earlier_as_of, as_of[rows]), memos)
    had = {(int(rows[row]), target, day) for row, target, day in _occurrences(earlier)}
    return had - _occurrences(scores) if had else had


def _occurrences(scores: RiskScores) -> set[Occurrence]:
    assert scores.outcome_day is not None
    assert scores.earlier_events is not None
    cells = ((scores.outcome_day != NO_DAY) & (scores.status != DIAGNOSED)).nonzero()
    latest = np.column_stack([*cells, scores.outcome_day[cells]])
    return set(map(tuple, np.vstack([latest, scores.earlier_events]).tolist()))


@kernel
def _rewritten(buffer: Buffer, before: NDArray[np.int64], after: NDArray[np.int64]) -> NDArray[np.int64]:
    """The rows whose event did more to the records than insert some in one place."""
    is_rewritten = np.ones(len(before), np.bool_)
    for row in range(len(before)):
        _, _, _, old, old_stop = sections(buffer, before[row])
        _, _, _, new, new_stop = sections(buffer, after[row])
        if old_stop - old <= new_stop - new:
            rest = old_stop - old - common_prefix(buffer, old, new, old_stop - old)
            is_rewritten[row] = common_prefix(buffer, old_stop - rest, new_stop - rest, rest) < rest
    return is_rewritten.nonzero()[0]
