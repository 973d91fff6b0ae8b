"""What the notes agent publishes."""

from pydantic import BaseModel, ConfigDict, Field


class PublishedSegment(BaseModel):
    model_config = ConfigDict(extra="forbid")

    start: int = Field(ge=0, description="In code points, from the start of the note's text.")
    end: int = Field(gt=0, description="Exclusive.")
    section: str
    confidence: float = Field(ge=0, le=1, description="The section's mean probability over the sentences.")
    text: str


class NoteSegments(BaseModel):
    """All of one note's segments on one topic. It replaces any message of a lower `sequence` for the note."""

    model_config = ConfigDict(extra="forbid")

    id: str
    model: str
    note_id: str
    patient_id: str | None
    version: int
    sequence: int
    status: str = Field(pattern="^(active|void|erased)$")
    topic: str
    segments: list[PublishedSegment] = Field(description="Empty when the note no longer has this topic.")
