"""Keeps each patient's memo, which has their trinary encodings and automata's states, a quarter behind.

Most claims arrive within a quarter, so they change only the weeks that scoring reads anyway. A memo is

- advanced when the patient's clock enters a new week: the automata go on from their stored states;
- replayed from its own encodings when a claim before its settled day changes;
- rebuilt from the whole ledger when there is none, or another model made it.

What is stored follows from the ledger and the model alone, whichever way it was reached.
"""

from collections import Counter
from typing import Final

import numpy as np
from numpy.typing import NDArray

from core.claims.ledger import memo_section, upsert
from core.claims.ledger.decode import ScoringRows, read_ledgers
from core.claims.ledger.upsert import Revisions
from core.claims.models import ClaimsModels
from core.history.days import NEVER, NO_DAY, first_day_of, week_of
from core.history.scorers import Memos

WEEKS_UNSETTLED: Final = 13


class Caches:
    """Of one batch. A new memo is one more revision, which becomes its patient's last if it follows that."""

    def __init__(self, revised: Revisions, models: ClaimsModels) -> None:
        self.revised, self._models = revised, models
        self._is_current = np.zeros(revised.patients.shape[1], np.bool_)
        self.counts = Counter[str]()

    def rows(self, starts: NDArray[np.int64], slots: NDArray[np.int64]) -> ScoringRows:
        """These revisions of these patients, each with a memo that holds for it, or with all its claims."""
        revised, risk = self.revised, self._models.risk
        sex, settled, changed, *places = memo_section.read_heads(
            revised.buffer, starts, self._models.memo_tag
        )
        since = first_day_of(week_of(np.minimum(settled, changed).astype(np.int32)))
        needed = since if risk else np.full_like(since, NEVER)
        # Six days more reach the Monday on which a memo may come to be settled.
        histories, as_of, first_day = read_ledgers(
            revised.buffer, starts, needed, self._models.lookback_days + 6
        )
        due = self._settled_days(as_of, first_day)
        is_last = starts == revised.patients[upsert.START, slots]
        has_memo = settled != NO_DAY
        is_wrong = has_memo & ((changed < settled) | (due < settled) | (sex != histories.sex))
        # An earlier revision is not stored, and is scored as well from a memo that is merely old.
        stale = (is_wrong | (is_last & ((due != settled) | (changed != NEVER)))).nonzero()[0]
        self._is_current[slots[is_last]] = True
        if len(stale):
            memos = Memos(revised.buffer, *places).take(stale)
            if risk:
                # NO_DAY, for a patient whose last claim is gone, is no Monday.
                before = first_day_of(week_of(due[stale]))
                memos = risk.advance(memos, histories, stale, since[stale], before)
            copies = self._write(starts[stale], histories.sex[stale], due[stale], memos)
            places[0][stale], places[1][stale] = copies[2:]
            last = is_last[stale]
            revised.patients[: upsert.DUE_CUT, slots[stale[last]]] = copies[:2, last]
            stored = stale[last & (due[stale] != NO_DAY)]
            self._count(has_memo[stored], is_wrong[stored], due[stored] > settled[stored])
        return ScoringRows(histories, as_of, Memos(revised.buffer, *places))

    def finish(self, slots: NDArray[np.int64]) -> None:
        """Bring these patients' last revisions up to date, where scoring has not."""
        if len(left := slots[~self._is_current[slots]]):
            left = np.unique(left)
            self.rows(self.revised.patients[upsert.START, left], left)

    def _settled_days(self, as_of: NDArray[np.int32], first_day: NDArray[np.int32]) -> NDArray[np.int32]:
        """Never before the week after the first claim, so that everyone with a claim has a memo."""
        if not (risk := self._models.risk):
            return np.full_like(as_of, NO_DAY)
        # No further back than the claims that are sure to be out of the archive.
        weeks = min(WEEKS_UNSETTLED, risk.lookback_days // 7)
        days = first_day_of(np.maximum(week_of(as_of) - weeks, week_of(first_day) + 1))
        days[first_day == NEVER] = NO_DAY
        return days

    def _write(
        self, starts: NDArray[np.int64], sex: NDArray[np.uint8], settled: NDArray[np.int32], memos: Memos
    ) -> NDArray[np.int64]:
        revised = self.revised
        size = memo_section.size_without_memos(revised.buffer, starts) + (memos.stops - memos.starts).sum()
        free = revised.reserve(int(size))
        return memo_section.write_memos(
            revised.buffer, free, starts, self._models.memo_tag, sex, settled, *memos
        )

    def _count(
        self, had_memo: NDArray[np.bool_], was_wrong: NDArray[np.bool_], has_moved: NDArray[np.bool_]
    ) -> None:
        kinds = {
            "cache_rebuilds": ~had_memo,
            "cache_replays": was_wrong,
            "cache_advances": had_memo & has_moved & ~was_wrong,
        }
        self.counts += Counter({name: int(np.count_nonzero(rows)) for name, rows in kinds.items()})
