"""The one loop that runs every agent: state exactly once, outputs at least once."""

import logging
import time
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import cast

from confluent_kafka import Message, murmur2

from core import topics
from core.errors import Outage
from core.log.advance import Advance, PartitionLogic, Records, origin_header
from core.log.breaker import DeadLetterBreaker
from core.log.isolation import MAX_MESSAGE_BYTES
from streams.erasing import spread_erasure
from streams.ops.agent_watch import AgentWatch
from streams.partitions import Partitions
from streams.sending import Headers, Sender
from streams.status import AgentStatus
from streams.steps import Steps
from streams.store import Fenced, Store

log = logging.getLogger(__name__)
ORIGIN_HEADER = "chartstream-origin"
PAUSE_SECONDS = 60.0
_LONGEST_RETRY_SECONDS = 5.0
# Long enough for the batch that failed to have come again.
_QUIET_SECONDS = 2.0

Fetched = Mapping[int, Sequence[Message]]


class Loop:
    """Call `fetch` and `process` in turn, from one thread. Both block, and both wait out outages.

    Any error that they raise means that going on is unsafe; nothing is lost by stopping.
    """

    def __init__(
        self,
        status: AgentStatus,
        partitions: Partitions,
        store: Store,
        sender: Sender,
        steps: Steps,
        watch: AgentWatch,
    ) -> None:
        self._status, self._partitions, self._store = status, partitions, store
        self._sender, self._steps, self._watch = sender, steps, watch
        self._topic = status.topic
        self._breaker = DeadLetterBreaker(sender.cluster.settings.max_dead_letter_share)
        self._held_until = 0.0
        self._failures = 0

    def fetch(self) -> Fetched:
        self._status.beat()
        with self._surviving_outages():
            if time.monotonic() < self._held_until:
                self._partitions.hold()
                return {}
            fetched = self._partitions.fetch()
            if not fetched and time.monotonic() > self._held_until + _QUIET_SECONDS:
                self._recovered()
            return fetched
        return {}

    def process(self, fetched: Fetched) -> None:
        """Apply what `fetch` gave, in five steps. A crash at any of them loses nothing.

        1. Read the states, which checks that the checkpoint is where the consumer is.
        2. Run the step.
        3. Produce the outputs and wait until all are acknowledged.
        4. Write the states and the new checkpoint, by compare-and-set on the old one.
        5. Commit the offset to Kafka, for lag tools.
        """
        with self._surviving_outages():
            replayed, new = {}, {}
            for partition, messages in fetched.items():
                cut = bisect_left(messages, self._partitions.published(partition), key=_offset)
                replayed[partition], new[partition] = messages[:cut], messages[cut:]
            # Consumers have had these outputs, and one may be about a patient who was erased since.
            self._commit(replayed, publish=False)
            self._commit(new, publish=True)
            self._recovered()

    def _commit(self, fetched: Fetched, publish: bool) -> None:
        done, start = [], time.monotonic()
        for partition, messages in fetched.items():
            if not messages:
                continue
            old = self._status.checkpoints[partition]
            # 1. Each read raises Fenced if another worker has moved on or Redis has gone back.
            states = self._store.states(self._topic, partition, old)
            # 2. Pure, so a failure here leaves no trace.
            records = records_of(messages)
            logic = PartitionLogic(self._topic, partition, self._steps, murmur2)
            advance = logic.advance(old, records, states)
            if publish:
                self._produce(partition, messages, advance)
            done.append((partition, old, advance, states, records))
            self._status.beat()
        if not done:
            return
        # 3. After a failure here or before step 4 ends, the batch runs again and gives the same outputs.
        self._sender.flush()
        for partition, old, advance, states, records in done:
            # 4. All or nothing. It also fences a worker that froze and lost the partition.
            self._store.advance(self._topic, partition, old, advance.checkpoint, states.writes)
            self._partitions.advanced(partition, advance.checkpoint)
            if publish:
                self._account(advance, records, time.monotonic() - start)
        # 5. If this is lost, lag looks higher for a moment. Redis holds the truth.
        self._partitions.commit_if_due()

    def _produce(self, partition: int, messages: Sequence[Message], advance: Advance) -> None:
        sender = self._sender
        for topic, outputs in advance.outcome.messages.items():
            if outputs:
                sender.send_pairs(topic, outputs)
        dead = advance.dead
        for index, key in advance.misplaced.items():
            message = messages[index]
            if len(message) > MAX_MESSAGE_BYTES:
                dead[index] = "event: on the wrong partition, and too large to forward"
                continue
            origin = origin_header(partition, advance.checkpoint.first_sequence + _offset(message))
            # The timestamp goes along, since it decides which dates are in the future.
            sent_at = max(message.timestamp()[1], 0)
            headers: Headers = [(ORIGIN_HEADER, origin)]
            sender.send_one(self._topic, key, message.value(), headers=headers, timestamp=sent_at)
        for index in sorted(dead):
            self._dead_letter(messages[index], dead[index])
        for patient_id in advance.erased_patients:
            spread_erasure(sender, patient_id)

    def _dead_letter(self, message: Message, reason: str) -> None:
        key, value = message.key(), message.value()
        headers: Headers = [
            ("topic", self._topic),
            ("partition", str(message.partition())),
            ("offset", str(message.offset())),
            ("timestamp", str(message.timestamp()[1])),
            ("reason", reason[:2_000]),
        ]
        if len(key or b"") + len(value or b"") > MAX_MESSAGE_BYTES:
            key = value = None
            headers.append(("omitted", "too large"))
        self._sender.send_one(topics.DEAD_LETTERS, key, value, headers=headers)

    def _account(self, advance: Advance, records: Records, seconds: float) -> None:
        expected = self._steps(advance.checkpoint.live).expected_histograms
        self._watch.committed(records, advance, seconds, expected)
        share = self._breaker.trips(len(records.offsets), len(advance.dead))
        if share is not None:
            self._status.paused = True
            self._status.trouble = (
                f"paused for {PAUSE_SECONDS:.0f} s: {share:.0%} of recent events were dead letters: mend "
                "the feed, or raise CHARTSTREAM_MAX_DEAD_LETTER_SHARE to let them drain"
            )
            self._held_until = time.monotonic() + PAUSE_SECONDS
            log.error("%s: %s", self._topic, self._status.trouble)

    @contextmanager
    def _surviving_outages(self) -> Iterator[None]:
        try:
            yield
        except Fenced as moved:
            log.warning("%s: reading it again", moved)
            self._watch.retried()
            self._partitions.unsettle()
        except Outage as outage:
            self._watch.retried()
            self._partitions.unsettle()
            if str(outage) != self._status.trouble:
                log.error("%s: %s; trying again", self._topic, outage)
            self._status.trouble = str(outage)
            wait = min(0.1 * 2 ** min(self._failures, 10), _LONGEST_RETRY_SECONDS)
            self._held_until = max(self._held_until, time.monotonic() + wait)
            self._failures += 1

    def _recovered(self) -> None:
        if self._status.trouble and time.monotonic() >= self._held_until:
            log.info("%s: going on", self._topic)
            self._status.trouble, self._status.paused, self._failures = None, False, 0


def _offset(message: Message) -> int:
    return cast(int, message.offset())


def records_of(messages: Sequence[Message]) -> Records:
    origins = {
        index: cast(bytes, origin)
        for index, headers in enumerate(map(Message.headers, messages))
        if headers and (origin := dict(headers).get(ORIGIN_HEADER))
    }
    return Records(
        cast(list[int], list(map(Message.offset, messages))),
        list(map(Message.value, messages)),
        [stamp for _, stamp in map(Message.timestamp, messages)],
        origins,
    )
