"""When an alert is raised and cleared.

A new model disagrees with the old one about many patients at once, and one rescore would tell of them
all. So a flip that only the change of model causes is held back, for up to four weeks that differ by
patient, or until the patient's own risk moves. A rollback in that time leaves no trace.
"""

import math
from collections.abc import Container, Sequence
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.claims.published_state import KeptReview, Notes
from core.claims.reviews import holds_back
from core.claims.statuses import NOT_COVERED, STATES
from core.contracts.scores import Review
from core.history.days import NO_DAY
from core.history.scorers import SCOPE_CAUSES, SCORED

MAX_DAYS_HELD: Final = 28
CLEARING_REASONS: Final = {
    "scored": "the risk has fallen well below the threshold",
    "diagnosed": "diagnosed: the condition is now on the patient's claims",
    "insufficient_history": "insufficient_history: too little of the patient's history is observed",
    "out_of_scope": "out_of_scope: the patient has died, is not covered, or is outside the model's scope",
    "incomplete": "incomplete: one of the patient's events failed, and waits in dead-letters",
    "erased": "erased: the patient's record has been erased",
    "merged": "merged: the patient's history has moved to another id",
    "target_removed": "target_removed: the live model does not score this target",
}
_REVIEWED: Final = {
    "snooze": "snoozed: no alert is raised before {until}",
    "dismiss": "dismissed: no alert is raised until it is resumed",
    "resume": "resumed: an alert will be raised when the risk reaches the threshold",
}


class Flip(NamedTuple):
    """`cleared_because` is None for an alert that is raised."""

    target: str
    risk: float
    threshold: float
    cleared_because: str | None
    review: Review | None = None


class AlertRule:
    """A risk is NaN for any status but `scored`. Methods update the notes that they are given."""

    def __init__(
        self, targets: Sequence[str], raise_at: Sequence[float], clear_below: Sequence[float]
    ) -> None:
        self._raise_at, self._clear_below = np.array([raise_at, clear_below], np.float64)
        self._levels = {
            target: (float(high), float(low))
            for target, high, low in zip(targets, raise_at, clear_below, strict=True)
        }

    def may_flip(self, is_open: NDArray[np.bool_], risks: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Rows by targets. Where a row has none, and no hold or review, `update` would do nothing."""
        flips: NDArray[np.bool_] = (risks >= np.where(is_open, self._clear_below, self._raise_at)) != is_open
        return flips

    def change_model(self, notes: Notes, risks_before: Sequence[float], today: int, lot: int) -> None:
        """Given the new model's risks from before the first event under it. `lot` is the patient's own."""
        notes.holds = {
            target: (risk, today + 1 + lot % MAX_DAYS_HELD)
            for (target, (high, low)), risk in zip(self._levels.items(), risks_before, strict=True)
            if (risk < low if target in notes.alerts else risk >= high)
        }

    def update(
        self,
        notes: Notes,
        states: Sequence[int],
        risks: Sequence[float],
        today: int,
        as_of: int = NO_DAY,
        awaits_roster: bool = False,
    ) -> list[Flip]:
        """`states` are positions in STATES. While the patient `awaits_roster`, no coverage clears nothing."""
        alerts, flips = notes.alerts, []
        for (target, (high, low)), state, risk in zip(self._levels.items(), states, risks, strict=True):
            is_open, review = target in alerts, notes.reviews.get(target)
            was_open = is_open or bool(review and review.closed_an_alert)
            should_be_open = risk >= (low if was_open else high)
            if (state == NOT_COVERED and awaits_roster) or (
                target in notes.holds and _is_held(notes, target, state, risk, high, low, today)
            ):
                should_be_open = is_open
            else:
                notes.holds.pop(target, None)
            is_announcing = bool(review and not review.is_announced)
            if review and not review.is_spent:
                review.is_announced, review.is_spent = True, not holds_back(review, as_of)
                review.closed_an_alert = was_open and not review.is_spent
                should_be_open &= review.is_spent
            if should_be_open != is_open or is_announcing:
                announced = review if is_announcing else None
                why = None if should_be_open else _why_cleared(state, announced)
                flips.append(Flip(target, risk, high, why, announced.published() if announced else None))
                if should_be_open:
                    alerts.setdefault(target, high)
                else:
                    alerts.pop(target, None)
        return flips + self.clear(notes, "target_removed", keep=self._levels)

    def clear(self, notes: Notes, status: str, keep: Container[str] = ()) -> list[Flip]:
        """Every open alert, but those of the targets to keep."""
        ended = [target for target in (*self._levels, *sorted(notes.alerts)) if target not in keep]
        return [
            Flip(target, math.nan, self._levels.get(target, (raised_at,))[0], CLEARING_REASONS[status])
            for target in ended
            if (raised_at := notes.alerts.pop(target, None)) is not None
        ]


def _is_held(notes: Notes, target: str, state: int, risk: float, high: float, low: float, today: int) -> bool:
    (first_risk, until), is_open = notes.holds[target], target in notes.alerts
    would_flip = (risk >= (low if is_open else high)) != is_open
    # The patient has moved if their risk has crossed a band as wide as the hysteresis.
    has_moved = risk * high < first_risk * low if is_open else risk * low > first_risk * high
    return state == SCORED and would_flip and today < until <= today + MAX_DAYS_HELD and not has_moved


def _why_cleared(state: int, review: KeptReview | None) -> str:
    if review:
        return _REVIEWED[review.action].format(until=review.until)
    status, cause = STATES[state]
    return f"{status}: {SCOPE_CAUSES[cause]}" if cause else CLEARING_REASONS[status]
