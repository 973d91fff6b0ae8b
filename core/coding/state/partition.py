"""A partition's visits during one batch: fetching, expiring, removing and saving them."""

from collections.abc import Iterable
from typing import Any

from core.coding.state.head import FORMAT, Head, unpack_head
from core.coding.state.stored_visit import HEAD, StoredVisit
from core.engine import expiry
from core.engine.erasure import ERASED, Pseudonyms
from core.engine.kept_json import kept_json
from core.engine.patient_ids import PatientIds, is_named
from core.engine.states import States
from core.engine.step import Outcome


def is_routing_key(member: str) -> bool:
    """Format 1 queued a visit for expiry by its state's key, in hex."""
    return ":" in member


class VisitPartition:
    """With no `open_days` nothing expires. Call `save` when the batch is done."""

    def __init__(self, states: States, pseudonyms: Pseudonyms, open_days: int | None) -> None:
        self.states, self.pseudonyms, self._open_days = states, pseudonyms, open_days
        self.ids = PatientIds(states, pseudonyms)
        self.outcome = Outcome()
        self._names: dict[str, bytes] = {}
        self._visits: dict[bytes, StoredVisit] = {}
        self._queue: expiry.ExpiryQueue | None = None

    def _name(self, key: str) -> bytes:
        if key not in self._names:
            self._names[key] = self.pseudonyms(key)
        return self._names[key]

    def fetch(self, keys: Iterable[str], others: Iterable[bytes] = ()) -> None:
        """Two round trips: the heads with the `others`, then what those heads will need."""
        names = list(dict.fromkeys(map(self._name, keys)))
        self.states.get_many([*expiry.KEYS, *[HEAD + name for name in names], *others])
        visits = list(filter(None, map(self._load, names)))
        tickets = {visit.head.ticket for visit in visits}
        needed = [key for visit in visits for key in visit.reading_keys()]
        if needed := needed + [expiry.page_key(ticket) for ticket in tickets if ticket]:
            self.states.get_many(needed)

    def _load(self, name: bytes) -> StoredVisit | None:
        if name not in self._visits:
            value = self.states.get(HEAD + name)
            if value is None or value == ERASED:
                return None
            head, texts = unpack_head(value)
            self._visits[name] = visit = StoredVisit(self.states, name, head)
            if not value.startswith(FORMAT):
                visit.keep_texts(texts, are_stored=False)
                visit.write_pages()
        return self._visits[name]

    def load(self, key: str) -> StoredVisit | None:
        return self._load(self._name(key))

    def is_erased(self, key: str) -> bool:
        return self.states.get(HEAD + self._name(key)) == ERASED

    def load_or_create(self, key: str) -> StoredVisit:
        """A new visit is not stored until it is given to `keep`."""
        return self.load(key) or StoredVisit(self.states, self._name(key), Head(key))

    def keep(self, visit: StoredVisit) -> None:
        self._visits[visit.name] = visit

    def remove(self, visit: StoredVisit, marker: bytes | None) -> None:
        self._visits.pop(visit.name, None)
        self.queue.remove(visit.head.ticket, visit.head.key)
        visit.delete(marker)

    def mention(self, visit: StoredVisit, patient_id: str | None) -> str | None:
        """The patient's current id, once the visit is indexed under it. None if they were erased."""
        head, ids = visit.head, self.ids
        current = patient_id and ids.current(patient_id)
        if not current or current in head.known:
            return current
        same = next((each for each in head.known if ids.pseudonym(each) == ids.pseudonym(current)), None)
        if same is None:
            head.known.append(current)
            ids.add(current, head.key)
        elif is_named(same):
            return same
        else:
            head.rename(lambda each: current if each == same else each)
        return current

    def send(self, topic: str, key: str, event: dict[str, Any]) -> None:
        self.outcome.topic(topic).append((key.encode(), kept_json(event)))

    @property
    def queue(self) -> expiry.ExpiryQueue:
        self._queue = self._queue or expiry.ExpiryQueue(self.states)
        return self._queue

    def expire_if_due(self, visit: StoredVisit, day: int) -> None:
        head = visit.head
        if self._open_days is not None and 0 <= head.last_day < day - self._open_days:
            visit.shrink()

    def touch(self, visit: StoredVisit, day: int) -> None:
        """Keep it open for `open_days` from this day."""
        head = visit.head
        if self._open_days is not None and (day > head.last_day or not head.ticket):
            self.queue.remove(head.ticket, head.key)
            head.last_day = max(day, head.last_day)
            head.ticket = self.queue.add(head.last_day, head.key)
        head.is_stub = False

    def sweep(self, day: int) -> None:
        """Shrink some of the visits that have had no part for too long."""
        if self._open_days is None:
            return
        members, first_kept = self.queue.expired(day, self._open_days)
        names = [self._name(each) if is_routing_key(each) else bytes.fromhex(each)[1:] for each in members]
        if names:
            self.states.get_many([HEAD + name for name in names])
        for visit in filter(None, map(self._load, names)):
            if visit.head.last_day < first_kept:
                visit.shrink()
                visit.head.ticket = None

    def save(self) -> None:
        for visit in self._visits.values():
            visit.save()
        if self._queue:
            self._queue.save()
