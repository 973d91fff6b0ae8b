"""Files and folders of any format, as messages to send, as events, or as frames to train on.

Each reader fills `totals` as it goes; print `totals.summary()` when it is done. A record that is
refused never stops the others.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from core.contracts import agents, topics
from core.contracts.agents import event_adapter, routing_key
from core.contracts.errors import UserError
from core.contracts.events import FeedEvent
from core.feeds.event_lines import route_invalid
from core.feeds.records import ReadOptions
from core.feeds.tables.events import event_bytes, event_keys
from core.feeds.tables.results import EventFrame
from core.feeds.totals import Totals
from streams.feeds.dispatch import Dispatch, InvalidEvent, ValidEvent, serialise
from streams.feeds.finding import Source
from streams.feeds.threads import map_ahead

__all__ = [
    "Messages",
    "ReadOptions",
    "Totals",
    "read_events",
    "read_messages",
    "scan_claims",
]

_CHUNK_MESSAGES = 5_000
_CHUNK_BYTES = 4_000_000
_FRAME_EVENTS = 20_000


class Messages(NamedTuple):
    topic: str
    keys: Sequence[bytes | None]
    values: list[bytes]


def read_messages(
    paths: Sequence[Path | Source],
    options: ReadOptions,
    totals: Totals,
    *,
    pass_invalid: bool = False,
    shared: bool = False,
) -> Iterator[Messages]:
    """Chunks to publish in the order given. A file that cannot be read is refused, and the rest go on.

    With `pass_invalid`, a refused line of JSON is also yielded, with no key, for its dead letter.
    Pass `shared` if the messages go where other senders' do: see `Dispatch`.
    """
    topic, size = topics.CLAIMS, 0
    keys: list[bytes | None] = []
    values: list[bytes] = []
    for item in Dispatch(options, totals, strict=False, shared=shared).read(paths):
        if isinstance(item, ValidEvent):
            wanted, key = agents.INPUT_OF_EVENT[item.event.type], routing_key(item.event).encode()
            value = item.message or serialise(item.event)
        elif isinstance(item, InvalidEvent):
            if not pass_invalid:
                continue
            (wanted, value), key = route_invalid(item.message), None
        else:
            # Batches come before all else, so nothing is waiting.
            yield from _messages_of(item, options)
            continue
        if values and (wanted != topic or len(values) == _CHUNK_MESSAGES or size > _CHUNK_BYTES):
            yield Messages(topic, keys, values)
            keys, values, size = [], [], 0
        topic, size = wanted, size + len(value)
        keys.append(key)
        values.append(value)
    if values:
        yield Messages(topic, keys, values)


def _messages_of(batch: EventFrame, options: ReadOptions) -> Iterator[Messages]:
    def encode(part: pl.DataFrame) -> Messages:
        values = event_bytes(batch.type, part, options.backfill)
        return Messages(agents.INPUT_OF_EVENT[batch.type], event_keys(batch.type, part), values)

    return map_ahead(encode, batch.events.iter_slices(_CHUNK_MESSAGES))


def read_events(paths: Sequence[Path], options: ReadOptions, totals: Totals) -> Iterator[FeedEvent]:
    """Raises UserError if a file cannot be read, or none holds an event: training must not go on."""
    for item in Dispatch(options, totals, strict=True).read(paths):
        if isinstance(item, ValidEvent):
            yield item.event
        elif isinstance(item, EventFrame):
            for messages in _messages_of(item, options):
                yield from map(event_adapter().validate_json, messages.values)
    _require_events(totals)


def scan_claims(
    paths: Sequence[Path], options: ReadOptions, totals: Totals
) -> Iterator[EventFrame | list[FeedEvent]]:
    """Bounded chunks, with each patient's events in the order that `send` gives. Raises as `read_events`."""
    held: list[FeedEvent] = []
    for item in Dispatch(options, totals, strict=True, prefer_claims=True).read(paths):
        if isinstance(item, EventFrame):
            yield item
        elif isinstance(item, ValidEvent) and agents.INPUT_OF_EVENT[item.event.type] == topics.CLAIMS:
            held.append(item.event)
            if len(held) == _FRAME_EVENTS:
                yield held
                held = []
    if held:
        yield held
    _require_events(totals)


def _require_events(totals: Totals) -> None:
    if not totals.events:
        raise UserError(totals.why_nothing())
