"""A partition's notes during one batch: versions, pieces, merges and erasure."""

import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from msgspec.structs import replace

from core.contracts.fields import MAX_NOTE_CHARACTERS
from core.contracts.joins import NoteErased
from core.contracts.merges import Merged
from core.contracts.notes import Note
from core.engine import expiry
from core.engine.erasure import ERASED, Pseudonyms
from core.engine.patient_ids import PatientIds
from core.engine.states import States
from core.engine.step import MAX_MESSAGE_BYTES, MILLISECONDS_A_DAY, Batch, Outcome
from core.engine.versions import rank, rank_of
from core.notes import note_state
from core.notes.messages import About, Addressed, owner_message, segment_messages, visit_message
from core.notes.note_state import ERASED_NOTE, LINES, NOTE, TEXT, NoteState
from core.notes.segmenter import Reading, Segmenter, confidence_histogram

# Release 0.1.0 kept the texts of a partition's latest events in a ring, which each event now empties further.
_RING_SIZE = 1_000
LINES_KEPT_DAYS = 30
_MAX_CONTENTS = 100


class _Refused(Exception):
    """With `field: cause`."""


def load(note_id: str, states: States) -> NoteState | None:
    stored = states.get(NOTE + note_id.encode())
    return NoteState.unpack(stored) if stored else None


def kept_text(note_id: str, state: NoteState | None, states: States) -> str | None:
    stored = states.get(TEXT + state.text_key.encode()) if state and state.text_key else None
    owner, text = note_state.unpack_text(stored) if stored else (None, None)
    return text if owner == note_id else None


class OpenNotes:
    """Good for one call of `apply` or `erase`."""

    def __init__(
        self, states: States, pseudonyms: Pseudonyms, segmenter: Segmenter, model: str, shadow: bool
    ) -> None:
        self._states, self._pseudonyms, self._ids = states, pseudonyms, PatientIds(states, pseudonyms)
        self._segmenter, self._model, self._shadow = segmenter, model, shadow
        self._outcome = Outcome()
        self._confidences: list[float] = []

    def apply(self, batch: Batch[Any]) -> Outcome:
        notes = [event for event in batch.events if type(event) is not Merged]
        self._start(
            [NOTE + note.note_id.encode() for note in notes]
            + [self._erased_key(note.note_id) for note in notes if type(note) is Note and not note.patient_id]
            + [LINES + note.note_id.encode() for note in notes if type(note) is Note and note.lines]
            + self._ids.keys(note.patient_id for note in notes if type(note) is Note)
        )
        for source, event, sequence, timestamp in zip(*batch.columns, strict=True):
            if type(event) is Merged:
                self._merge(event, f"{source}-{sequence}", sequence)
                continue
            about = About(event.note_id, f"{source}-{sequence}", sequence)
            before = load(event.note_id, self._states)
            if type(event) is NoteErased:
                if before and not before.patient_id and before.visit_key == event.key:
                    self._erase_note(about, before)
                continue
            try:
                self._add(event, about, before, timestamp // MILLISECONDS_A_DAY)
                self._states.put(TEXT + f"{source}-{sequence % _RING_SIZE}".encode(), None)
            except _Refused as refusal:
                self._outcome.refused[sequence] = str(refusal)
        self._outcome.histograms["note_confidence"] = confidence_histogram(self._confidences)
        return self._finish()

    def erase(self, pseudonym: bytes, source: str, sequence: int) -> Outcome:
        self._start([])
        self._erase(pseudonym, f"{source}-{sequence}", sequence)
        return self._finish()

    def _start(self, keys: Sequence[bytes]) -> None:
        self._states.get_many([*expiry.KEYS, *keys])
        self._queue = expiry.ExpiryQueue(self._states)

    def _finish(self) -> Outcome:
        self._queue.save()
        return self._outcome

    def _add(self, note: Note, about: About, before: NoteState | None, day: int) -> None:
        is_current = not before or rank_of(note) >= rank(before.version, before.void)
        if note.patient_id:
            is_blocked = not self._ids.current(note.patient_id)
        else:
            is_blocked = not before and self._states.get(self._erased_key(note.note_id)) is not None
        if is_blocked:
            self._outcome.counts["notes_blocked"] += 1
            # An amendment may reveal that a published note was the erased patient's.
            if before and is_current:
                self._erase_note(about, before)
                if before.txn:
                    self._send([visit_message(about, before, False)])
        elif not (is_current and self._store(note, about, before, day)):
            self._outcome.counts["notes_stale"] += 1

    def _store(self, note: Note, about: About, before: NoteState | None, day: int) -> bool:
        """Store the note's newest version and send what it changes. False if it was replaced already."""
        state = self._next_state(note, before)
        lines = self._lines(note, state)
        text = "" if state.void else "\n".join(lines.values()) if lines else note.text
        if len(text) > MAX_NOTE_CHARACTERS:
            raise _Refused(f"lines: together they pass {MAX_NOTE_CHARACTERS:,} characters")
        checksum = zlib.crc32(b"\x01" + orjson.dumps((note.note_id, text)))
        content = zlib.crc32(
            orjson.dumps((note.patient_id, note.setting, note.txn, note.date, note.kind)), checksum
        )
        if note.once and not state.void and content in state.contents[:-1]:
            return False
        state.contents = [*(each for each in state.contents if each != content), content][-_MAX_CONTENTS:]
        self._send(self._messages(note, about, before, state, text, checksum))

        self._forget_text(note.note_id, before)
        state.text_key, state.lines, state.ticket = None, list(lines), None
        if lines:
            self._states.put(LINES + note.note_id.encode(), note_state.pack_lines(lines))
            state.ticket = self._queue.add(day, note.note_id)
        self._states.put(NOTE + note.note_id.encode(), state.pack())
        if state.patient_id and not (before and before.patient_id == state.patient_id):
            self._ids.add(state.patient_id, note.note_id)
        for note_id in self._queue.expired(day, LINES_KEPT_DAYS)[0]:
            self._states.put(LINES + note_id.encode(), None)
        return True

    def _next_state(self, note: Note, before: NoteState | None) -> NoteState:
        state = replace(before) if before else NoteState(note.version, False, None, [], None, None)
        if note.version != state.version:
            state.version, state.contents, state.lines = note.version, [], []
        state.void, state.date, state.kind = (
            note.status == "void",
            note.date or state.date,
            note.kind or state.kind,
        )
        if note.patient_id and (patient_id := self._ids.current(note.patient_id)) != state.patient_id:
            state.patient_id, state.published_as = patient_id, None
        if note.txn:
            state.setting = note.setting or (state.setting if note.txn == state.txn else None)
            state.txn = note.txn
        return state

    def _lines(self, note: Note, state: NoteState) -> dict[int, str]:
        """All that this version has come in, in order."""
        if state.void or not note.lines:
            return {}
        stored = self._states.get(LINES + note.note_id.encode()) if state.lines else None
        lines = (note_state.unpack_lines(stored) if stored else {}) | {x.number: x.text for x in note.lines}
        if not lines.keys() >= set(state.lines):
            raise _Refused(f"lines: the note's others came over {LINES_KEPT_DAYS} days ago; send all of them")
        return dict(sorted(lines.items()))

    def _messages(
        self, note: Note, about: About, before: NoteState | None, state: NoteState, text: str, checksum: int
    ) -> list[Addressed]:
        """Also notes in `state` what they leave consumers holding."""
        is_repeat = state.digest == self._digest(state, checksum, state.published_as) and not self._shadow
        is_published = not (note.backfill or is_repeat)
        # A repeat goes to its visit again: that is how a feed makes good a lost log.
        reading = self._segmenter.read(text) if is_published or state.txn else Reading()
        segments, messages = reading.segments, []
        if before and before.txn and before.visit_key != state.visit_key:
            messages.append(visit_message(about, before, note.backfill))
        if state.txn:
            messages.append(visit_message(about, state, note.backfill, text, reading))
        if is_published:
            to_clear = self._topics_held(before) if before else []
            messages += segment_messages(about, state, note.status, self._model, to_clear, text, segments)
            if state.has_owner_message and before and before.patient_id != state.patient_id:
                messages.append(owner_message(about, state.patient_id))
        if any(len(value) > MAX_MESSAGE_BYTES for _, (_, value) in messages):
            raise _Refused(
                f"text: one topic's message would pass {MAX_MESSAGE_BYTES:,} bytes; send it in parts"
            )
        if is_published:
            state.published = list(dict.fromkeys(segment.topic for segment in segments))
            state.digest, state.published_as = self._digest(state, checksum, None), None
            self._count(state, reading)
        elif is_repeat:
            self._outcome.counts["notes_repeated"] += 1
        else:
            state.digest = None
        return messages

    def _digest(self, state: NoteState, checksum: int, patient_id: str | None) -> int:
        # The model is part of it, so that sending a note again after a promotion splits it again.
        heading = f"{self._model} {state.version} {state.void} {patient_id or state.patient_id}"
        if state.txn or state.date or state.kind:
            heading += repr((state.setting, state.txn, str(state.date), state.kind))
        return checksum << 32 | zlib.crc32(heading.encode())

    def _count(self, state: NoteState, reading: Reading) -> None:
        counts = self._outcome.counts
        counts["notes_voided" if state.void else "notes_segmented"] += 1
        counts["note_words"] += reading.words
        counts["unknown_note_words"] += reading.unknown_words
        self._confidences += [segment.confidence for segment in reading.segments]

    def _topics_held(self, state: NoteState) -> Sequence[str]:
        """A shadow keeps no record of what it published, so it clears every topic that might need it."""
        return self._segmenter.topics if self._shadow else state.published

    def _send(self, messages: Iterable[Addressed]) -> None:
        for topic, message in messages:
            self._outcome.topic(topic).append(message)

    def _forget_text(self, note_id: str, state: NoteState | None) -> None:
        if state and state.text_key and kept_text(note_id, state, self._states):
            self._states.put(TEXT + state.text_key.encode(), None)
        if state and state.ticket:
            self._queue.remove(state.ticket, note_id)
            self._states.put(LINES + note_id.encode(), None)

    def _merge(self, event: Merged, id_: str, sequence: int) -> None:
        if pseudonym := self._ids.left_to_erase(event):
            self._erase(pseudonym, id_, sequence)
            self._outcome.erasures.append(pseudonym)
        if not (move := self._ids.merge(event)):
            return
        for about, state in self._notes(move.keys, id_, sequence):
            if state.patient_id == move.old:
                state.patient_id, state.published_as = move.into, state.published_as or move.old
                if state.published and not event.backfill:
                    state.has_owner_message = True
                    self._send([owner_message(about, move.into, move.old)])
                self._states.put(NOTE + about.note_id.encode(), state.pack())

    def _erase(self, pseudonym: bytes, id_: str, sequence: int) -> None:
        """The visits' own partitions are told of the erasure too, and find these notes by their patient."""
        group, note_ids = self._ids.erase(pseudonym)
        self._outcome.erasures += [each for each in group if each != pseudonym]
        for about, state in self._notes(note_ids, id_, sequence):
            if state.patient_id and self._ids.pseudonym(state.patient_id) in group:
                self._erase_note(about, state)

    def _notes(self, note_ids: Sequence[str], id_: str, sequence: int) -> list[tuple[About, NoteState]]:
        stored = self._states.get_many([NOTE + note_id.encode() for note_id in note_ids])
        return [
            (About(note_id, f"{id_}-{index}", sequence), NoteState.unpack(value))
            for index, (note_id, value) in enumerate(zip(note_ids, stored, strict=True))
            if value
        ]

    def _erase_note(self, about: About, state: NoteState) -> None:
        """Clear the note's topics, and leave a marker that blocks a copy sent without its patient."""
        blank = NoteState(state.version, False, None, [], None, None)
        self._send(segment_messages(about, blank, "erased", self._model, self._topics_held(state)))
        if state.has_owner_message:
            self._send([owner_message(about, None)])
        self._forget_text(about.note_id, state)
        self._states.put_many({NOTE + about.note_id.encode(): None, self._erased_key(about.note_id): ERASED})
        self._outcome.counts["notes_erased"] += 1

    def _erased_key(self, note_id: str) -> bytes:
        return ERASED_NOTE + self._pseudonyms(note_id)
