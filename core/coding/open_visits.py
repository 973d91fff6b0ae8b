"""Applies the events of `visits` to a partition's state. Serving and training both come through here."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from core.coding import entries as e
from core.coding.state import links, patients
from core.coding.state.effects import Cause, Change, Effects, Reader
from core.coding.state.head import OWN, Lender, Link, rename_in_notes
from core.coding.state.partition import VisitPartition
from core.coding.state.parts import Parts, Refused
from core.coding.state.patients import PatientState
from core.coding.state.stored_visit import StoredVisit
from core.contracts import topics
from core.contracts.agents import routing_key
from core.contracts.joins import PatientFacts, VisitEntries, VisitLink, VisitNote, VisitSummary
from core.contracts.merges import Merged
from core.contracts.visits import CodeReview, Patient, Visit
from core.engine.erasure import Pseudonyms
from core.engine.states import States
from core.engine.step import MILLISECONDS_A_DAY, Batch, Outcome

_BY_PATIENT = (Patient, VisitSummary)


class OpenVisits:
    """Good for one call of `apply` or `erase`."""

    def __init__(self, states: States, pseudonyms: Pseudonyms, open_days: int | None, reader: Reader) -> None:
        self._partition = VisitPartition(states, pseudonyms, open_days)
        self._states, self._ids = states, self._partition.ids
        self._effects = Effects(self._partition, reader)
        self._parts = Parts(self._partition, self._effects)
        self._handlers: dict[type, Callable[[StoredVisit, Any, Cause], Change | None]] = {
            Visit: self._parts.add,
            CodeReview: self._parts.review,
            VisitNote: self._note,
            VisitLink: self._link,
            VisitEntries: self._entries,
            PatientFacts: self._facts,
        }

    def apply(self, batch: Batch[Any]) -> Outcome:
        events, partition = batch.events, self._partition
        keys = [routing_key(event) if type(event) in self._handlers else "" for event in events]
        others = self._ids.keys([event.patient_id for event in events])
        others += [self._patient_key(event.patient_id) for event in events if type(event) in _BY_PATIENT]
        partition.fetch(filter(None, keys), others)
        for key, source, event, sequence, timestamp in zip(keys, *batch.columns, strict=True):
            cause = Cause(
                source, sequence, timestamp, not key, event.via if type(event) is VisitEntries else ()
            )
            if key:
                self._change_visit(key, event, cause)
            elif type(event) is Merged:
                self._merge(event, cause)
            else:
                self._change_patient(event, cause)
        partition.save()
        return partition.outcome

    def erase(self, pseudonym: bytes, source: str, sequence: int) -> Outcome:
        self._erase(pseudonym, Cause(source, sequence, is_shared=True))
        self._partition.save()
        return self._partition.outcome

    def _change_visit(self, key: str, event: Any, cause: Cause) -> None:
        partition = self._partition
        if partition.is_erased(key) or (event.patient_id and not self._ids.current(event.patient_id)):
            self._block(key, event, cause)
            return
        visit = partition.load_or_create(key)
        before = links.patient_of(visit.head)
        try:
            change = self._handlers[type(event)](visit, event, cause)
        except Refused as refusal:
            partition.outcome.refused[cause.sequence] = str(refusal)
            return
        if change:
            self._settle(visit, change, cause, before)
        if type(event) in (Visit, VisitNote):
            partition.sweep(cause.timestamp // MILLISECONDS_A_DAY)

    def _settle(self, visit: StoredVisit, change: Change, cause: Cause, patient_before: str | None) -> None:
        if visit.head.disputed and self._parts.retry(visit, cause):
            change = change._replace(is_visible=True)
        if (patient := links.patient_of(visit.head)) != patient_before:
            pseudonyms = {each and self._ids.pseudonym(each) for each in (patient, patient_before)}
            change = change._replace(has_new_patient=len(pseudonyms) > 1)
        self._effects.settle(visit, change, cause)

    def _block(self, key: str, event: Any, cause: Cause) -> None:
        """The visit or the event's patient has been erased."""
        partition = self._partition
        if type(event) in (Visit, CodeReview):
            partition.outcome.counts["blocked"] += 1
        if not partition.is_erased(key):
            visit = partition.load_or_create(key)
            # Its other parts need not name the patient.
            if type(event) is Visit and not links.patient_of(visit.head):
                self._effects.erase(visit, cause)
        elif event.patient_id and not self._ids.current(event.patient_id):
            return
        elif type(event) is VisitNote and event.text is not None and not event.patient_id:
            self._effects.erase_note(event.note_id, key)
        elif type(event) is VisitLink and event.reason == "assumed":
            self._effects.tell_of_erasure(event.sender, key, cause)

    def _note(self, visit: StoredVisit, event: VisitNote, cause: Cause) -> Change | None:
        identity, partition, texts = f"{e.NOTE}#{event.note_id}", self._partition, e.Texts()
        # One event may take a note from one key to another, and the two keys may be one visit.
        version = 2 * event.sequence + (event.text is not None)
        if (held := visit.own(identity)) and held[0] >= version:
            return None
        if event.text is None and not held:
            return None
        patient = partition.mention(visit, event.patient_id)
        entry: e.Entry = [version, [], [patient]]
        if event.text is not None:
            day = cause.timestamp // MILLISECONDS_A_DAY
            partition.expire_if_due(visit, day)
            partition.touch(visit, day)
            digest = e.keep_text(texts, event.text, event.sections, event.kind)
            date = event.date and event.date.isoformat()
            entry = [version, [[digest, patient, event.setting_assumed, date, event.kind]]]
        is_visible = visit.update(OWN, {identity: entry}, texts)
        if event.text is not None and patient not in links.patient_ids(visit.head):
            partition.outcome.counts["notes_of_another_patient"] += 1
        return Change(is_visible, event.backfill, is_repeat=not is_visible)

    def _link(self, visit: StoredVisit, event: VisitLink, cause: Cause) -> Change | None:
        head, mention = visit.head, self._partition.mention
        held = head.links.get(event.sender)
        is_claim = event.reason in ("replaces", "account", "assumed")
        if (held and held.sequence >= event.sequence) or not (is_claim or self._partition.load(head.key)):
            return None
        is_twin = event.sender == links.other_setting(head.key)
        is_part_of_it = head.moved_to == event.sender or (is_twin and not links.is_stated(head))
        if event.reason == "erased" and is_part_of_it and not links.patient_of(head):
            self._effects.erase(visit, cause)
            return None
        formers = list(filter(None, [mention(visit, each) for each in event.former_patients]))
        patient = mention(visit, event.patient_id)
        head.links[event.sender] = Link(
            event.reason, event.version, event.void, patient, formers, event.sequence
        )
        was_waiting = links.is_waiting(head)
        head.is_answered |= is_twin
        is_asked_again = event.reason == "assumed" and held is not None and links.is_stated(head)
        return Change(was_waiting and is_twin, is_repeat=is_asked_again)

    def _entries(self, visit: StoredVisit, event: VisitEntries, cause: Cause) -> Change | None:
        head, partition, position = visit.head, self._partition, (event.sequence, event.chunk)
        held = head.lenders.get(event.sender)
        if not partition.load(head.key) or (held and held.position >= position):
            return None
        head.lenders[event.sender] = Lender(
            position, partition.mention(visit, event.patient_id), event.partial
        )
        if head.key in event.via and head.moved_to:
            # Keys have joined in a ring, where none would be published. This one leaves it.
            head.moves = links.MAX_MOVES + 1
        if event.reset:
            return Change(visit.drop_layer(event.sender))
        day = cause.timestamp // MILLISECONDS_A_DAY
        partition.expire_if_due(visit, day)
        partition.touch(visit, day)
        entries = msgspec.to_builtins(event.entries)
        rename_in_notes(entries, lambda patient_id: partition.mention(visit, patient_id))
        return Change(visit.update(event.sender, entries, event.texts), event.backfill)

    def _facts(self, visit: StoredVisit, event: PatientFacts, cause: Cause) -> Change | None:
        held = visit.head.subscription
        if not held or (held.patient_id, held.since) != (event.patient_id, event.since):
            return None
        if held.sequence >= event.sequence:
            return None
        before = held.details, held.history
        held.sequence = event.sequence
        held.details = event.sex, event.birth_date.isoformat() if event.birth_date else None
        held.history = [(code, key, date.isoformat()) for code, key, date in event.history]
        # A revision of a stub would replace suggestions that were made from the whole visit.
        return None if visit.head.is_stub else Change(before != (held.details, held.history))

    def _patient_key(self, patient_id: str) -> bytes:
        return patients.PREFIX + self._ids.pseudonym(patient_id)

    def _change_patient(self, event: Patient | VisitSummary, cause: Cause) -> None:
        partition, current = self._partition, self._ids.current(event.patient_id)
        if current != event.patient_id:
            # A visit sends its summary again when its own partition learns of the merge.
            if current and isinstance(event, Patient):
                partition.send(
                    topics.VISITS, current, event.model_dump(mode="json") | {"patient_id": current}
                )
            return
        value = self._states.get(key := self._patient_key(event.patient_id))
        patient = PatientState.unpack(value) if value else PatientState(event.patient_id)
        if isinstance(event, Patient):
            changed = patient.set_details(event)
        else:
            changed = patient.set_visit(event, partition.pseudonyms(event.key)[:8].hex())
        self._states.put(key, patient.pack())
        for facts in changed:
            partition.send(topics.VISITS, facts["key"], facts | {"sequence": cause.sequence})

    def _merge(self, event: Merged, cause: Cause) -> None:
        partition, ids = self._partition, self._ids
        if pseudonym := ids.left_to_erase(event):
            self._erase(pseudonym, cause)
            partition.outcome.erasures.append(pseudonym)
        if not (move := ids.merge(event)):
            return
        if value := self._states.get(key := self._patient_key(move.old)):
            self._states.put(key, None)
            old = PatientState.unpack(value)
            details = {"type": "patient", "version": 0, "sex": old.sex, "birth_date": old.birth_date}
            if old.version >= 0:
                partition.send(topics.VISITS, move.into, details | {"patient_id": move.into})
        ended = ids.pseudonym(move.old)
        for visit in self._visits(move.keys):
            before = links.patient_of(visit.head)
            visit.head.rename(lambda each: move.into if ids.pseudonym(each) == ended else each)
            # Notes that named the other id may have become evidence.
            change = Change(any(visit.head.notes()), event.backfill or None)
            self._settle(visit, change, cause._replace(merge=move), before)

    def _erase(self, pseudonym: bytes, cause: Cause) -> None:
        ids = self._ids
        group, keys = ids.erase(pseudonym)
        self._partition.outcome.erasures += [each for each in group if each != pseudonym]
        self._states.put_many({patients.PREFIX + each: None for each in group})
        for visit in self._visits(keys):
            head = visit.head
            gone = [each for each in head.known if ids.pseudonym(each) in group]
            is_theirs = links.patient_of(head) in gone and (head.has_parts or gone == head.known)
            if is_theirs and links.has_content(head):
                self._effects.erase(visit, cause)
            elif gone:
                self._remove_mentions(visit, gone, cause)

    def _remove_mentions(self, visit: StoredVisit, gone: Sequence[str], cause: Cause) -> None:
        """From a key that is not the erased patient's own visit."""
        head, lenders = visit.head, set(visit.head.lenders)
        was_theirs = links.patient_of(head) in gone
        head.rename(lambda each: None if each in gone else each)
        if not (
            links.has_content(head)
            or head.known
            or any(each.reason != "none" for each in head.links.values())
        ):
            self._effects.erase(visit, cause, is_blocked=False)
            return
        for key in sorted(lenders - head.lenders.keys()):
            visit.drop_layer(key)
        visit.keep_texts({})
        self._parts.retry(visit, cause)
        self._effects.settle(visit, Change(not head.is_stub, has_new_patient=was_theirs), cause)

    def _visits(self, keys: Sequence[str]) -> list[StoredVisit]:
        self._partition.fetch(keys)
        return list(filter(None, map(self._partition.load, keys)))
