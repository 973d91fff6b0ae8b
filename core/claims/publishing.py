"""Scores the revisions that consumers should hear of, and writes their scores, alerts and forecasts."""

from collections import defaultdict
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core import topics
from core.claims import revisions
from core.claims.alerts import AlertRule, Flip
from core.claims.changes import Change
from core.claims.days import NO_DAY
from core.claims.messages import Headings, alert_message, forecast_messages, score_messages
from core.claims.models import ClaimsModels, Label
from core.claims.patients import Patients
from core.claims.reading import Rows, read_ledgers
from core.claims.revisions import Revisions
from core.claims.scorers import SCORED, STATUSES, Forecasts, RiskScores
from core.claims.standing import NO_MODEL, Standing
from core.step import MILLISECONDS_A_DAY, Batch, Outcome

_NO_SINGLE_CAUSE = "the risk has reached the threshold"
_STATUS_NAMES = np.array(STATUSES, object)


@dataclass(slots=True)
class Due:
    """Which events are published, and which change a stored value. All is by position in the batch."""

    published: NDArray[np.bool_]
    touched: NDArray[np.bool_]
    incomplete: list[int] = field(default_factory=list)
    former_models: dict[int, bytes] = field(default_factory=dict)
    """For each patient's first published event under this risk model, the tag of the model before."""


class _Cells(NamedTuple):
    """Rows by targets. A risk is NaN unless it is scored."""

    statuses: NDArray[Any]
    risks: NDArray[np.float64]
    alerting: NDArray[np.bool_]


class _Alert(NamedTuple):
    row: int
    flip: Flip
    former_model: bytes


class Publisher:
    def __init__(self, models: ClaimsModels, shadow: bool) -> None:
        self._models, self._shadow, self._targets = models, shadow, models.targets
        levels = (models.risk.thresholds, models.risk.clear_thresholds) if models.risk else ((), ())
        self._rule = AlertRule(self._targets, *levels)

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
            cells = _Cells(statuses, risks, self._rule.may_flip(np.zeros(risks.shape, np.bool_), risks))
        else:
            cells = _Cells(statuses, risks, patients.open_alerts()[slots])
            formers = self._under_former_models(due, positions, revised)
            alerts = self._review(cells, slots, batch, patients, formers)
            self._announce(heads, alerts, self._reasons(rows, alerts), outcome)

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
        cells = _Cells(np.full(shape, "erased", object), np.full(shape, np.nan), np.zeros(shape, np.bool_))
        if not self._shadow:
            flips = self._rule.review(standing, cells.statuses[0].tolist(), cells.risks[0].tolist(), 0)
            self._announce(heads, [_Alert(0, flip, standing.risk_tag) for flip in flips], {}, outcome)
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

    def _under_former_models(
        self, due: Due, positions: NDArray[np.int64], revised: Revisions
    ) -> dict[int, tuple[bytes, list[float]]]:
        """By row: the model that scored the patient last, and this one's risks without their new event."""
        if not due.former_models:
            return {}
        firsts = list(due.former_models)
        before = read_ledgers(
            revised.buffer, revised.events[revisions.BEFORE, firsts], self._models.memo_size
        )
        formers = zip(due.former_models.values(), self._score(before, Outcome())[1].tolist(), strict=True)
        return dict(zip(positions.searchsorted(firsts).tolist(), formers, strict=True))

    def _review(
        self,
        cells: _Cells,
        slots: NDArray[np.int64],
        batch: Batch[Change],
        patients: Patients,
        formers: dict[int, tuple[bytes, list[float]]],
    ) -> list[_Alert]:
        """Go through each row of the patients whose alerts may change, or whose open ones `cells` lack."""
        watched = [slot for slot, standing in patients.standings.items() if standing.alerts or standing.holds]
        doubtful = [*self._rule.may_flip(cells.alerting, cells.risks).nonzero()[0].tolist(), *formers]
        if not watched and not doubtful:
            return []
        is_watched = np.zeros(len(patients.keys), np.bool_)
        is_watched[[*watched, *slots[doubtful].tolist()]] = True
        rows = is_watched[slots].nonzero()[0]
        alerts, alerting = [], []
        columns = (column.tolist() for column in (rows, slots[rows], cells.statuses[rows], cells.risks[rows]))
        for row, slot, statuses, risks in zip(*columns, strict=True):
            standing, today = patients.standing(slot), batch.timestamps[row] // MILLISECONDS_A_DAY
            former, risks_before = formers.get(row, (NO_MODEL, []))
            if row in formers:
                self._rule.change_model(standing, risks_before, today, int.from_bytes(patients.keys[slot]))
            alerts += [
                _Alert(row, flip, former) for flip in self._rule.review(standing, statuses, risks, today)
            ]
            alerting.append([target in standing.alerts for target in self._targets])
        if alerting:
            cells.alerting[rows] = alerting
        return alerts

    def _reasons(self, rows: Rows, alerts: list[_Alert]) -> dict[tuple[int, str], list[str]]:
        """For each alert that is raised, by its row and target."""
        raised = defaultdict(list)
        for row, flip, _ in alerts:
            if not flip.cleared_because:
                raised[flip.target].append(row)
        reasons: dict[tuple[int, str], list[str]] = {}
        for target, own_rows in raised.items():
            assert self._models.risk is not None
            found = self._models.risk.reasons(*rows, own_rows, self._targets.index(target))
            reasons |= {
                (row, target): each or [_NO_SINGLE_CAUSE] for row, each in zip(own_rows, found, strict=True)
            }
        return reasons

    def _announce(
        self,
        heads: Headings,
        alerts: list[_Alert],
        reasons: dict[tuple[int, str], list[str]],
        outcome: Outcome,
    ) -> None:
        for row, flip, former_model in alerts:
            # Without a risk model, an alert that is still open is cleared in the name of the last one.
            label = self._models.risk_label if self._models.risk else Label(f"risk-{former_model.hex()}")
            why = [flip.cleared_because] if flip.cleared_because else reasons[row, flip.target]
            outcome.topic(topics.RISK_ALERTS).append(alert_message(heads.row(row), label, flip, why))
            outcome.counts["alerts_cleared" if flip.cleared_because else "alerts_raised"] += 1


def _measure(result: RiskScores | Forecasts, outcome: Outcome) -> None:
    for name, count in result.counts.items():
        outcome.counts[name] += count
    outcome.histograms.update(result.histograms)
