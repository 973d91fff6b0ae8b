"""Scores the revisions that consumers should hear of, and writes their scores, alerts and forecasts."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core import topics
from core.claims import revisions
from core.claims.announcing import Alert, Announcer, Cells, Handover
from core.claims.changes import Change
from core.claims.days import NO_DAY
from core.claims.messages import Headings, forecast_messages, score_messages
from core.claims.models import ClaimsModels
from core.claims.patients import Patients
from core.claims.reading import Rows, read_ledgers
from core.claims.revisions import Revisions
from core.claims.scorers import SCORED, STATUSES, Forecasts, RiskScores
from core.claims.standing import NO_MODEL, Standing
from core.step import Batch, Outcome

_STATUS_NAMES = np.array(STATUSES, object)


@dataclass(slots=True)
class Due:
    """Which events are published, and which change a stored value. All is by position in the batch."""

    published: NDArray[np.bool_]
    touched: NDArray[np.bool_]
    incomplete: list[int] = field(default_factory=list)
    former_models: dict[int, bytes] = field(default_factory=dict)
    """For each patient's first published event under this risk model, the tag of the model before."""


class Publisher:
    def __init__(self, models: ClaimsModels, shadow: bool) -> None:
        self._models, self._shadow, self._targets = models, shadow, models.targets
        self._announcer = Announcer(models)

    def publish(
        self, batch: Batch[Change], slots: NDArray[np.int64], due: Due, patients: Patients, revised: Revisions
    ) -> Outcome:
        """Also brings the patients' alerts up to date. A row is an event that is published."""
        models, outcome, positions = self._models, Outcome(), due.published.nonzero()[0]
        if not len(positions):
            return outcome
        if len(positions) < len(slots):
            batch, slots = batch.take(positions.tolist()), slots[positions]
        rows = read_ledgers(revised.buffer, revised.events[revisions.AFTER, positions], models.memo_size)
        patient_ids = list(map(attrgetter("patient_id"), batch.events))
        heads = Headings.of(batch.sources, patient_ids, batch.sequences, rows.as_of.tolist())

        statuses, risks = self._score(rows, outcome)
        incomplete = positions.searchsorted(due.incomplete).tolist() if due.incomplete else []
        if incomplete:
            statuses[incomplete], risks[incomplete] = "incomplete", np.nan
        if self._shadow:
            cells = Cells(
                statuses, risks, self._announcer.rule.may_flip(np.zeros(risks.shape, np.bool_), risks)
            )
        else:
            cells = Cells(statuses, risks, patients.open_alerts()[slots])
            handovers = self._handovers(due, positions, revised)
            alerts = self._announcer.review(cells, slots, batch.timestamps, patients, handovers)
            self._announcer.announce(alerts, heads, rows, outcome)

        if models.risk:
            if due.former_models:
                outcome.counts["cache_rebuilds"] = len(due.former_models)
            outcome.messages[topics.RISK_SCORES] = score_messages(
                heads, models.risk_label, self._targets, *cells
            )
        if models.cost:
            forecasts = models.cost.forecast(rows.histories, rows.as_of)
            _measure(forecasts, outcome)
            withheld = dict.fromkeys(incomplete, "incomplete")
            outcome.messages[topics.COST_FORECASTS] = forecast_messages(
                heads, models.cost_label, forecasts.amounts.round(2).tolist(), forecasts.remarks, withheld
            )
        return outcome

    def withdraw(self, source: str, patient_id: str, sequence: int, standing: Standing) -> Outcome:
        """Overwrite all that consumers hold of an erased patient."""
        models, outcome = self._models, Outcome()
        heads, shape = Headings.of([source], [patient_id], [sequence], [NO_DAY]), (1, len(self._targets))
        cells = Cells(np.full(shape, "erased", object), np.full(shape, np.nan), np.zeros(shape, np.bool_))
        if not self._shadow:
            flips = self._announcer.rule.review(
                standing, cells.statuses[0].tolist(), cells.risks[0].tolist(), 0
            )
            self._announcer.announce(
                [Alert(0, flip, standing.risk_tag) for flip in flips], heads, None, outcome
            )
        if models.risk and (self._shadow or standing.risk_tag != NO_MODEL):
            outcome.messages[topics.RISK_SCORES] = score_messages(
                heads, models.risk_label, self._targets, *cells
            )
        if models.cost and (self._shadow or standing.cost_tag != NO_MODEL):
            forecasts = forecast_messages(heads, models.cost_label, [()], {}, {0: "erased"})
            outcome.messages[topics.COST_FORECASTS] = forecasts
        return outcome

    def _score(self, rows: Rows, outcome: Outcome) -> tuple[NDArray[Any], NDArray[np.float64]]:
        """The names of the statuses, and the risks, as rows by targets."""
        if self._models.risk is None:
            return np.empty((len(rows.as_of), 0), object), np.empty((len(rows.as_of), 0))
        scores = self._models.risk.score(*rows)
        _measure(scores, outcome)
        return _STATUS_NAMES.take(scores.status), np.where(scores.status == SCORED, scores.risk, np.nan)

    def _handovers(self, due: Due, positions: NDArray[np.int64], revised: Revisions) -> dict[int, Handover]:
        """By row."""
        if not due.former_models:
            return {}
        firsts = list(due.former_models)
        starts = revised.events[revisions.BEFORE, firsts]
        _, risks = self._score(read_ledgers(revised.buffer, starts, self._models.memo_size), Outcome())
        handovers = map(Handover, due.former_models.values(), risks.tolist())
        return dict(zip(positions.searchsorted(firsts).tolist(), handovers, strict=True))


def _measure(result: RiskScores | Forecasts, outcome: Outcome) -> None:
    for name, count in result.counts.items():
        outcome.counts[name] += count
    outcome.histograms.update(result.histograms)
