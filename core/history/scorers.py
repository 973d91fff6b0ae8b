"""What the claims step asks of a risk model and of a cost model.

Each row of `histories` is one patient at one moment; a patient may have several rows. `as_of` is on or
after a row's last claim, and NO_DAY for a patient with neither claim nor rescore. A row's result must
not depend on the other rows.

So that a long history costs no more than a short one, a row may leave out its oldest claims, but never
one that is at most `lookback_days` before `as_of`. Sex, birth and coverage are always whole.

**A memo** is what a risk model caches of one patient's claims before a Monday, the settled day:

- the trinary encodings, as a mask of disease groups for each week with a claim;
- each automaton's forward state at that day, and the number of observed weeks that it has read;
- the days on which claims showed each target, up to its diagnosis.

A row with a memo must hold every claim from the settled day on. It may hold earlier ones too, so the
settled day may be later than the row's first claim, up to the Monday after `as_of`. Scoring runs the
automata over the weeks since then alone, and so gains from a memo that is kept a few months behind.

**The invariant:** scores and reasons with a memo equal those of the whole history with none, to the last
bit. `advance` gives the same bytes for the same history and settled day, whatever memo it starts from.

The caller owes two things: to start from an empty memo under another model, and to `advance` when a claim
before the settled day changes. A change of sex or coverage needs nothing: scoring notices it, runs the
automata again from the masks and counts a `cache_replays`, until `advance` brings the memo up to date.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Final, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from core.history.histories import Histories
from core.ml.ragged import starts_of

STATUSES: Final = ("scored", "diagnosed", "insufficient_history", "out_of_scope")
SCORED, DIAGNOSED, INSUFFICIENT_HISTORY, OUT_OF_SCOPE = range(len(STATUSES))

SCOPE_CAUSES: Final = {
    "died": "the patient has died",
    "not_covered": "the patient is not covered",
    "age": "the patient's age is outside the model's range",
    "age_unknown": "the patient's birth date is unknown",
    "sex": "the model was trained on too few patients of this sex, or of unknown sex",
    "code_system": "the patient has recent diagnoses in a code system that the model cannot read",
    "no_recent_stay": "the patient was not discharged from a hospital stay in the last 30 days",
}
"""Why a row is `out_of_scope`, by name and in words. Where several hold, it is the first."""
DIED, NOT_COVERED, AGE, AGE_UNKNOWN, SEX, CODE_SYSTEM, NO_RECENT_STAY = range(len(SCOPE_CAUSES))


class Memos(NamedTuple):
    """Row `r` has the memo `data[starts[r]:stops[r]]`. An empty one stands for no claims."""

    data: NDArray[np.uint8]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]

    @classmethod
    def of(cls, memos: Sequence[bytes]) -> "Memos":
        bounds = starts_of(list(map(len, memos)))
        return cls(np.frombuffer(bytearray().join(memos), np.uint8), bounds[:-1], bounds[1:])

    @classmethod
    def none(cls, rows: int) -> "Memos":
        nowhere = np.zeros(rows, np.int64)
        return cls(np.zeros(0, np.uint8), nowhere, nowhere)

    def take(self, rows: NDArray[np.integer[Any]] | Sequence[int]) -> "Memos":
        return Memos(self.data, self.starts[rows], self.stops[rows])


class RiskScores(NamedTuple):
    status: NDArray[np.uint8]  # rows by targets: position in STATUSES
    risk: NDArray[np.float64]  # rows by targets; read only where SCORED
    counts: Mapping[str, int]
    histograms: Mapping[str, NDArray[np.int64]]
    cause: NDArray[np.uint8] | None = None  # rows by targets: position in SCOPE_CAUSES, where OUT_OF_SCOPE
    outcome_day: NDArray[np.int32] | None = None
    """Rows by targets: the day of diagnosis or, if the target recurs, its latest in view. Else NO_DAY."""
    earlier_events: NDArray[np.int64] | None = None
    """A row, a target and a day for each other occurrence in view, with repeats. None if no target recurs."""


class Forecasts(NamedTuple):
    amounts: NDArray[np.float64]  # rows by (expected, low, high); NaN where there is no forecast
    counts: Mapping[str, int]
    histograms: Mapping[str, NDArray[np.int64]]
    remarks: Mapping[int, list[str]] = {}  # by row: an unseen category, a missing attribute


class Scorer(Protocol):
    @property
    def lookback_days(self) -> int: ...

    @property
    def expected_histograms(self) -> Mapping[str, Sequence[float]]: ...


class RiskScorer(Scorer, Protocol):
    @property
    def targets(self) -> Sequence[str]: ...

    @property
    def horizon_days(self) -> Sequence[int]:
        """For each target, the time within which its risk holds."""

    @property
    def thresholds(self) -> Sequence[float]:
        """For each target, the risk at which an alert is raised."""

    @property
    def clear_thresholds(self) -> Sequence[float]:
        """For each target, the lower risk below which an open alert is cleared."""

    @property
    def expected_ppvs(self) -> Sequence[float | None]:
        """For each target, the share of held-out scores at its threshold or above that came true."""

    def advance(
        self,
        memos: Memos,
        histories: Histories,
        rows: NDArray[np.int64],
        since_day: NDArray[np.int32],
        before_day: NDArray[np.int32],
    ) -> Memos:
        """Settle each memo on the Monday `before_day`, after claims changed from the Monday `since_day` on.

        Its row needs the claims from the earliest of those days and the one that it was settled on. If that
        is the last, the automata go on from their cached states. Else they replay the cached masks.
        """

    def describe(self, memo: bytes) -> dict[str, Any]:
        """As JSON data, for a person to look at."""

    def score(self, histories: Histories, as_of: NDArray[np.int32], memos: Memos) -> RiskScores: ...

    def reasons(
        self, histories: Histories, as_of: NDArray[np.int32], memos: Memos, rows: Sequence[int], target: int
    ) -> list[list[str]]:
        """For each of these scored rows, what raises its risk most, in plain words, strongest first."""

    def explain(self, history: Histories, as_of: int) -> dict[str, Any]:
        """For one patient's whole history, as JSON data: the weekly strip, and what moved each risk."""


class CostScorer(Scorer, Protocol):
    def forecast(self, histories: Histories, as_of: NDArray[np.int32]) -> Forecasts: ...
