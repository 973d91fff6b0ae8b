"""One batch's patients, from the values that are read to the values that are written."""

from collections.abc import Sequence
from itertools import compress, count, repeat
from operator import not_
from typing import Final

import numpy as np
from numpy.typing import NDArray

from core.claims.ledger import upsert
from core.claims.ledger.archive import fold, unfold
from core.claims.ledger.keys import archive_key
from core.claims.ledger.migration import upgraded
from core.claims.ledger.settling import NEEDS_ARCHIVE
from core.claims.ledger.upsert import Revisions, revise
from core.claims.models import ClaimsModels
from core.claims.published_state import PublishedState, is_merged, notes_of, open_alerts
from core.engine.erasure import ERASED
from core.engine.states import States
from core.history.days import NO_DAY

MAX_REVISION_BYTES: Final = 16_000_000


class Patients:
    """A patient's slot is their position in `keys`. Nothing else may be asked of it if `any_is_gone`."""

    def __init__(self, keys: Sequence[bytes], values: list[bytes], models: ClaimsModels) -> None:
        self.keys, self._values, self._models = keys, values, models
        self._archives: dict[int, bytes | None] = {}
        self._notes: dict[int, bytes] = {}
        self.published_states: dict[int, PublishedState] = {}
        """Of those who are not up to date: new, behind, last scored by other models, held or incomplete."""
        self.any_is_gone = False
        """Erased, or merged into another."""
        is_quiet = map(bytes.startswith, values, repeat(models.quiet_stamp))
        for slot in compress(count(), map(not_, is_quiet)):
            if values[slot].startswith(models.noted_stamp):
                self._notes[slot] = notes_of(values[slot])
            elif values[slot] == ERASED or is_merged(values[slot]):
                self.any_is_gone = True
                return
            else:
                values[slot] = upgraded(values[slot])
                self.published_states[slot] = PublishedState.of(values[slot])

    def published_state(self, slot: int) -> PublishedState:
        if slot not in self.published_states:
            self.published_states[slot] = PublishedState.of(self._values[slot])
        return self.published_states[slot]

    def open_alerts(self) -> NDArray[np.bool_]:
        """Slots by targets, as stored. All false for a patient who was not up to date."""
        targets, notes = self._models.targets, self._notes
        is_open = np.zeros((len(self.keys), len(targets)), np.bool_)
        if notes and targets:
            flags = b"".join(map(open_alerts, notes.values(), repeat(targets)))
            is_open[list(notes)] = np.frombuffer(flags, np.bool_).reshape(-1, len(targets))
        return is_open

    def revise(self, changes: Sequence[bytes], slots: NDArray[np.int64], states: States) -> Revisions | None:
        """Reads the archives that turn out to be needed. None if the batch must be cut for memory."""
        rules = self._models.lookback_days, self._models.memo_tag, MAX_REVISION_BYTES
        revised = revise(self._values, b"".join(changes), slots, *rules)
        if not (revised and len(wanted := np.unique(slots[revised.events[upsert.RESULT] == NEEDS_ARCHIVE]))):
            return revised
        archives = states.get_many([archive_key(self.keys[slot]) for slot in wanted])
        self._archives = dict(zip(wanted.tolist(), archives, strict=True))
        whole = [unfold(self._values[slot], archive) for slot, archive in self._archives.items()]
        positions = np.isin(slots, wanted).nonzero()[0]
        own = b"".join(changes[position] for position in positions.tolist())
        if not (again := revise(whole, own, wanted.searchsorted(slots[positions]), *rules)):
            return None
        revised.replace(positions, wanted, again)
        return revised

    @property
    def archives_read(self) -> int:
        return len(self._archives)

    def save(self, revised: Revisions, slots: NDArray[np.int64], states: States) -> None:
        """Write the patients in these slots, archiving what is due."""
        is_saved = np.zeros(len(self.keys), np.bool_)
        is_saved[slots] = True
        starts, stops, cuts = revised.patients
        # The buffer opens with the values as they were read, which are seldom needed.
        first = starts[slots].min(initial=len(revised.buffer))
        spans = map(slice, (starts - first).tolist(), (stops - first).tolist())
        values = list(map(revised.buffer[first : stops.max()].tobytes().__getitem__, spans))
        archives: dict[int, bytes | None] = {slot: None for slot in self._archives if is_saved[slot]}
        if due := (is_saved & (cuts != NO_DAY)).nonzero()[0].tolist():
            whole = [values[slot] for slot in due]
            folded = fold(whole, cuts[due].tolist())
            for slot, parts in zip(due, folded, strict=True):
                values[slot], archives[slot] = parts
        for slot, archive in archives.items():
            if archive != self._archives.get(slot):
                states.put(archive_key(self.keys[slot]), archive)
        for slot in self._notes.keys() - self.published_states.keys():
            values[slot] += self._notes[slot]
        for slot, published_state in self.published_states.items():
            if is_saved[slot]:
                values[slot] = published_state.wrap(values[slot])
        states.put_many(compress(zip(self.keys, values, strict=True), is_saved.tolist()))
