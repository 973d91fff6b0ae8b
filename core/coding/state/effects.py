"""What follows from a change to a visit: messages to other keys, and perhaps a revision."""

from collections.abc import Collection, Sequence
from itertools import count
from typing import Any, NamedTuple

import msgspec

from core.coding import entries as e
from core.coding.state import links
from core.coding.state.head import OWN, Head, Subscription
from core.coding.state.partition import VisitPartition
from core.coding.state.stored_visit import StoredVisit, flattened
from core.coding.visit_record import EPOCH, MILLISECOND, VisitRecord
from core.contracts import topics
from core.engine.erasure import ERASED
from core.engine.patient_ids import Move, is_named
from core.icd.lasting import is_lasting

_CLAIMS = (e.REPLACES, e.ACCOUNT)


class Cause(NamedTuple):
    """The event at hand. One that `is_shared` may revise several visits. `via` is as in `VisitEntries`."""

    source: str
    sequence: int
    timestamp: int = 0
    is_shared: bool = False
    via: Sequence[str] = ()
    merge: Move | None = None


class Change(NamedTuple):
    """What an event did to a visit. A `backfill` of None means as the visit's own events were.

    A repeat says everything again, since that is how a feed makes good a lost log.
    """

    is_visible: bool
    backfill: bool | None = None
    is_repeat: bool = False
    has_new_patient: bool = False


class Reader:
    """What reads the visits. This one, for training, publishes nothing and takes every item."""

    is_coding = False

    def revise(self, record: VisitRecord, cause: Cause) -> None:
        """The record is good only during the call."""

    def erased(self, key: str, cause: Cause) -> None: ...

    def grounds(self, record: VisitRecord, codes: Collection[str]) -> dict[str, list[str]]:
        return {}

    def bulk(self, visit: StoredVisit) -> tuple[e.Entries, int]:
        """The entries of a visit's pages, and `VisitRecord.unread_items`."""
        return {identity: entry for identity, entry in visit.entries().items() if identity[0] in e.BULK}, 0


def record_of(visit: StoredVisit, reader: Reader | None) -> VisitRecord:
    """With no reader it lacks the items that are in pages."""
    head = visit.head
    entries, patient = flattened(head.layers), links.patient_of(head)
    if len(head.known) > 1:
        own = links.patient_ids(head)
        for identity in [identity for identity in entries if identity[0] == e.NOTE]:
            if any(row[e.NOTE_PATIENT] not in own for row in entries[identity][1]):
                del entries[identity]
    record = VisitRecord(head.key, entries, visit, grounds=head.grounds, moved_to=head.moved_to)
    record.patient_id = patient if patient and is_named(patient) else None
    record.partial = head.partial or any(lender.partial for lender in head.lenders.values())
    record.is_void = bool(head.moved_to) or e.is_void(entries.get) or not links.has_content(head)
    if head.subscription:
        record.details, record.past = head.subscription.details, head.subscription.history
    if reader and head.pages and not record.is_void:
        bulk, record.unread_items = reader.bulk(visit)
        entries |= bulk
    return record


class Effects:
    def __init__(self, partition: VisitPartition, reader: Reader) -> None:
        self._partition, self._reader = partition, reader

    def settle(self, visit: StoredVisit, change: Change, cause: Cause) -> None:
        """At most once for a visit and an event."""
        head = visit.head
        self._partition.keep(visit)
        visit.write_pages()
        backfill = not head.is_live if change.backfill is None else change.backfill
        head.is_live |= not backfill
        kinds = {identity[0] for identity in visit.changes}
        has_moved = self._lend(visit, cause, backfill)
        has_links = head.links or head.sent_links or not head.is_stated or not kinds.isdisjoint(_CLAIMS)
        if has_links:
            self._link(visit, cause, change.is_repeat)
        is_changed = has_moved or change.has_new_patient or (change.is_visible and not head.moved_to)
        head.owes_revision |= is_changed and not backfill
        if not (is_changed or change.is_repeat or head.owes_revision) or links.is_waiting(head):
            return
        record = record_of(visit, None)
        is_stale = self._subscribe(head, record, cause, change.is_repeat)
        if self._note_grounds(visit, record) or is_stale or (head.pages and head.owes_revision):
            record = record_of(visit, self._reader if head.owes_revision else None)
        if head.owes_revision and (head.is_published or (links.has_content(head) and not head.moved_to)):
            head.is_published = True
            self._reader.revise(record, cause)
        head.owes_revision = False

    def _send(self, key: str, cause: Cause, event: dict[str, Any]) -> None:
        self._partition.send(topics.VISITS, key, {"key": key, "sequence": cause.sequence} | event)

    def _lend(self, visit: StoredVisit, cause: Cause, backfill: bool) -> bool:
        """Keep the copy in the visit that this one has joined up to date. Says whether that is another."""
        head, changes = visit.head, visit.changes
        visit.changes = {}
        before, head.moved_to = head.moved_to, links.destination(head)
        head.moves += before != head.moved_to
        if before and before != head.moved_to:
            self._retract(head, before, cause)
        if head.moved_to:
            patient, entries = (
                links.own_patient(head),
                {identity: visit.get(identity) for identity in changes},
            )
            is_renamed, head.lent_as = patient != head.lent_as, patient
            if is_renamed or before != head.moved_to:
                entries |= visit.entries()
            shared = {
                "type": "visit_entries",
                "sender": head.key,
                "backfill": backfill,
            }
            shared |= {"patient_id": patient, "partial": head.partial, "via": [*cause.via, head.key]}
            for number, chunk in zip(
                count(), links.lent_chunks(visit, entries) if entries or is_renamed else ()
            ):
                self._send(head.moved_to, cause, shared | chunk | {"chunk": number})
        return before != head.moved_to

    def _retract(self, head: Head, key: str, cause: Cause) -> None:
        head.lent_as = None
        self._send(
            key,
            cause,
            {"type": "visit_entries", "sender": head.key, "chunk": 0, "reset": True},
        )

    def _link(self, visit: StoredVisit, cause: Cause, is_repeat: bool) -> None:
        head, wanted = visit.head, links.wanted_links(visit)
        for key, link in wanted.items():
            if is_repeat or link != head.sent_links.get(key):
                self._send(
                    key,
                    cause,
                    {
                        "type": "visit_link",
                        "sender": head.key,
                    }
                    | msgspec.to_builtins(link),
                )
        head.sent_links = wanted

    def _subscribe(self, head: Head, record: VisitRecord, cause: Cause, is_repeat: bool) -> bool:
        """Tell the patient's partition of the visit. Says whether the record has another patient's facts."""
        held, patient = head.subscription, None if record.is_void else record.patient_id
        has_ended = bool(held and held.patient_id != patient)
        summary = {"type": "visit_summary", "key": head.key, "sequence": cause.sequence}
        if held and has_ended:
            # What was known under a merged or erased id is deleted there.
            if self._partition.ids.current(held.patient_id) == held.patient_id:
                self._partition.send(
                    topics.VISITS, held.patient_id, summary | {"patient_id": held.patient_id}
                )
            held = head.subscription = None
        if patient:
            date = day.isoformat() if (day := record.date) else None
            codes = sorted(filter(is_lasting, record.recorded()))
            if not held or is_repeat or (held.date, held.codes) != (date, codes):
                held = head.subscription = held or Subscription(patient, cause.sequence)
                held.date, held.codes = date, codes
                summary |= {"patient_id": patient, "since": held.since, "date": date, "codes": codes}
                self._partition.send(topics.VISITS, patient, summary)
        return has_ended

    def _note_grounds(self, visit: StoredVisit, record: VisitRecord) -> bool:
        """Remember what each new review was about. Says whether there was any."""
        head, reviews = visit.head, record.reviews
        codes = [code for code, review in reviews.items() if review.grounds is None]
        if not codes or record.is_void:
            return False
        # Once its evidence has expired, whatever comes is new.
        found: dict[str, list[str]] = {code: [] for code in codes if head.partial}
        found |= self.grounds(visit, codes)
        for code, grounds in found.items():
            head.grounds[code] = (reviews[code].at - EPOCH) // MILLISECOND, sorted(grounds)
        return bool(found)

    def grounds(self, visit: StoredVisit, codes: Collection[str]) -> dict[str, list[str]]:
        reader = self._reader if self._reader.is_coding else None
        return reader.grounds(record_of(visit, reader), codes) if reader else {}

    def erase(self, visit: StoredVisit, cause: Cause, is_blocked: bool = True) -> None:
        """Delete the visit, and what it has shared that names no patient. The rest is found by name."""
        head, partition = visit.head, self._partition
        if head.is_published or links.has_content(head):
            self._reader.erased(head.key, cause)
        for layer, identity, row in head.notes():
            if layer is head.layers.get(OWN) and not row[e.NOTE_PATIENT]:
                self.erase_note(identity[2:], head.key)
        for key in [key for key, link in head.sent_links.items() if not link.patient_id and is_blocked]:
            self.tell_of_erasure(key, head.key, cause)
        if head.moved_to and not head.lent_as:
            self._retract(head, head.moved_to, cause)
        partition.remove(visit, ERASED if is_blocked else None)

    def erase_note(self, note_id: str, key: str) -> None:
        self._partition.send(topics.NOTES, note_id, {"type": "note_erased", "note_id": note_id, "key": key})

    def tell_of_erasure(self, key: str, erased: str, cause: Cause) -> None:
        self._send(key, cause, {"type": "visit_link", "sender": erased, "reason": "erased"})
