"""Scores the revisions that consumers should hear of, and writes their scores, alerts and forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from core.claims import messages
from core.claims.alert_emitter import Alert, AlertEmitter, ModelSwitch, ScoreMatrix
from core.claims.caching import Caches
from core.claims.ledger import upsert
from core.claims.ledger.changes import Change
from core.claims.ledger.decode import ScoringRows, read_ledgers
from core.claims.ledger.layout import HEADER_BYTES
from core.claims.ledger.upsert import Revisions
from core.claims.messages import Headings
from core.claims.models import ClaimsModels
from core.claims.patients import Patients
from core.claims.published_state import NO_MODEL, PublishedState
from core.claims.retractions import retracted
from core.claims.rosters import GRACE_DAYS, covered_until
from core.claims.statuses import INCOMPLETE, NOT_COVERED, packed_names, parse_statuses, recount, states_of
from core.contracts import topics
from core.engine.step import Batch, Message, Outcome
from core.history.days import NEVER, NO_DAY
from core.history.scorers import SCORED, Forecasts, RiskScores


@dataclass(slots=True)
class PublishMask:
    """Which events are published, and which change a stored value. All is by position in the batch."""

    published: NDArray[np.bool_]
    touched: NDArray[np.bool_]
    incomplete: list[int] = field(default_factory=list)
    former_models: dict[int, bytes] = field(default_factory=dict)
    """For each patient's first published event under this risk model, the tag of the model before."""


class Publisher:
    def __init__(self, models: ClaimsModels, shadow: bool) -> None:
        self._models, self._shadow, self._targets = models, shadow, models.targets
        self._emitter = AlertEmitter(models)

    def publish(
        self,
        batch: Batch[Change],
        slots: NDArray[np.int64],
        due: PublishMask,
        patients: Patients,
        caches: Caches,
    ) -> Outcome:
        """Also brings the patients' alerts and statuses up to date. A row is an event that is published."""
        models, outcome, positions = self._models, Outcome(), due.published.nonzero()[0]
        if not len(positions):
            return outcome
        if len(positions) < len(slots):
            batch, slots = batch.take(positions.tolist()), slots[positions]
        revised = caches.revised
        before, after = revisions = revised.events[[upsert.BEFORE, upsert.AFTER]].take(positions, axis=1)
        rows = caches.rows(after, slots)
        patient_ids = list(map(attrgetter("patient_id"), batch.events))
        parts = map(attrgetter("part"), batch.events)
        heads = Headings.of(batch.sources, patient_ids, batch.sequences, parts, rows.as_of.tolist())

        states, risks, scored = self._score(rows, outcome)
        incomplete = positions.searchsorted(due.incomplete).tolist() if due.incomplete else []
        if incomplete:
            states[incomplete], risks[incomplete] = INCOMPLETE, np.nan
        removed: dict[int, list[Message]] = {}
        if self._shadow:
            cells = ScoreMatrix(
                states, risks, self._emitter.rule.may_flip(np.zeros(risks.shape, bool), risks)
            )
        else:
            cells = ScoreMatrix(states, risks, patients.open_alerts()[slots])
            switches = self._switches(due, positions, slots, before, caches)
            for row, (former, _) in switches.items():
                removed[row] = self._removed(heads.row(row), patients.published_state(slots[row]), former)
            awaits = _awaits_roster(states, rows, revised, before, after)
            alerts = self._emitter.update(
                cells, slots, batch.timestamps, rows.as_of, awaits, patients, switches
            )
            self._emitter.emit(alerts, heads, rows, outcome)
            self._count(states, slots, batch.sources, patients, revised, outcome)

        undone = retracted(models.risk, scored, rows.as_of, revisions, slots, caches) if models.risk else ()
        scores = messages.score_messages(heads, models.risk_label, models.horizons, *cells, scored, undone)
        for row in sorted(removed, reverse=True):
            scores[(at := (row + 1) * len(self._targets)) : at] = removed[row]
        if scores:
            outcome.messages[topics.RISK_SCORES] = scores
        if models.cost:
            forecasts = models.cost.forecast(rows.histories, rows.as_of)
            _measure(forecasts, outcome)
            withheld = dict.fromkeys((rows.histories.death_day != NEVER).nonzero()[0].tolist(), messages.DIED)
            withheld |= dict.fromkeys(incomplete, "incomplete")
            outcome.messages[topics.COST_FORECASTS] = messages.forecast_messages(
                heads, models.cost_label, forecasts.amounts.round(2).tolist(), forecasts.remarks, withheld
            )
        return outcome

    def withdraw(
        self,
        source: str,
        patient_id: str,
        sequence: int,
        state: PublishedState,
        merged_into: str | None = None,
    ) -> Outcome:
        """Overwrite all that consumers hold of a patient who is merged or, without `merged_into`, erased."""
        models, outcome, status = self._models, Outcome(), "merged" if merged_into else "erased"
        heads = Headings.of([source], [patient_id], [sequence], [""], [NO_DAY])
        if self._shadow or state.risk_tag != NO_MODEL:
            targets = dict.fromkeys([*self._targets, *(() if self._shadow else _published_targets(state))])
            label = models.label_for(state.risk_tag)
            if scores := messages.withdrawn_scores(heads, label, targets, status, merged_into):
                outcome.messages[topics.RISK_SCORES] = scores
        if models.cost and (self._shadow or state.cost_tag != NO_MODEL):
            forecast = messages.withdrawn_forecast(heads, models.cost_label, status, merged_into)
            outcome.messages[topics.COST_FORECASTS] = [forecast]
        if not self._shadow:
            alerts = [
                Alert(0, flip, state.risk_tag) for flip in self._emitter.rule.clear(state.notes, status)
            ]
            self._emitter.emit(alerts, heads, None, outcome, merged_into)
            recount(outcome.census, source, state.statuses, b"")
            state.statuses, state.notes.holds = b"", {}
        return outcome

    def _score(
        self, rows: ScoringRows, outcome: Outcome
    ) -> tuple[NDArray[np.uint8], NDArray[np.float64], RiskScores]:
        """The states and the risks, as rows by targets, and all that the model gave."""
        if risk := self._models.risk:
            scores = risk.score(*rows)
        else:
            scores = RiskScores(
                np.empty((len(rows.as_of), 0), np.uint8), np.empty((len(rows.as_of), 0)), {}, {}
            )
        _measure(scores, outcome)
        return states_of(scores), np.where(scores.status == SCORED, scores.risk, np.nan), scores

    def _switches(
        self,
        due: PublishMask,
        positions: NDArray[np.int64],
        slots: NDArray[np.int64],
        before: NDArray[np.int64],
        caches: Caches,
    ) -> dict[int, ModelSwitch]:
        """By row."""
        if not due.former_models:
            return {}
        firsts = positions.searchsorted(list(due.former_models))
        _, risks, _ = self._score(caches.rows(before[firsts], slots[firsts]), Outcome())
        switches = map(ModelSwitch, due.former_models.values(), risks.tolist())
        return dict(zip(firsts.tolist(), switches, strict=True))

    def _removed(self, row: Headings, state: PublishedState, former_model: bytes) -> list[Message]:
        gone = [target for target in _published_targets(state) if target not in self._targets]
        return messages.withdrawn_scores(row, self._models.label_for(former_model), gone, "target_removed")

    def _count(
        self,
        states: NDArray[np.uint8],
        slots: NDArray[np.int64],
        sources: Sequence[str],
        patients: Patients,
        revised: Revisions,
        outcome: Outcome,
    ) -> None:
        """Keep the statuses of each patient's last row, and tell the census how they changed."""
        places = revised.patients[upsert.START, slots, None] + (HEADER_BYTES + np.arange(states.shape[1]))
        # Only a patient who is up to date is sure to have a byte for each target there.
        differs = (revised.buffer.take(places, mode="clip") != states).any(axis=1)
        if not (patients.published_states or differs.any()):
            return
        is_watched = np.zeros(len(patients.keys), np.bool_)
        is_watched[[*patients.published_states, *slots[differs].tolist()]] = True
        rows, names = is_watched[slots].nonzero()[0], packed_names(self._targets)
        for slot, row in dict(zip(slots[rows].tolist(), rows.tolist(), strict=True)).items():
            state, statuses = patients.published_state(slot), states[row].tobytes() + names
            if statuses != state.statuses:
                recount(outcome.census, sources[row], state.statuses, statuses)
                state.statuses = statuses


def _published_targets(state: PublishedState) -> list[str]:
    """Release 0.1.0 kept only those with an open alert."""
    named = [target for target, _, _ in parse_statuses(state.statuses)]
    return list(dict.fromkeys([*named, *sorted(state.notes.alerts)]))


def _awaits_roster(
    states: NDArray[np.uint8],
    rows: ScoringRows,
    revised: Revisions,
    before: NDArray[np.int64],
    after: NDArray[np.int64],
) -> NDArray[np.bool_]:
    """Whether each row's coverage has lately run out. If the row's own event cut it short, it has ended."""
    awaits: NDArray[np.bool_] = (states == NOT_COVERED).any(axis=1)
    if awaits.any():
        until = covered_until(rows.histories, rows.as_of)
        roster_end = revised.roster_ends(after)
        is_in_grace = (until > roster_end) & (rows.as_of - until <= GRACE_DAYS)
        awaits &= (until != NO_DAY) & ((until == roster_end) | is_in_grace)
        earlier, *_ = read_ledgers(revised.buffer, before[awaits], rows.as_of[awaits], 0)
        awaits[awaits] = until[awaits] >= covered_until(earlier, rows.as_of[awaits])
    return awaits


def _measure(result: RiskScores | Forecasts, outcome: Outcome) -> None:
    for name, count in result.counts.items():
        outcome.counts[name] += count
    outcome.histograms.update(result.histograms)
