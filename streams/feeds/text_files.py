"""Files of our own events, and notes as plain text."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import orjson

from core.errors import UserError
from core.events import MAX_NOTE_CHARACTERS, FeedEvent, Note
from core.feeds.event_lines import parse_event
from core.feeds.records import ReadOptions, Record, Skipped, accept
from streams.feeds.finding import WHOLE_FILE, Source
from streams.feeds.opening import HEAD_BYTES, MAX_LINE_CHARACTERS, open_text

MAX_JSON_CHARACTERS = 50_000_000
_ARRAY_OR_INDENTED = re.compile(r"\s*(\[|\{\s*\n)")


class Line(NamedTuple):
    """`message` is the line itself, or None if the event had to be completed."""

    number: int
    event: FeedEvent
    message: bytes | None


class BadLine(NamedTuple):
    number: int
    reason: str
    message: bytes


def read_event_file(source: Source, options: ReadOptions) -> Iterator[Line | BadLine]:
    """JSON Lines, or one JSON array or object, whose items are then numbered as lines."""
    for number, line in enumerate(_lines(source, options), 1):
        if line:
            parsed = parse_event(line)
            yield BadLine(number, parsed, line) if isinstance(parsed, str) else Line(number, *parsed)


def _lines(source: Source, options: ReadOptions) -> Iterator[bytes]:
    with open_text(source.path, options) as stream:
        # Bytes that do not decode must cost their own line only.
        stream.reconfigure(errors="surrogateescape")
        whole = _ARRAY_OR_INDENTED.match(stream.read(HEAD_BYTES))
        stream.seek(0)
        if whole and (items := _items(stream.read(MAX_JSON_CHARACTERS + 1))) is not None:
            yield from items
            return
        stream.seek(0)
        while line := stream.readline(MAX_LINE_CHARACTERS):
            yield line.strip(" \t\n\ufeff").encode(errors="surrogateescape")
            passed = 0
            while line and not line.endswith("\n"):
                line = stream.readline(MAX_LINE_CHARACTERS)
                if (passed := passed + len(line)) > MAX_JSON_CHARACTERS:
                    raise UserError(f"a line is longer than {MAX_JSON_CHARACTERS:,} characters")


def _items(text: str) -> list[bytes] | None:
    """None if the text is not one JSON value: it may be JSON Lines with a bad first line."""
    if len(text) > MAX_JSON_CHARACTERS:
        raise UserError(f"a JSON array of over {MAX_JSON_CHARACTERS:,} characters; write it as JSON Lines")
    try:
        value = orjson.loads(text)
        return [orjson.dumps(item) for item in (value if isinstance(value, list) else [value])]
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None


def note_id_of(source: Source) -> str:
    """The file's path below the named folder, without its suffix."""
    place = source.path.relative_to(source.folder or source.path.parent).as_posix()
    return re.sub(r"(?i)\.txt(\.gz)?$", "", place)


def read_note_file(source: Source, options: ReadOptions) -> Record:
    """Line ends are kept, so that a segment's offsets point into the file's own text."""
    with open_text(source.path, options, newline="") as stream:
        text = stream.read(MAX_NOTE_CHARACTERS + 1)
    if not text.strip():
        return Skipped(WHOLE_FILE, "notes with no text")
    return accept(WHOLE_FILE, Note, note_id=note_id_of(source), text=text)
