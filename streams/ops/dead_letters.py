"""Reads `dead-letters`, and sends events from it back to their inputs.

Which ones have been replayed is kept in the topic `replays`, so that it expires along with them.
"""

import datetime as dt
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import orjson
from confluent_kafka import Message
from pydantic import BaseModel, Field, ValidationError

from core import topics
from core.decoding import event_adapter
from core.events import Claim, Forget, Promote, Rescore, Visit, routing_key
from streams.kafka import Cluster
from streams.ops.display import one_line
from streams.sending import Sender

STILL_INVALID = "are still invalid: mend them at the feed, or `show`, edit and `send` them"
TOO_LARGE = "were too large to keep: send them again from the feed, in smaller parts"


class Replay(BaseModel):
    """Says that a dead letter was sent back to its input."""

    id: str = Field(description="The dead letter's input topic, partition and offset, as `claims:3:1204`.")
    checksum: int = Field(description="CRC-32 of its value, since a recreated topic reuses offsets.")


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """`topic`, `partition` and `offset` are where the event was; `timestamp` (ms) is its refusal."""

    topic: str
    partition: int
    offset: int
    reason: str
    timestamp: int
    key: bytes | None
    value: bytes
    omitted: bool
    replayed: bool

    @property
    def id(self) -> str:
        return f"{self.topic}:{self.partition}:{self.offset}"

    @property
    def cause(self) -> str:
        """The reason without list positions, so that like ones are counted together."""
        return re.sub(r"\.\d+(?=[.:])", "", self.reason)


def read_dead_letters(cluster: Cluster, last: int | None = None) -> Iterator[DeadLetter]:
    """Each one once, though a crash may have published it twice. Records of other writers are left out."""
    replayed = {message.value() for message in cluster.read_all(topics.REPLAYS, last)}
    seen = set()
    for message in cluster.read_all(topics.DEAD_LETTERS, last):
        headers = _headers(message)
        topic, partition, offset = (headers.get(name, "") for name in ("topic", "partition", "offset"))
        if topic not in topics.STATEFUL or not (partition.isdecimal() and offset.isdecimal()):
            continue
        value = message.value() or b""
        mark = _mark(f"{topic}:{partition}:{offset}", value)
        if mark not in seen:
            seen.add(mark)
            yield DeadLetter(
                topic=topic,
                partition=int(partition),
                offset=int(offset),
                reason=headers.get("reason", ""),
                timestamp=message.timestamp()[1],
                key=message.key(),
                value=value,
                omitted="omitted" in headers,
                replayed=mark in replayed,
            )


def _headers(message: Message) -> dict[str, str]:
    return {
        name: one_line(part)
        for name, part in dict(message.headers() or ()).items()
        if isinstance(part, bytes)
    }


def _mark(letter_id: str, value: bytes) -> bytes:
    return orjson.dumps({"id": letter_id, "checksum": zlib.crc32(value)})


def replay(letters: Iterable[DeadLetter], sender: Sender | None) -> tuple[int, Counter[str]]:
    """Send them as new records, in their first order. With no sender, only count.

    Returns how many were sent, and how many were left for each cause. An interrupted replay is safe to
    repeat: a letter is marked only once Kafka has its event.
    """
    sendable, left = [], Counter[str]()
    for letter in letters:
        if letter.omitted:
            left[TOO_LARGE] += 1
        elif route := _route(letter):
            sendable.append((letter, *route))
        else:
            left[STILL_INVALID] += 1
    if sender and sendable:
        sendable.sort(key=lambda item: (item[0].topic, item[0].partition, item[0].offset))
        for letter, key, partition in sendable:
            # No headers: a forwarded event's origin would have the receiver drop it as a repeat.
            sender.send_one(letter.topic, key, letter.value, partition=partition)
        sender.flush()
        sender.send_pairs(topics.REPLAYS, [(None, _mark(letter.id, letter.value)) for letter, *_ in sendable])
        sender.flush()
    return len(sendable), left


def _route(letter: DeadLetter) -> tuple[bytes | None, int] | None:
    """The key, and the partition or -1 for the key's own. None if the event cannot be accepted."""
    if letter.topic == topics.RAW:
        return letter.key, letter.partition
    try:
        event = event_adapter(letter.topic).validate_json(letter.value)
    except ValidationError:
        return None
    if isinstance(event, Promote) or _was_in_the_future(event, letter.timestamp):
        return None
    if isinstance(event, Forget):
        return None, letter.partition
    # Not the record's own key, which its producer may have got wrong.
    return routing_key(event).encode(), -1


def _was_in_the_future(event: object, refused_ms: int) -> bool:
    """A mistyped date must not become acceptable just because the replay comes after it."""
    latest = dt.datetime.fromtimestamp(refused_ms / 1000, dt.UTC).date() + dt.timedelta(days=1)
    match event:
        case Claim(service_date=day) | Rescore(as_of=day) | Visit(date=day):
            return day is not None and day > latest
    return False
