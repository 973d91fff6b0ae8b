"""Replays patients' last year as the stream would score it, to count alerts at each threshold."""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.contracts.scores import CLEAR_RATIO
from core.history.histories import gather
from core.history.observation import Observed
from core.history.scorers import SCORED
from core.ml.parallel import blocks, parallel_map
from core.risk import drift
from core.risk.encoder import Encoder
from core.risk.predictor import Predictor
from core.risk.rows import Rows
from core.risk.scoring import BLOCK_ROWS, risks_of
from core.risk.status import Scope, statuses

WEEKS: Final = 52


class Replay(NamedTuple):
    """Scores in order of patient and day: one each week, and one for each day on which claims arrive."""

    patient: NDArray[np.int64]
    risk: NDArray[np.float64]  # zero where not scored, which clears an alert
    weeks: int
    watched: NDArray[np.float64]  # see `drift.watched`

    def alerts(self, threshold: float) -> tuple[float, float]:
        """For each 1,000 patients: the alerts on the first day, and then those raised in a week."""
        patients, at_first, later = self.alert_counts(threshold)
        thousands = patients / 1000 or np.nan
        return at_first / thousands, later / thousands / self.weeks

    def alert_counts(self, threshold: float) -> tuple[int, int, int]:
        """The patients, their alerts on the first day, and all that are raised later."""
        first = np.diff(self.patient, prepend=-1) != 0
        high = self.risk >= threshold
        # Between the two levels an alert stays as it was, so only the other scores matter.
        deciding = np.flatnonzero(high | first | (self.risk < CLEAR_RATIO * threshold))
        high, first = high[deciding], first[deciding]
        raised = high[1:] & ~high[:-1] & ~first[1:]
        return int(first.sum()), int(high[first].sum()), int(raised.sum())

    def threshold_for(self, budget: float) -> float:
        """The lowest threshold at which it and all above raise at most `budget` a week for 1,000 patients.

        The first day's alerts count, spread over a year. Else a low threshold could open half the patients'
        at once, and keep within the budget because few were left to raise.
        """
        scored = self.risk[self.risk > 0]
        threshold = float(np.nextafter(scored.max(initial=0.0), 1))
        for lower in np.quantile(scored, 1 - np.geomspace(1e-4, 0.5, 120)) if len(scored) else ():
            at_first, weekly = self.alerts(lower)
            if at_first / WEEKS + weekly > budget:
                break
            threshold = float(lower)
        return threshold


def replay(
    observed: Observed,
    encoder: Encoder,
    scope: Scope,
    target: int,
    predictor: Predictor,
    patients: NDArray[np.int64],
    workers: int = 1,
) -> Replay:
    histories, first_day, last_day = observed.histories, observed.first_day, observed.last_day
    weeks = int(np.clip((last_day - first_day) // 7 - encoder.min_history_weeks, 1, WEEKS))
    begin, span = last_day - 7 * weeks, 7 * weeks + 1
    starts, claims = gather(histories.claim_starts, patients)
    arrivals = np.maximum(histories.service_day[claims], histories.received_day[claims]) - begin
    at_claims = (np.repeat(patients, np.diff(starts)) * span + arrivals)[(arrivals >= 0) & (arrivals < span)]
    weekly = (patients[:, None] * span + np.arange(0, span, 7)).ravel()
    patient, offset = np.divmod(np.union1d(at_claims, weekly), span)
    as_of, risk, rules = (begin + offset).astype(np.int32), np.zeros(len(patient)), encoder.rules

    def score(block: slice) -> NDArray[np.float64]:
        moments = patient[block], as_of[block]
        outcome_day, _ = encoder.outcomes(histories, *moments)
        status, _ = statuses(histories, *moments, outcome_day, scope, rules.recurs, rules.readmission)
        scored = block.start + np.flatnonzero(status[:, target] == SCORED)
        encoded = encoder.encode(histories, Rows.whole(patient[scored], as_of[scored]))
        risks = risks_of(encoded, {target: predictor}, np.ones((len(scored), 1), np.bool_))
        risk[scored] = risks[:, 0]
        return drift.watched(encoder, encoded, risks)

    watched = parallel_map(score, blocks(max(len(patient), 1), 4 * BLOCK_ROWS), workers)
    return Replay(patient, risk, weeks, np.vstack(watched))
