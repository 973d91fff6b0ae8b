"""The claims agent: keeps each patient's ledger, and publishes risk scores, alerts and cost forecasts."""

import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import count
from operator import attrgetter
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from core.claims import reviews
from core.claims.caching import Caches
from core.claims.inspection import describe_patient
from core.claims.ledger import changes, settling, upsert
from core.claims.ledger.changes import NO_CHANGE, Change, Refusal
from core.claims.ledger.encode import ENCODERS, subject_alone
from core.claims.ledger.keys import LEDGER, archive_key, owner
from core.claims.ledger.layout import empty_ledger
from core.claims.ledger.migration import upgraded
from core.claims.ledger.puts import MAX_CLAIMS
from core.claims.ledger.settling import MAX_RELATED
from core.claims.merging import Merger, absorb_notes, encode_merge, moved_change
from core.claims.models import ClaimsModels
from core.claims.patients import Patients
from core.claims.published_state import NO_MODEL, PublishedState, model_tag
from core.claims.publishing import Publisher, PublishMask
from core.claims.rescore import rescores_of
from core.contracts.claims import AlertReview, Claim, Coverage, Member, Moved
from core.contracts.merges import Merge
from core.contracts.scores import RiskAlert
from core.engine.erasure import ERASED, Pseudonyms
from core.engine.model_files import ModelFiles
from core.engine.poison import run_isolating
from core.engine.rescoring import Rescoring
from core.engine.states import States
from core.engine.step import MILLISECONDS_A_DAY, Batch, Outcome, Step
from core.history.days import date_of, day_of

_FIELDS = tuple(map(attrgetter, ("key", "encoded", "backfill", "fault")))
_IS_RARE = attrgetter("is_rare")
_LIMITS = {
    settling.TOO_MANY: f"patient_id: has {MAX_CLAIMS:,} claims already, so it may stand for many people",
    settling.TOO_ENTANGLED: f"claim_id: over {MAX_RELATED:,} records bear on it, so it may be a placeholder",
}


class ClaimsStep(Step[Change]):
    def __init__(
        self, models: Mapping[str, ModelFiles] | ClaimsModels, pseudonyms: Pseudonyms, shadow: bool = False
    ) -> None:
        super().__init__({}, pseudonyms, shadow)
        self._models = models if isinstance(models, ClaimsModels) else ClaimsModels.load(models)
        self._publisher = Publisher(self._models, shadow)

    @property
    def expected_histograms(self) -> Mapping[str, Sequence[float]]:
        models = [model for model in (self._models.risk, self._models.cost) if model]
        return {name: shares for model in models for name, shares in model.expected_histograms.items()}

    def prepare(self, event: Any, timestamp: int) -> Change:
        """Encoding an event while it is in the processor's cache spares keeping a batch of large objects."""
        patient_id, kind, tomorrow = event.patient_id, type(event), timestamp // MILLISECONDS_A_DAY + 1
        key = LEDGER + self.pseudonyms(patient_id)
        try:
            if reason := event.refusal(_date_within_reach(tomorrow)):
                raise Refusal(reason)
            if kind not in ENCODERS:
                return _rare_change(key, event, timestamp)
            change = Change(key, patient_id, ENCODERS[kind](event, tomorrow), event.backfill)
        except Refusal as refusal:
            return Change(key, patient_id, NO_CHANGE, fault=refusal)
        except Exception as error:
            return Change(key, patient_id, subject_alone(event), fault=error)
        if kind is Member and event.aliases:
            change.is_rare, change.aliases = True, event.aliases
        return change

    def own_keys(self, batch: Batch[Change]) -> Sequence[bytes] | None:
        return [key for change in batch.events for key in (change.key, archive_key(change.key))]

    def apply(self, batch: Batch[Change], states: States) -> Outcome:
        if not any(map(_IS_RARE, batch.events)) and (outcome := self._update(batch, states, has_rare=False)):
            return outcome
        outcome = Outcome()
        merger = Merger(self.pseudonyms, self._publisher, states, outcome)
        waiting: list[int] = []
        waiting_keys: set[bytes] = set()

        def catch_up() -> None:
            if waiting:
                outcome.absorb(cast(Outcome, self._update(batch.take(waiting), states)))
                waiting.clear()
                waiting_keys.clear()

        states.get_many(list({change.key: None for change in batch.events}))
        for position, (source, change, sequence, _) in enumerate(zip(*batch.columns, strict=True)):
            # A rare event sees its patient's earlier ones applied, and a merge's outputs keep their place.
            is_merging = change.kind == changes.MERGE and states.get(change.key)
            if change.is_rare and (is_merging or change.key in waiting_keys):
                catch_up()
            if reason := self._unknown(change, states):
                outcome.refused[sequence] = reason
            elif merger.route(change, source, sequence):
                waiting.append(position)
                waiting_keys.add(change.key)
        catch_up()
        return outcome

    def rescores(
        self, keys: Sequence[bytes], rescoring: Rescoring, timestamp: int, states: States
    ) -> tuple[list[Change], Counter[str]]:
        ledgers = [key for key in keys if key.startswith(LEDGER)]
        stored = zip(ledgers, states.get_many(ledgers), strict=True)
        return rescores_of(stored, rescoring, timestamp // MILLISECONDS_A_DAY + 1)

    def warm_up(self) -> None:
        day = dt.date(2020, 1, 6)
        covered = Coverage(start=day.replace(year=2010))
        member = Member(patient_id="-", sex="F", birth_date=day.replace(year=1970), coverage=[covered])
        # Enough of them for the kernels that only larger batches use, and then a correction.
        events = [member, *(Claim(patient_id="-", claim_id=str(n), service_date=day) for n in range(23))]
        events.append(Claim(patient_id="-", claim_id="-", service_date=day, replaces=("0",), paid=1))
        now = [day_of(day) * MILLISECONDS_A_DAY] * len(events)
        run_isolating(self, self.batch("", events, range(len(events)), now), States.empty())

    def routing_key(self, key: bytes, value: bytes) -> str | None:
        return owner(key, value)

    def record_failure(self, event: Change, states: States) -> None:
        if event.encoded != NO_CHANGE and (value := states.get(event.key)) != ERASED:
            value = upgraded(value or empty_ledger(event.patient_id))
            state = PublishedState.of(value)
            state.fail(event)
            states.put(event.key, state.wrap(value))

    def reconcile(self, pseudonym: bytes, alerts: Mapping[str, RiskAlert | None], states: States) -> None:
        value, raised = states.get(LEDGER + pseudonym), [alert for alert in alerts.values() if alert]
        if value == ERASED or not (value or raised):
            return
        value = upgraded(value or empty_ledger(raised[0].patient_id))
        state = PublishedState.of(value)
        for target, alert in alerts.items():
            state.notes.alerts.pop(target, None)
            if alert:
                state.notes.alerts[target] = alert.threshold
        if raised:
            state.risk_tag = model_tag(raised[0].model) if state.risk_tag == NO_MODEL else state.risk_tag
            state.cost_tag = self._models.tags[1] if state.cost_tag == NO_MODEL else state.cost_tag
        state.behind = True
        states.put(LEDGER + pseudonym, state.wrap(value))

    def inspect(self, routing_key: str, states: States) -> dict[str, Any] | None:
        """For a merged id, only `patient_id` and `merged_into`."""
        key = LEDGER + self.pseudonyms(routing_key)
        value, archive = states.get_many([key, archive_key(key)])
        if value is None or value == ERASED:
            return None
        state = PublishedState.of(value := upgraded(value))
        if state.notes.merged_into:
            return {"patient_id": routing_key, "merged_into": state.notes.merged_into}
        return describe_patient(routing_key, value, archive, state, self._models)

    def erase(self, pseudonym: bytes, source: str, sequence: int, states: States) -> Outcome:
        key = LEDGER + pseudonym
        value = states.get(key)
        if value == ERASED:
            return Outcome()
        states.put_many({key: ERASED, archive_key(key): None})
        if value is None:
            return Outcome()
        state = PublishedState.of(upgraded(value))
        outcome = self._publisher.withdraw(source, str(owner(key, value)), sequence, state)
        other_ids = filter(None, (state.notes.merged_into, *state.notes.merged_from))
        outcome.erasures += map(self.pseudonyms, other_ids)
        return outcome

    def _unknown(self, change: Change, states: States) -> str | None:
        """Why a review cannot be kept. In a backfill, its patient and its model may be still to come."""
        if change.kind != changes.REVIEW or change.backfill or (value := states.get(change.key)) == ERASED:
            return None
        if value is None:
            return "patient_id: no such patient is known"
        return (
            None
            if reviews.target_of(change.text) in self._models.targets
            else "target: not one of the live model's"
        )

    def _update(self, batch: Batch[Change], states: States, has_rare: bool = True) -> Outcome | None:
        """Apply events to their ledgers. None, with nothing done, if a patient is erased or merged."""
        keys, encoded, backfill, faults = (list(map(field, batch.events)) for field in _FIELDS)
        slot_of: dict[bytes, int] = defaultdict(count().__next__)
        slots = np.fromiter(map(slot_of.__getitem__, keys), np.int64, len(keys))
        stored = states.get_many(patient_keys := list(slot_of))
        if not all(stored):
            id_of = {change.key: change.patient_id for change in batch.events}
            stored = [value or empty_ledger(id_of[key]) for key, value in zip(slot_of, stored, strict=True)]
        patients = Patients(patient_keys, cast(list[bytes], list(stored)), self._models)
        if patients.any_is_gone:
            return None
        refused = _refusals(faults) if any(faults) else {}
        revised = patients.revise(encoded, slots, states)
        if revised is None:
            halves = batch.part(0, len(slots) // 2), batch.part(len(slots) // 2, len(slots))
            outcome, second = (cast(Outcome, self._update(half, states)) for half in halves)
            outcome.absorb(second)
            return outcome

        results = revised.events[upsert.RESULT]
        for result, reason in _LIMITS.items():
            refused |= dict.fromkeys((results == result).nonzero()[0].tolist(), reason)
        rare = [at for at, change in enumerate(batch.events) if change.is_rare] if has_rare else []
        due = self._choose(batch.events, slots, results, np.array(backfill), rare, refused, patients)
        caches = Caches(revised, self._models)
        outcome = self._publisher.publish(batch, slots, due, patients, caches)
        caches.finish(slots[due.touched])
        outcome.counts.update(caches.counts)
        patients.save(revised, slots[due.touched], states)
        outcome.refused = {batch.sequences[position]: cause for position, cause in refused.items()}
        if unchanged := len(slots) - np.count_nonzero(due.touched) - len(refused):
            outcome.counts["unchanged_events"] = int(unchanged)
        if patients.archives_read:
            outcome.counts["archives_read"] = patients.archives_read
        return outcome

    def _choose(
        self,
        events: Sequence[Change],
        slots: NDArray[np.int64],
        results: NDArray[np.int64],
        backfill: NDArray[np.bool_],
        rare: list[int],
        refused: Mapping[int, str],
        patients: Patients,
    ) -> PublishMask:
        """Most patients are up to date and have only live changes, each of which is simply published.

        A rescore that moves no clock still publishes a patient who is behind or whose models have changed.
        """
        is_unusual = np.zeros(len(patients.keys), np.bool_)
        is_unusual[
            [*patients.published_states, *slots[(results != settling.CHANGED) | backfill].tolist()]
        ] = True
        is_unusual[slots[rare]] = True
        unusual, tags = is_unusual[slots], self._models.tags
        due = PublishMask(published=~unusual, touched=~unusual)
        columns = unusual.nonzero()[0], slots[unusual], results[unusual]
        for position, slot, result in zip(*(column.tolist() for column in columns), strict=True):
            if position in refused:
                continue
            change, state = events[position], patients.published_state(slot)
            kind, is_new = change.kind, result == settling.CHANGED
            due.touched[position] = result == settling.STORED or kind == changes.HISTORY
            if kind == changes.REVIEW:
                is_new = reviews.apply_review(state.notes, change.text)
            elif kind == changes.HISTORY:
                is_new |= absorb_notes(state.notes, change) or (
                    state.behind and bool(state.notes.undone_merges)
                )
            if state.notes.failures and state.resolve_failure(change):
                is_new = True
            if change.backfill:
                if is_new:
                    state.behind = due.touched[position] = True
                continue
            is_owed = self.shadow or state.behind or (state.risk_tag, state.cost_tag) != tags
            if is_new or (is_owed and kind == changes.RESCORE):
                if state.notes.failures:
                    due.incomplete.append(position)
                if state.risk_tag not in (NO_MODEL, tags[0]):
                    due.former_models[position] = state.risk_tag
                (state.risk_tag, state.cost_tag), state.behind = tags, False
                due.published[position] = due.touched[position] = True
        return due


def _rare_change(key: bytes, event: AlertReview | Merge | Moved, timestamp: int) -> Change:
    if isinstance(event, Moved):
        return Change(
            key, event.patient_id, moved_change(event), event.backfill, None, True, tuple(event.path)
        )
    encoded = (
        encode_merge(event.into, chain=event.chain)
        if isinstance(event, Merge)
        else reviews.encode_review(event, timestamp)
    )
    return Change(key, event.patient_id, encoded, event.backfill, None, True)


@lru_cache(maxsize=1_024)
def _date_within_reach(day: int) -> dt.date:
    return date_of(min(max(day, 0), day_of(dt.date.max)))


def _refusals(faults: Sequence[Exception | None]) -> dict[int, str]:
    """By position. Any other fault is raised."""
    for fault in filter(None, faults):
        if not isinstance(fault, Refusal):
            raise fault
    return {position: str(fault) for position, fault in enumerate(faults) if fault}
