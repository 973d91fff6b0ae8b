"""One batch's patients, from the values that are read to the values that are written."""

from collections.abc import Sequence
from typing import Final

import numpy as np
from numpy.typing import NDArray

from core.claims import revisions
from core.claims.archive import fold, unfold
from core.claims.days import NO_DAY
from core.claims.keys import archive_key
from core.claims.ledger import empty_ledger
from core.claims.models import ClaimsModels
from core.claims.revisions import Revisions, revise
from core.claims.scorers import Caches
from core.claims.standing import Standing, notes_of, open_alerts
from core.states import States

MOST_REVISION_BYTES: Final = 16_000_000


class Patients:
    """A patient's slot is their position in `keys`. None of them may have been erased."""

    def __init__(
        self, ids: Sequence[str], keys: Sequence[bytes], stored: Sequence[bytes | None], models: ClaimsModels
    ) -> None:
        self.keys = keys
        self._models = models
        self._values = [value or empty_ledger(id_) for value, id_ in zip(stored, ids, strict=True)]
        self._archives: dict[int, bytes | None] = {}
        self._last_rows: dict[int, int] = {}
        self._caches = bytearray()
        self._alert_notes: dict[int, bytes] = {}
        self.standings: dict[int, Standing] = {}
        """Of those who are not up to date: new, behind, last scored by other models, held or incomplete."""
        quiet, alerting, cache_size = models.quiet_stamp, models.alerting_stamp, models.cache_size
        for slot, value in enumerate(self._values):
            if value.startswith(quiet):
                continue
            if value.startswith(alerting):
                self._alert_notes[slot] = notes_of(value, cache_size)
            else:
                self.standings[slot] = Standing.of(value)

    def standing(self, slot: int) -> Standing:
        if slot not in self.standings:
            self.standings[slot] = Standing.of(self._values[slot])
        return self.standings[slot]

    def open_alerts(self, slots: Sequence[int]) -> NDArray[np.bool_]:
        """Slots by targets, as stored. All false for a patient who was not up to date."""
        targets = self._models.targets
        rows = [bytes(len(targets))] * len(self.keys)
        for slot, notes in self._alert_notes.items():
            rows[slot] = open_alerts(notes, targets)
        return np.frombuffer(b"".join([rows[slot] for slot in slots]), np.bool_).reshape(
            len(slots), len(targets)
        )

    def lend_caches(self, slots: Sequence[int]) -> Caches:
        """A row for each slot. What a patient's last row holds when `save` is called is kept."""
        size, values, standings = self._models.cache_size, self._values, self.standings
        self._last_rows = dict(zip(slots, range(len(slots)), strict=True))
        if size:
            self._caches = bytearray().join(
                [
                    standings[slot].cache or bytes(size) if slot in standings else values[slot][-size:]
                    for slot in slots
                ]
            )
        return np.frombuffer(self._caches, np.uint8).reshape(len(slots), size)

    def revise(self, changes: bytes, slots: Sequence[int], states: States) -> Revisions | None:
        """Reads the archives that turn out to be needed. None if the batch must be cut for memory."""
        models = self._models
        while True:
            revised = revise(
                self._values,
                changes,
                len(slots),
                models.lookback_days,
                models.summary_tag,
                MOST_REVISION_BYTES,
            )
            if revised is None or not revised.needs_archives:
                return revised
            blocked = np.flatnonzero(revised.events[revisions.RESULT] == revisions.NEEDS_ARCHIVE)
            wanted = list({slots[event] for event in blocked.tolist()})
            archives = states.get_many([archive_key(self.keys[slot]) for slot in wanted])
            for slot, archive in zip(wanted, archives, strict=True):
                self._archives[slot], self._values[slot] = archive, unfold(self._values[slot], archive)

    @property
    def archives_read(self) -> int:
        return len(self._archives)

    def save(self, revised: Revisions, slots: Sequence[int], states: States) -> None:
        """Write the patients in these slots, archiving what is due."""
        starts, stops, cuts = revised.patients.tolist()
        buffer, keys, writes = revised.buffer.data, self.keys, dict[bytes, bytes | None]()
        ledgers = {slot: buffer[starts[slot] : stops[slot]].tobytes() for slot in slots}
        archives: dict[int, bytes | None] = {slot: None for slot in self._archives if slot in ledgers}
        if due := [slot for slot in ledgers if cuts[slot] != NO_DAY]:
            whole, due_cuts = [ledgers[slot] for slot in due], [cuts[slot] for slot in due]
            folded = fold(whole, due_cuts, self._models.risk, self._models.summary_tag)
            for slot, values in zip(due, folded, strict=True):
                ledgers[slot], archives[slot] = values
        for slot, archive in archives.items():
            if archive != self._archives.get(slot):
                writes[archive_key(keys[slot])] = archive
        standings, caches, size = self.standings, bytes(self._caches), self._models.cache_size
        notes = self._alert_notes
        for slot, row in self._last_rows.items():
            cache = caches[row * size : (row + 1) * size]
            if slot in standings:
                standings[slot].cache = cache
            else:
                writes[keys[slot]] = b"".join((ledgers.pop(slot), notes.get(slot, b""), cache))
        for slot, ledger in ledgers.items():
            writes[keys[slot]] = standings[slot].wrap(ledger)
        states.put_many(writes)
