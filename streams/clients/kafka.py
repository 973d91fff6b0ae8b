"""A site's Kafka: the offsets, commits and records of its topics."""

import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

from confluent_kafka import OFFSET_INVALID, Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from core.engine.checkpoint import CommitMetadata, Log
from core.engine.erasure import Pseudonyms
from streams.clients.kafka_topics import KafkaTopics
from streams.clients.retry import SECONDS_BETWEEN_TRIES, retry_until

Answer = TypeVar("Answer")
_LEADER_MOVING = {
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
}
_COORDINATOR_MOVING = {
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
}


class Cluster(KafkaTopics):
    """Takes topic names without their prefix. Raises Outage if Kafka does not answer in time."""

    @cached_property
    def pseudonyms(self) -> Pseudonyms:
        """Raises UserError if no secret is set and the site's cannot be found."""
        from streams.clients.site_keys import site_secret

        return Pseudonyms(site_secret(self).encode())

    @property
    def secret_check(self) -> str:
        return self.pseudonyms.check

    def bounds(self, name: str) -> list[tuple[int, int]]:
        """Each partition's first offset, and the one after its last."""
        count = self.partition_count(name)
        if not count:
            return []
        starts, ends = (self.look_up(name, count, at) for at in (OffsetSpec.earliest(), OffsetSpec.latest()))
        return [(start.offset, end.offset) for start, end in zip(starts, ends, strict=True)]

    def ends(self, name: str) -> list[int]:
        """The second half of `bounds`, in one request less."""
        count = self.partition_count(name)
        return [end.offset for end in self.look_up(name, count, OffsetSpec.latest())] if count else []

    def look_up(self, name: str, count: int, place: Any) -> list[Any]:
        """The offset and timestamp at an `OffsetSpec`, in each partition. It waits out a change of leader."""
        partitions = [TopicPartition(self.settings.topic(name), p) for p in range(count)]
        seconds, answers = self.settings.connect_seconds, list[Any]()

        def answered() -> bool:
            asked = self.admin.list_offsets(dict.fromkeys(partitions, place), request_timeout=seconds)
            answers[:] = [asked[partition] for partition in partitions]
            return not any(map(_leader_is_moving, answers))

        with self.translate_errors():
            if not retry_until(answered, seconds):
                raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
            return [answer.result() for answer in answers]

    def logs(self, name: str) -> list[Log]:
        bounds = self.bounds(name)
        topic_id = self.topic_id(name) if bounds else ""
        topic = self.settings.topic(name)
        return [Log(f"{topic}[{p}]", topic_id, len(bounds), *edges) for p, edges in enumerate(bounds)]

    def ask_coordinator(self, question: Callable[[], Answer]) -> Answer:
        """Waits out a group's coordinator that is moving, or still loading as a new broker's is."""
        deadline = time.monotonic() + self.settings.connect_seconds
        with self.translate_errors():
            while True:
                try:
                    return question()
                except KafkaException as failure:
                    if failure.args[0].code() not in _COORDINATOR_MOVING or time.monotonic() > deadline:
                        raise
                time.sleep(SECONDS_BETWEEN_TRIES)

    def committed(self, name: str, partitions: int, consumer: Consumer) -> list[TopicPartition]:
        """`consumer` must have the group of the topic's agent. It need not have joined."""

        def question() -> list[TopicPartition]:
            asked = [TopicPartition(self.settings.topic(name), p) for p in range(partitions)]
            answers = consumer.committed(asked, timeout=self.settings.connect_seconds)
            if errors := [answer.error for answer in answers if answer.error]:
                raise KafkaException(errors[0])
            return answers

        return self.ask_coordinator(question)

    def commits(self, name: str, partitions: int, consumer: Consumer) -> list[CommitMetadata | None]:
        return [
            CommitMetadata.unpack(answer.metadata) for answer in self.committed(name, partitions, consumer)
        ]

    def read_all(self, name: str, last: int | None = None) -> Iterator[Message]:
        """Every record that the topic holds now, or the `last` of each partition; each one's in order."""
        spans = [range(max(start, end - (last or end)), end) for start, end in self.bounds(name)]
        return self.read(name, dict(enumerate(spans)))

    def read(self, name: str, spans: Mapping[int, range], follow: bool = False) -> Iterator[Message]:
        """These offsets of these partitions. With `follow`, all later ones too, for ever."""
        ends = {p: span.stop for p, span in spans.items() if span or follow}
        if not ends:
            return
        own = {
            "enable.partition.eof": not follow,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 500 if follow else 10,
        }
        with self.translate_errors(), self.consumer(self.settings.group("reader"), own) as consumer:
            consumer.assign([TopicPartition(self.settings.topic(name), p, spans[p].start) for p in ends])
            while ends:
                message = consumer.poll(-1 if follow else self.settings.connect_seconds)
                error = message.error() if message is not None else KafkaError(KafkaError._TIMED_OUT)
                if message is None or (error and error.code() != KafkaError._PARTITION_EOF):
                    raise KafkaException(error)
                partition = message.partition() or 0
                if not follow and (error or (message.offset() or 0) >= ends.get(partition, 0)):
                    ends.pop(partition, None)
                    continue
                yield message
                if not follow and (message.offset() or 0) + 1 == ends[partition]:
                    del ends[partition]


def _leader_is_moving(answer: Any) -> bool:
    if error := answer.exception():
        return error.args[0].code() in _LEADER_MOVING
    # While a broker is away, the client can give this for an offset, with no error.
    return bool(answer.result().offset == OFFSET_INVALID)
