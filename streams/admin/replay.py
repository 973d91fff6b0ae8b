"""Sends dead letters back to their inputs, without undoing what the feed has corrected since."""

import datetime as dt
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from confluent_kafka import Message
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]
from pydantic import ValidationError

from core.contracts import topics
from core.contracts.agents import KEYS, event_adapter, identity_of, routing_key
from core.contracts.control import Promote
from core.contracts.events import Event
from core.engine.erasure import Pseudonyms
from core.engine.poison import run_isolating
from core.engine.states import States
from core.feeds.raw_step import RawStep
from core.feeds.records import ReadOptions
from streams.admin.dead_letters import DeadLetter, mark_replayed
from streams.admin.replay_filter import uncorrected
from streams.clients.envelopes import Unwrapper
from streams.clients.kafka import Cluster
from streams.clients.kafka_headers import headers_of
from streams.clients.producer import Sender

SENT = "sent"
CORRECTED = "corrected"
STILL_INVALID = "are still invalid: mend them at the feed, or `show`, edit and `send` them"
TOO_LARGE = "were too large to keep: send them again from the feed, in smaller parts"
NOT_IN_LOG = (
    "are older than their input's log, which may have had a correction: check, `show` and `send` them"
)
PARTLY_CORRECTED = "are raw messages with a record that was corrected since: `show`, edit and `send` them"
_OWN_HEADER = "chartstream-replay"

Subject = tuple[str, ...] | None


@dataclass(frozen=True, slots=True)
class _Record:
    """A partition of -1 is the key's own."""

    key: bytes | None
    value: bytes
    partition: int
    events: Sequence[Event]
    timestamp: int = 0


def replay(
    letters: Iterable[DeadLetter], cluster: Cluster, reading: ReadOptions, sender: Sender | None
) -> Counter[str]:
    """Send them as new records, in their first order, and count what became of them.

    With no sender, only count. An interrupted replay is safe to repeat: a letter is marked only once
    Kafka has its event.
    """
    fates = Counter[str]()
    ordered = sorted(letters, key=lambda letter: (letter.topic, letter.partition, letter.offset))
    for topic, own in groupby(ordered, lambda letter: letter.topic):
        log = _InputLog(cluster, topic, reading)
        judged = log.judge(list(own))
        fates.update(fate for _, fate, _ in judged)
        if sender:
            log.send([record for *_, record in judged if record], sender)
            mark_replayed([letter for letter, fate, _ in judged if fate in (SENT, CORRECTED)], sender)
    return fates


class _InputLog:
    """Each read of the topic goes on from where the last one ended."""

    def __init__(self, cluster: Cluster, topic: str, reading: ReadOptions) -> None:
        self._cluster, self._topic = cluster, topic
        self._raw_step = RawStep(reading, Pseudonyms(b""))
        self._readable = Unwrapper(cluster.settings).readable
        self._read_to: dict[int, int] = {}

    def judge(self, letters: Sequence[DeadLetter]) -> list[tuple[DeadLetter, str, _Record | None]]:
        """Each letter's fate, and what to send for it."""
        decoded = {letter: self._events(letter.value) for letter in letters}
        subjects = {identity_of(event) for events in decoded.values() for event in events} - {None}
        in_log, rivals = self._search(letters, subjects)
        judged: list[tuple[DeadLetter, str, _Record | None]] = []
        for letter, events in decoded.items():
            left = [
                uncorrected(
                    event, [other for at, other in rivals[identity_of(event)] if _follows(at, letter)]
                )
                for event in events
            ]
            fate = _fate(letter, events, left, in_log=letter in in_log)
            judged.append((letter, fate, _record(letter, events, left) if fate == SENT else None))
        return judged

    def send(self, records: Sequence[_Record], sender: Sender) -> None:
        """A correction may have come since the log was read. It is then sent again, so that it stays last."""
        own = uuid.uuid4().bytes
        while records:
            for record in records:
                # Not the letter's own headers: a forwarded event's origin would mark it as a repeat.
                sender.send_one(
                    self._topic,
                    record.key,
                    record.value,
                    partition=record.partition,
                    headers=[(_OWN_HEADER, own)],
                    timestamp=record.timestamp,
                )
            sender.flush()
            arrived = (m for m in self._unread() if headers_of(m).get(_OWN_HEADER) != own)
            records = list(self._overtaken(records, arrived))

    def _search(
        self, letters: Sequence[DeadLetter], subjects: set[Subject]
    ) -> tuple[set[DeadLetter], dict[Subject, list[tuple[Message, Event]]]]:
        """The letters that the log still has, and each subject's events from the first letter on."""
        places = {(letter.partition, letter.offset, letter.value): letter for letter in letters}
        first_offsets = {letter.partition: letter.offset for letter in reversed(letters)}
        first_time = min(letter.sent_at for letter in letters)
        in_log, rivals = set(), defaultdict(list)
        self._skip_what_came_before(first_offsets, first_time)
        for message in self._unread():
            partition, offset, value = message.partition() or 0, message.offset() or 0, message.value() or b""
            if letter := places.get((partition, offset, value)):
                in_log.add(letter)
            if offset > first_offsets.get(partition, offset) or message.timestamp()[1] > first_time:
                for event in self._events(value):
                    if (subject := identity_of(event)) in subjects:
                        rivals[subject].append((message, event))
        return in_log, rivals

    def _skip_what_came_before(self, first_offsets: Mapping[int, int], first_time: int) -> None:
        """The log holds weeks of events, and a letter is seldom that old."""
        if not (bounds := self._cluster.bounds(self._topic)):
            return
        found = self._cluster.look_up(self._topic, len(bounds), OffsetSpec.for_timestamp(max(first_time, 0)))
        for partition, ((start, end), by_time) in enumerate(zip(bounds, found, strict=True)):
            first = by_time.offset if by_time.offset >= 0 else end
            self._read_to[partition] = max(start, min(first, first_offsets.get(partition, end)))

    def _overtaken(self, sent: Sequence[_Record], arrived: Iterable[Message]) -> Iterator[_Record]:
        earlier: dict[Subject, list[Event]] = {}

        def remember(events: Iterable[Event]) -> None:
            for event in filter(identity_of, events):
                earlier.setdefault(identity_of(event), []).append(event)

        remember(event for record in sent for event in record.events)
        for message in arrived:
            value = message.value() or b""
            events = self._events(value)
            pairs = ((old, new) for new in events for old in earlier.get(identity_of(new), ()))
            if any(uncorrected(old, [new]) != old for old, new in pairs):
                remember(events)
                yield _Record(message.key(), value, message.partition() or 0, events, message.timestamp()[1])

    def _unread(self) -> Iterator[Message]:
        bounds = dict(enumerate(self._cluster.bounds(self._topic)))
        spans = {p: range(self._read_to.get(p, start), end) for p, (start, end) in bounds.items()}
        self._read_to = {p: end for p, (_, end) in bounds.items()}
        return self._cluster.read(self._topic, spans)

    def _events(self, value: bytes) -> list[Event]:
        value = self._readable(value)
        if self._topic == topics.RAW:
            batch = self._raw_step.batch(topics.RAW, [value], [0], [0])
            outputs = run_isolating(self._raw_step, batch, States.empty()).messages
            return [
                event_adapter(name).validate_json(event)
                for name, sent in outputs.items()
                for _, event in sent
            ]
        try:
            return [event_adapter(self._topic).validate_json(value)]
        except ValidationError:
            return []


def _follows(message: Message, letter: DeadLetter) -> bool:
    """A key changes partition when partitions are added, and then only the time gives the order."""
    if message.partition() == letter.partition:
        return (message.offset() or 0) > letter.offset
    return message.timestamp()[1] > letter.sent_at


def _fate(letter: DeadLetter, events: Sequence[Event], left: Sequence[Event | None], in_log: bool) -> str:
    if letter.omitted:
        return TOO_LARGE
    if letter.topic != topics.RAW and not (events and _is_acceptable(events[0], letter.refused_at)):
        return STILL_INVALID
    if not in_log and any(map(identity_of, events)):
        return NOT_IN_LOG
    if letter.topic == topics.RAW:
        return SENT if left == events else PARTLY_CORRECTED
    return SENT if left[0] else CORRECTED


def _is_acceptable(event: Event, refused_at: int) -> bool:
    """A mistyped date must not become acceptable just because the replay comes after it."""
    latest = dt.datetime.fromtimestamp(refused_at / 1000, dt.UTC).date() + dt.timedelta(days=1)
    return not isinstance(event, Promote) and not event.refusal(latest)


def _record(letter: DeadLetter, events: Sequence[Event], left: Sequence[Event | None]) -> _Record:
    event = None if letter.topic == topics.RAW else left[0]
    if event is None or not (event.type in KEYS and KEYS[event.type].routing):
        return _Record(letter.key, letter.value, letter.partition, events)
    value = letter.value if left == events else event.model_dump_json(exclude_unset=True).encode()
    # Not the record's own key, which its producer may have got wrong.
    return _Record(routing_key(event).encode(), value, -1, [event])
