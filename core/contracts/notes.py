"""The notes agent: clinical notes in; their segments out, to a topic for each kind of content."""

import datetime as dt
from typing import Annotated, Literal

import msgspec
from pydantic import Field, GetPydanticSchema
from pydantic_core import core_schema

from core.contracts import topics
from core.contracts.agent import Agent, Job, Keys, Output, Probability, about
from core.contracts.fields import MAX_NOTE_CHARACTERS, Contract, Day, Id, Versioned, VisitSetting
from core.contracts.joins import NoteErased, Once
from core.contracts.merges import Merged

NOTE_OWNERS = "note.owners"
# Feeds have always been free to send fields of these names, in any form, and a note must not be lost to one.
_OR_NULL = GetPydanticSchema(
    lambda kind, schema_of: core_schema.with_default_schema(schema_of(kind), default=None, on_error="default")
)


class NoteLine(Contract):
    number: int = Field(ge=0, lt=2**31)
    text: str = Field(max_length=MAX_NOTE_CHARACTERS)


class Note(Versioned):
    """A clinical note. A higher version amends it, and a void withdraws it.

    A note with a `txn` is evidence for that visit, unless the visit is another patient's. A version that
    names another visit moves it there. The patient, visit, date and kind stay if a version lacks them.
    """

    type: Literal["note"] = "note"
    note_id: Id
    patient_id: Id | None = None
    setting: Annotated[VisitSetting | None, _OR_NULL] = Field(
        None, description="Of its visit. Without it, the note joins whichever visit has the `txn`."
    )
    txn: Annotated[Id | None, _OR_NULL] = Field(None, description="Its visit's number, or account number.")
    date: Annotated[Day | None, _OR_NULL] = Field(None, description="When it was written.")
    kind: Annotated[Id | None, _OR_NULL] = Field(None, description="In words, such as `Discharge summary`.")
    text: str = Field("", max_length=MAX_NOTE_CHARACTERS)
    lines: list[NoteLine] = Field(
        default_factory=list,
        max_length=20_000,
        description="For a note that comes in pieces, in place of `text`. The lines of one version add up "
        "by number, and its text is all of them in order, joined by line feeds.",
    )
    once: Once = False
    backfill: bool = False


class PublishedSegment(msgspec.Struct, gc=False):
    start: Annotated[int, about("In code points, from the start of the note's text.", ge=0)]
    end: Annotated[int, about("Exclusive.", gt=0)]
    section: str
    confidence: Annotated[Probability, about("The section's mean probability over the sentences.")]
    text: str


class NoteSegments(msgspec.Struct, gc=False):
    """All of one note's segments on one topic. It replaces any message of a lower `sequence` for the note."""

    id: str
    model: str
    note_id: str
    patient_id: str | None
    version: int
    status: Literal["active", "void", "erased"]
    sequence: int
    topic: str
    segments: Annotated[list[PublishedSegment], about("Empty when the note no longer has this topic.")]
    setting: Annotated[str | None, about("With `txn`, the visit as the note names it.")] = None
    txn: str | None = None
    date: dt.date | None = None
    kind: str | None = None


class NoteOwner(msgspec.Struct, gc=False):
    """A published note's patient, after a merge of ids. It overrides segments of a lower `sequence`."""

    id: str
    note_id: str
    patient_id: str | None
    status: Literal["active", "erased"]
    sequence: int
    merged_from: Annotated[str | None, about("The id that has ended.")] = None


AGENT = Agent(
    topic=topics.NOTES,
    events={
        Note: Keys(("note_id",), identity=("note_id",)),
        Merged: Keys((), internal=True),
        NoteErased: Keys(("note_id",), internal=True),
    },
    step="core.notes.step:NotesStep",
    jobs=[
        Job(
            "notes",
            "Topic segments, from clinical notes.",
            [
                Output(topics.SEGMENTS_PREFIX, NoteSegments, key=("note_id", "topic")),
                Output(NOTE_OWNERS, NoteOwner, key=("note_id",), shadowed=False),
            ],
        )
    ],
)
