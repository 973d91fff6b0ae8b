"""The claims agent: keeps each patient's ledger, and publishes risk scores, alerts and cost forecasts."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from core import topics
from core.claims import revisions
from core.claims.archive import unfold
from core.claims.changes import Change, encode_changes
from core.claims.inspection import describe_patient
from core.claims.keys import LEDGER, archive_key, known_patient, owner
from core.claims.ledger import empty_ledger, ledger_size
from core.claims.models import ClaimsModels
from core.claims.patients import Patients
from core.claims.publishing import Due, Publisher
from core.claims.standing import NO_MODEL, Standing
from core.erasure import ERASED, Pseudonyms
from core.events import ClaimsEvent, Erase, Forget, Rescore
from core.model_files import ModelFiles
from core.states import States
from core.step import Batch, Outcome, Step

Event = ClaimsEvent | Forget
_ERASURES = (Erase, Forget)
_TOO_MANY = f"patient_id: has {revisions.MOST_CLAIMS:,} claims already, so it may stand for many people"


class ClaimsStep(Step[Event]):
    def __init__(
        self, models: Mapping[str, ModelFiles] | ClaimsModels, pseudonyms: Pseudonyms, shadow: bool = False
    ) -> None:
        self._models = models if isinstance(models, ClaimsModels) else ClaimsModels.load(models)
        self._pseudonyms = pseudonyms
        self._shadow = shadow
        self._publisher = Publisher(self._models, shadow)

    @property
    def output_topics(self) -> Sequence[str]:
        risk = [topics.RISK_SCORES] if self._shadow else [topics.RISK_SCORES, topics.RISK_ALERTS]
        return (risk if self._models.risk else []) + ([topics.COST_FORECASTS] if self._models.cost else [])

    @property
    def expected_histograms(self) -> Mapping[str, Sequence[float]]:
        models = [model for model in (self._models.risk, self._models.cost) if model]
        return {name: shares for model in models for name, shares in model.expected_histograms.items()}

    def __call__(self, batch: Batch[Event], states: States) -> Outcome:
        if set(map(type, batch.events)).isdisjoint(_ERASURES):
            return self._change(cast(Batch[Change], batch), states)
        states.get_many([self._key(event) for event in batch.events])
        outcome, start = Outcome(), 0
        for position, event in enumerate(batch.events):
            if isinstance(event, _ERASURES):
                outcome.absorb(self(batch.part(start, position), states))
                outcome.absorb(self._erase(self._key(event), batch.source, batch.sequences[position], states))
                start = position + 1
        outcome.absorb(self(batch.part(start, len(batch.events)), states))
        return outcome

    def routing_key(self, key: bytes, value: bytes) -> str | None:
        return owner(key, value)

    def record_failure(self, event: Event, states: States) -> None:
        key = self._key(event)
        if isinstance(event, _ERASURES) or states.get(key) == ERASED:
            return
        value = states.get(key) or empty_ledger(event.patient_id)
        standing = Standing.of(value)
        standing.fail(event)
        states.put(key, standing.wrap(value[: ledger_size(value)]))

    def inspect(self, routing_key: str, states: States) -> dict[str, Any] | None:
        key = LEDGER + self._pseudonyms(routing_key)
        value, archive = states.get_many([key, archive_key(key)])
        if value is None or value == ERASED:
            return None
        standing = Standing.of(value)
        return describe_patient(routing_key, unfold(value, archive), standing, self._models)

    def _key(self, event: Event) -> bytes:
        if isinstance(event, Forget):
            return LEDGER + bytes.fromhex(event.pseudonym)
        return LEDGER + self._pseudonyms(event.patient_id)

    def _erase(self, key: bytes, source: str, sequence: int, states: States) -> Outcome:
        value = states.get(key)
        if value == ERASED:
            return Outcome()
        states.put_many({key: ERASED, archive_key(key): None})
        if value is None:
            return Outcome()
        return self._publisher.withdraw(source, str(known_patient(key, value)), sequence, Standing.of(value))

    def _change(self, batch: Batch[Change], states: States) -> Outcome:
        if not batch.events:
            return Outcome()
        slot_of: dict[str, int] = {}
        slots = [slot_of.setdefault(event.patient_id, len(slot_of)) for event in batch.events]
        keys = [LEDGER + pseudonym for pseudonym in map(self._pseudonyms, slot_of)]
        stored = states.get_many(keys)
        if ERASED in stored:
            # Dropped, not refused, since a dead letter would keep the patient's data.
            allowed = [position for position, slot in enumerate(slots) if stored[slot] != ERASED]
            outcome = self._change(batch.take(allowed), states)
            outcome.counts["blocked_events"] += len(slots) - len(allowed)
            return outcome

        changes, refused = encode_changes(batch.events, slots, batch.timestamps)
        patients = Patients(list(slot_of), keys, stored, self._models)
        revised = patients.revise(changes, slots, states)
        if revised is None:
            half = len(slots) // 2
            outcome = self._change(batch.part(0, half), states)
            outcome.absorb(self._change(batch.part(half, len(slots)), states))
            return outcome

        results = revised.events[revisions.RESULT].tolist()
        if revisions.TOO_MANY in results:
            refused |= {at: _TOO_MANY for at, result in enumerate(results) if result == revisions.TOO_MANY}
        due, touched = self._choose(batch.events, slots, results, refused, patients)
        outcome = self._publisher.publish(batch, slots, due, patients, revised) if due.events else Outcome()
        patients.save(revised, touched, states)
        outcome.refused = {batch.sequences[position]: cause for position, cause in refused.items()}
        if unchanged := len(slots) - len(touched) - len(refused):
            outcome.counts["unchanged_events"] = unchanged
        if patients.archives_read:
            outcome.counts["archives_read"] = patients.archives_read
        return outcome

    def _choose(
        self,
        events: Sequence[Change],
        slots: Sequence[int],
        results: Sequence[int],
        refused: Mapping[int, str],
        patients: Patients,
    ) -> tuple[Due, list[int]]:
        """The events to publish, and the slot of each event that changes a stored value.

        A rescore that moves no clock still publishes a patient who is behind or whose models have changed.
        """
        due, touched, standings, tags = Due(), [], patients.standings, self._models.tags
        for position, (event, slot, result) in enumerate(zip(events, slots, results, strict=True)):
            changed = result == revisions.CHANGED
            if changed and slot not in standings and not event.backfill:
                due.events.append(position)
                touched.append(slot)
                continue
            if position in refused:
                continue
            standing = patients.standing(slot)
            if standing.failures and standing.make_good(event):
                changed = True
            if event.backfill:
                if changed:
                    standing.behind = True
                    touched.append(slot)
                continue
            is_owed = self._shadow or standing.behind or (standing.risk_tag, standing.cost_tag) != tags
            if changed or (is_owed and type(event) is Rescore):
                if standing.failures:
                    due.incomplete_rows.append(len(due.events))
                if standing.risk_tag not in (NO_MODEL, tags[0]):
                    due.former_models[len(due.events)], standing.cache = standing.risk_tag, b""
                (standing.risk_tag, standing.cost_tag), standing.behind = tags, False
                due.events.append(position)
                touched.append(slot)
        return due, touched
