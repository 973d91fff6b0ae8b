"""What the notes agent sends about one note: its segments, its patient, and its text to its visit."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from core.contracts import topics
from core.contracts.notes import NOTE_OWNERS, NoteOwner, NoteSegments, PublishedSegment
from core.engine.step import Message, encode
from core.notes.labels import kafka_topic
from core.notes.note_state import NoteState
from core.notes.segmenter import Reading, Segment

Addressed = tuple[str, Message]
"""With its topic."""


class About(NamedTuple):
    """A note, and the event at hand. `id` starts those of its outputs."""

    note_id: str
    id: str
    sequence: int


def segment_messages(
    about: About,
    state: NoteState,
    status: Literal["active", "void", "erased"],
    model: str,
    to_clear: Iterable[str],
    text: str = "",
    segments: Sequence[Segment] = (),
) -> list[Addressed]:
    by_topic: dict[str, list[PublishedSegment]] = {topic: [] for topic in to_clear}
    for start, end, topic, section, confidence in segments:
        by_topic.setdefault(topic, []).append(
            PublishedSegment(start, end, section, confidence, text[start:end])
        )
    note = model, about.note_id, state.patient_id, state.version, status, about.sequence
    visit, key = (state.setting, state.txn, state.date, state.kind), about.note_id.encode()
    return [
        (kafka_topic(topic), (key, encode(NoteSegments(f"{about.id}-{topic}", *note, topic, held, *visit))))
        for topic, held in by_topic.items()
    ]


def owner_message(about: About, patient_id: str | None, merged_from: str | None = None) -> Addressed:
    """With no patient, the note is erased."""
    status: Literal["active", "erased"] = "active" if patient_id else "erased"
    owner = NoteOwner(about.id, about.note_id, patient_id, status, about.sequence, merged_from)
    return NOTE_OWNERS, (about.note_id.encode(), encode(owner))


def visit_message(
    about: About, state: NoteState, backfill: bool, text: str = "", reading: Reading | None = None
) -> Addressed:
    """A `VisitNote`. With no segments, the note leaves the visit."""
    key = state.visit_key or ""
    event = {"type": "visit_note", "key": key, "sequence": about.sequence, "note_id": about.note_id}
    event |= {"patient_id": state.patient_id, "backfill": backfill}
    if reading and reading.segments:
        event |= {"setting_assumed": not state.setting, "date": state.date, "kind": state.kind, "text": text}
        event["sections"] = reading.sections()
    return topics.VISITS, (key.encode(), encode(event))
