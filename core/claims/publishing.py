"""Scores the revisions that consumers should hear of, and writes their scores, alerts and forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core import topics
from core.claims import revisions
from core.claims.alerts import AlertRule, Flip
from core.claims.days import MILLISECONDS_A_DAY, NO_DAY
from core.claims.messages import Heading, alert_message, forecast_messages, headings, score_messages
from core.claims.models import ClaimsModels, Label
from core.claims.patients import Patients
from core.claims.reading import Rows, read_ledgers
from core.claims.revisions import Revisions
from core.claims.scorers import SCORED, STATUSES, Caches, Forecasts, RiskScores
from core.claims.standing import NO_MODEL, Standing
from core.step import Batch, Message, Outcome

_NO_SINGLE_CAUSE = "the risk has reached the threshold"
_STATUS_NAMES = np.array(STATUSES, object)


@dataclass(slots=True)
class Due:
    """The events to publish, by position in the batch. A row is a position in `events`."""

    events: list[int] = field(default_factory=list)
    incomplete_rows: list[int] = field(default_factory=list)
    former_models: dict[int, bytes] = field(default_factory=dict)
    """For each patient's first row under this risk model, the tag of the model before."""


@dataclass(slots=True)
class _Cells:
    """Scores, running through each row's `width` targets in turn. A risk is NaN unless it is scored."""

    width: int
    statuses: list[str]
    risks: list[float]
    alerting: list[bool]

    def of(self, row: int) -> slice:
        return slice(row * self.width, (row + 1) * self.width)


class Publisher:
    def __init__(self, models: ClaimsModels, shadow: bool) -> None:
        self._models, self._shadow, self._targets = models, shadow, models.targets
        levels = (models.risk.thresholds, models.risk.clear_thresholds) if models.risk else ((), ())
        self._rule = AlertRule(self._targets, *levels)

    def publish(
        self, batch: Batch[Any], slots: Sequence[int], due: Due, patients: Patients, revised: Revisions
    ) -> Outcome:
        """Also brings the patients' alerts up to date."""
        models, outcome = self._models, Outcome()
        starts = revised.events[revisions.AFTER]
        if len(due.events) < len(slots):
            batch = batch.take(due.events)
            slots, starts = [slots[event] for event in due.events], starts[due.events]
        rows = read_ledgers(revised.buffer, starts, models.memo_size)
        patient_ids = [event.patient_id for event in batch.events]
        heads = headings(batch.source, patient_ids, batch.sequences, rows.as_of.tolist())

        statuses, risks = self._score(rows, patients.lend_caches(slots), outcome)
        if due.incomplete_rows:
            statuses[due.incomplete_rows], risks[due.incomplete_rows] = "incomplete", np.nan
        is_open = np.zeros(risks.shape, np.bool_) if self._shadow else patients.open_alerts(slots)
        flips = self._rule.may_flip(is_open, risks)
        alerting = flips if self._shadow else is_open
        cells = _Cells(
            len(self._targets), statuses.ravel().tolist(), risks.ravel().tolist(), alerting.ravel().tolist()
        )
        if not self._shadow:
            risks_before = self._risks_before(due, revised)
            for row in _rows_to_review(slots, patients, [*flips.nonzero()[0].tolist(), *due.former_models]):
                standing, today = patients.standing(slots[row]), batch.timestamps[row] // MILLISECONDS_A_DAY
                if row in risks_before:
                    lot = int.from_bytes(patients.keys[slots[row]])
                    self._rule.change_model(standing, risks_before[row], today, lot)
                own = cells.of(row)
                for flip in self._rule.review(standing, cells.statuses[own], cells.risks[own], today):
                    former = due.former_models.get(row, NO_MODEL)
                    self._announce(heads[row], former, flip, self._reasons(rows, row, flip), outcome)
                cells.alerting[own] = [target in standing.alerts for target in self._targets]

        if models.risk:
            if due.former_models:
                outcome.counts["cache_rebuilds"] = len(due.former_models)
            outcome.messages[topics.RISK_SCORES] = self._score_messages(heads, cells)
        if models.cost:
            forecasts = models.cost.forecast(rows.histories, rows.as_of)
            _measure(forecasts, outcome)
            withheld = dict.fromkeys(due.incomplete_rows, "incomplete")
            outcome.messages[topics.COST_FORECASTS] = forecast_messages(
                heads, models.cost_label, forecasts.amounts.round(2).tolist(), forecasts.remarks, withheld
            )
        return outcome

    def withdraw(self, source: str, patient_id: str, sequence: int, standing: Standing) -> Outcome:
        """Overwrite all that consumers hold of an erased patient."""
        models, outcome = self._models, Outcome()
        heads, width = headings(source, [patient_id], [sequence], [NO_DAY]), len(self._targets)
        cells = _Cells(width, ["erased"] * width, [np.nan] * width, [False] * width)
        if not self._shadow:
            for flip in self._rule.review(standing, cells.statuses, cells.risks, 0):
                self._announce(heads[0], standing.risk_tag, flip, [str(flip.cleared_because)], outcome)
        if models.risk and (self._shadow or standing.risk_tag != NO_MODEL):
            outcome.messages[topics.RISK_SCORES] = self._score_messages(heads, cells)
        if models.cost and (self._shadow or standing.cost_tag != NO_MODEL):
            forecasts = forecast_messages(heads, models.cost_label, [()], {}, {0: "erased"})
            outcome.messages[topics.COST_FORECASTS] = forecasts
        return outcome

    def _score(
        self, rows: Rows, caches: Caches | None, outcome: Outcome
    ) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """The names of the statuses, and the risks, as rows by targets."""
        if self._models.risk is None:
            return np.empty((len(rows.as_of), 0), object), np.empty((len(rows.as_of), 0))
        scores = self._models.risk.score(*rows, caches)
        _measure(scores, outcome)
        return _STATUS_NAMES.take(scores.status), np.where(scores.status == SCORED, scores.risk, np.nan)

    def _score_messages(self, heads: Sequence[Heading], cells: _Cells) -> list[Message]:
        label = self._models.risk_label
        return score_messages(heads, label, self._targets, cells.statuses, cells.risks, cells.alerting)

    def _risks_before(self, due: Due, revised: Revisions) -> dict[int, list[float]]:
        """What this model makes of the patients whom another scored last, without their new event."""
        if not due.former_models:
            return {}
        starts = revised.events[revisions.BEFORE].take([due.events[row] for row in due.former_models])
        _, risks = self._score(read_ledgers(revised.buffer, starts, self._models.memo_size), None, Outcome())
        return dict(zip(due.former_models, risks.tolist(), strict=True))

    def _reasons(self, rows: Rows, row: int, flip: Flip) -> list[str]:
        if flip.cleared_because:
            return [flip.cleared_because]
        assert self._models.risk is not None
        return self._models.risk.reasons(*rows, row, self._targets.index(flip.target)) or [_NO_SINGLE_CAUSE]

    def _announce(
        self, head: Heading, former_model: bytes, flip: Flip, reasons: list[str], outcome: Outcome
    ) -> None:
        # Without a risk model, an alert that is still open is cleared in the name of the last one.
        label = self._models.risk_label if self._models.risk else Label(f"risk-{former_model.hex()}")
        outcome.topic(topics.RISK_ALERTS).append(alert_message(head, label, flip, reasons))
        outcome.counts["alerts_cleared" if flip.cleared_because else "alerts_raised"] += 1


def _rows_to_review(slots: Sequence[int], patients: Patients, doubtful_rows: list[int]) -> list[int]:
    """Every row of a patient whose alerts may change, or whose open ones `open_alerts` left out."""
    watched = {slot for slot, standing in patients.standings.items() if standing.alerts or standing.holds}
    watched.update([slots[row] for row in doubtful_rows])
    return [row for row, slot in enumerate(slots) if slot in watched] if watched else []


def _measure(result: RiskScores | Forecasts, outcome: Outcome) -> None:
    for name, count in result.counts.items():
        outcome.counts[name] += count
    outcome.histograms.update(result.histograms)
