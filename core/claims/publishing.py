"""Scores the revisions that consumers should hear of, and writes their scores, alerts and forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from core import topics
from core.claims import revisions
from core.claims.alerts import AlertRule, Flip
from core.claims.days import MILLISECONDS_A_DAY
from core.claims.messages import Subjects, alert_message, day_text, forecast_messages, score_messages
from core.claims.models import ClaimsModels, Label
from core.claims.patients import Patients
from core.claims.reading import Rows, read_ledgers
from core.claims.revisions import Revisions
from core.claims.scorers import SCORED, STATUSES, Caches, Forecasts, RiskScores
from core.claims.standing import NO_MODEL, Standing
from core.step import Batch, Outcome

_NO_SINGLE_CAUSE = "the risk has reached the threshold"


@dataclass(slots=True)
class Due:
    """The events to publish, by position in the batch. A row is a position in `events`."""

    events: list[int] = field(default_factory=list)
    incomplete_rows: list[int] = field(default_factory=list)
    former_models: dict[int, bytes] = field(default_factory=dict)
    """For each patient's first row under this risk model, the tag of the model before."""


class Publisher:
    def __init__(self, models: ClaimsModels, shadow: bool) -> None:
        self._models, self._shadow = models, shadow
        risk = models.risk
        self._targets = list(risk.targets) if risk else []
        self._thresholds = np.array(risk.thresholds if risk else (), np.float64)
        self._rule = AlertRule(
            self._targets, self._thresholds.tolist(), risk.clear_thresholds if risk else ()
        )

    def publish(
        self, batch: Batch[Any], slots: Sequence[int], due: Due, patients: Patients, revised: Revisions
    ) -> Outcome:
        """Also brings the patients' alerts up to date."""
        models, outcome, events = self._models, Outcome(), due.events
        rows = read_ledgers(revised.buffer, revised.events[revisions.AFTER].take(events), models.memo_size)
        subjects = Subjects(
            batch.source,
            [batch.events[event].patient_id for event in events],
            [batch.sequences[event] for event in events],
            list(map(day_text, rows.as_of.tolist())),
        )
        caches = patients.lend_caches([slots[event] for event in events])
        width = len(self._targets)
        statuses, risks, high = self._score(rows, caches, outcome)
        for row in due.incomplete_rows:
            cells = slice(row * width, (row + 1) * width)
            statuses[cells], risks[cells], high[cells] = (
                ["incomplete"] * width,
                [None] * width,
                [False] * width,
            )

        # Until here `high` says who is at the threshold; the review makes it say whose alert is open.
        risks_before = {} if self._shadow else self._risks_before(due, revised)
        for row in () if self._shadow else self._rows_to_review(events, slots, patients, high, due):
            slot, cells = slots[events[row]], slice(row * width, (row + 1) * width)
            standing, today = patients.standing(slot), batch.timestamps[events[row]] // MILLISECONDS_A_DAY
            if row in risks_before:
                self._rule.change_model(
                    standing, risks_before[row], today, int.from_bytes(patients.keys[slot])
                )
            for flip in self._rule.review(standing, statuses[cells], risks[cells], today):
                label = self._alert_label(due.former_models.get(row, NO_MODEL))
                self._announce(subjects, row, label, flip, self._reasons(rows, row, flip), outcome)
            high[cells] = [target in standing.alerts for target in self._targets]

        if models.risk:
            if due.former_models:
                outcome.counts["cache_rebuilds"] = len(due.former_models)
            scores = score_messages(subjects, models.risk_label, self._targets, statuses, risks, high)
            outcome.messages[topics.RISK_SCORES] = scores
        if models.cost:
            forecasts = models.cost.forecast(rows.histories, rows.as_of)
            _measure(forecasts, outcome)
            amounts, withheld = (
                forecasts.amounts.round(2).tolist(),
                dict.fromkeys(due.incomplete_rows, "incomplete"),
            )
            outcome.messages[topics.COST_FORECASTS] = forecast_messages(
                subjects, models.cost_label, amounts, forecasts.remarks, withheld
            )
        return outcome

    def withdraw(self, source: str, patient_id: str, sequence: int, standing: Standing) -> Outcome:
        """Overwrite all that consumers hold of an erased patient."""
        models, outcome, width = self._models, Outcome(), len(self._targets)
        subjects = Subjects(source, [patient_id], [sequence], [None])
        statuses, risks = ["erased"] * width, [None] * width
        for flip in () if self._shadow else self._rule.review(standing, statuses, risks, 0):
            label = self._alert_label(standing.risk_tag)
            self._announce(subjects, 0, label, flip, [str(flip.cleared_because)], outcome)
        if models.risk and (self._shadow or standing.risk_tag != NO_MODEL):
            outcome.messages[topics.RISK_SCORES] = score_messages(
                subjects, models.risk_label, self._targets, statuses, risks, [False] * width
            )
        if models.cost and (self._shadow or standing.cost_tag != NO_MODEL):
            outcome.messages[topics.COST_FORECASTS] = forecast_messages(
                subjects, models.cost_label, [()], {}, {0: "erased"}
            )
        return outcome

    def _score(
        self, rows: Rows, caches: Caches | None, outcome: Outcome
    ) -> tuple[list[str], list[float | None], list[bool]]:
        """Status, risk, and whether that reaches the threshold, running through each row's targets."""
        if self._models.risk is None:
            return [], [], []
        scores = self._models.risk.score(*rows, caches)
        _measure(scores, outcome)
        numbers = scores.status.ravel().tolist()
        risks = [
            risk if number == SCORED else None
            for number, risk in zip(numbers, scores.risk.ravel().tolist(), strict=True)
        ]
        high = (scores.risk >= self._thresholds) & (scores.status == SCORED)
        return [STATUSES[number] for number in numbers], risks, high.ravel().tolist()

    def _risks_before(self, due: Due, revised: Revisions) -> dict[int, list[float | None]]:
        """What this model makes of the patients whom another scored last, without their new event."""
        if not due.former_models:
            return {}
        starts = revised.events[revisions.BEFORE].take([due.events[row] for row in due.former_models])
        _, risks, _ = self._score(
            read_ledgers(revised.buffer, starts, self._models.memo_size), None, Outcome()
        )
        width = len(self._targets)
        return {row: risks[at * width : (at + 1) * width] for at, row in enumerate(due.former_models)}

    def _rows_to_review(
        self, events: Sequence[int], slots: Sequence[int], patients: Patients, high: list[bool], due: Due
    ) -> list[int]:
        watched = {slot for slot, standing in patients.standings.items() if standing.alerts or standing.holds}
        watched.update(slots[events[row]] for row in due.former_models)
        if True in high:
            width = len(self._targets)
            watched.update([slots[events[cell // width]] for cell, is_high in enumerate(high) if is_high])
        return [row for row, event in enumerate(events) if slots[event] in watched] if watched else []

    def _reasons(self, rows: Rows, row: int, flip: Flip) -> list[str]:
        if flip.cleared_because:
            return [flip.cleared_because]
        assert self._models.risk is not None
        return self._models.risk.reasons(*rows, row, self._targets.index(flip.target)) or [_NO_SINGLE_CAUSE]

    def _alert_label(self, former_model: bytes) -> Label:
        """Without a risk model, an alert that is still open is cleared in the name of the last one."""
        return self._models.risk_label if self._models.risk else Label(f"risk-{former_model.hex()}")

    @staticmethod
    def _announce(
        subjects: Subjects, row: int, label: Label, flip: Flip, reasons: list[str], outcome: Outcome
    ) -> None:
        outcome.topic(topics.RISK_ALERTS).append(alert_message(subjects, row, label, flip, reasons))
        outcome.counts["alerts_cleared" if flip.cleared_because else "alerts_raised"] += 1


def _measure(result: RiskScores | Forecasts, outcome: Outcome) -> None:
    outcome.counts.update(result.counts)
    outcome.histograms.update(result.histograms)
