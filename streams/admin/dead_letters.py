"""Reads `dead-letters`.

Which ones have been replayed is kept in the topic `replays`, so that it expires along with them.
"""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import orjson
from confluent_kafka import Message
from pydantic import BaseModel, Field

from core.contracts import agents, topics
from core.contracts.decoding import cause_of
from streams.clients.kafka import Cluster
from streams.clients.kafka_headers import headers_of
from streams.clients.producer import Sender
from streams.display import one_line

_ORIGIN_HEADERS = ("topic", "partition", "offset", "timestamp")


class Replay(BaseModel):
    """Says that a dead letter was sent back to its input."""

    id: str = Field(description="The dead letter's input topic, partition and offset, as `claims:3:1204`.")
    checksum: int = Field(description="CRC-32 of its value, since a recreated topic reuses offsets.")


@dataclass(frozen=True, slots=True)
class DeadLetter:
    """`topic`, `partition` and `offset` are where the event was. Times are in milliseconds since 1970."""

    topic: str
    partition: int
    offset: int
    reason: str
    sent_at: int
    refused_at: int
    key: bytes | None
    value: bytes
    omitted: bool
    replayed: bool = False

    @property
    def id(self) -> str:
        return f"{self.topic}:{self.partition}:{self.offset}"

    @property
    def cause(self) -> str:
        return cause_of(self.reason)

    @property
    def mark(self) -> bytes:
        """What `replays` holds once it has been replayed: a `Replay` as JSON."""
        return orjson.dumps({"id": self.id, "checksum": zlib.crc32(self.value)})


def dead_letter_of(message: Message) -> DeadLetter | None:
    """None for a record of another writer. It cannot tell whether the letter was replayed."""
    headers = {name: one_line(part) for name, part in headers_of(message).items() if isinstance(part, bytes)}
    topic, partition, offset, sent_at = (headers.get(name, "") for name in _ORIGIN_HEADERS)
    # A record that was sent with no timestamp has -1.
    if topic not in agents.STATEFUL or not all(
        map(str.isdecimal, (partition, offset, sent_at.removeprefix("-")))
    ):
        return None
    return DeadLetter(
        topic=topic,
        partition=int(partition),
        offset=int(offset),
        reason=headers.get("reason", ""),
        sent_at=int(sent_at),
        refused_at=message.timestamp()[1],
        key=message.key(),
        value=message.value() or b"",
        omitted="omitted" in headers,
    )


def read_dead_letters(cluster: Cluster, last: int | None = None) -> Iterator[DeadLetter]:
    """Each one once, though a crash may have published it twice."""
    replayed = {message.value() for message in cluster.read_all(topics.REPLAYS, last)}
    seen = set()
    for letter in filter(None, map(dead_letter_of, cluster.read_all(topics.DEAD_LETTERS, last))):
        if (mark := letter.mark) not in seen:
            seen.add(mark)
            yield replace(letter, replayed=True) if mark in replayed else letter


def mark_replayed(letters: Iterable[DeadLetter], sender: Sender) -> None:
    sender.send_pairs(topics.REPLAYS, [(None, letter.mark) for letter in letters])
    sender.flush()
