"""One batch's patients, from the values that are read to the values that are written."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from core.claims import revisions
from core.claims.archive import fold, unfold
from core.claims.days import NO_DAY
from core.claims.keys import archive_key
from core.claims.ledger import empty_ledger
from core.claims.models import ClaimsModels
from core.claims.revisions import Revisions, revise
from core.claims.scorers import Memos
from core.claims.standing import Standing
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
        self._scored: tuple[dict[int, int], Memos] = {}, np.empty((0, 0), np.uint8)
        stamp = models.stamp
        self.standings = {
            slot: Standing.of(value) for slot, value in enumerate(self._values) if not value.startswith(stamp)
        }
        """Of those who are not plain: new, behind, last scored by other models, or with notes."""

    def standing(self, slot: int) -> Standing:
        if slot not in self.standings:
            self.standings[slot] = Standing(*self._models.tags, self._stored_cache(slot))
        return self.standings[slot]

    def lend_caches(self, slots: Sequence[int], memos: Memos) -> None:
        """Put each slot's cache in its row of `memos`, where `save` will find it after scoring."""
        size, values, standings = self._models.cache_size, self._values, self.standings
        self._scored = dict(zip(slots, range(len(slots)), strict=True)), memos[:, memos.shape[1] - size :]
        if size:
            caches = [
                standings[slot].cache.ljust(size, b"\0") if slot in standings else values[slot][-size:]
                for slot in slots
            ]
            memos[:, -size:] = np.frombuffer(b"".join(caches), np.uint8).reshape(-1, size)

    def _stored_cache(self, slot: int) -> bytes:
        value = self._values[slot]
        return value[len(value) - self._models.cache_size :]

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
        standings, last_rows, size = self.standings, self._scored[0], self._models.cache_size
        caches = self._scored[1].tobytes()
        for slot, row in last_rows.items():
            cache = caches[row * size : (row + 1) * size]
            if slot in standings:
                standings[slot].cache = cache
            else:
                writes[keys[slot]] = ledgers.pop(slot) + cache
        for slot, ledger in ledgers.items():
            writes[keys[slot]] = standings[slot].wrap(ledger)
        states.put_many(writes)
