"""Sends a worker the next page of a rescore, one at a time, so that live events never wait behind many."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from core.engine.checkpoint import Checkpoint
from core.engine.rescoring import Rescoring, next_page_size, page_event
from streams.clients.producer import Sender

# CPU seconds for a turn of the loop. A live event waits for the turn in hand, and then for its own.
_BUSY_TURN, _IDLE_TURN = 0.01, 0.2
_SECONDS_UNTIL_IDLE = 10.0
_SECONDS_UNTIL_LOST = 60.0


class _Sent(NamedTuple):
    partition: int
    before: Rescoring | None
    at: float


class Pacer:
    """Nothing here needs to survive: a page too many only moves the rescore on sooner."""

    def __init__(self, topic: str, sender: Sender) -> None:
        self._topic, self._sender = topic, sender
        self._sent: _Sent | None = None
        self._buckets, self._busy_until = 1, 0.0

    def observe(self, pages: int, other_events: int, cpu_seconds: float) -> None:
        """Of a turn of the loop."""
        now = time.monotonic()
        if other_events:
            self._busy_until = now + _SECONDS_UNTIL_IDLE
        if pages:
            aim = _BUSY_TURN if now < self._busy_until else _IDLE_TURN
            self._buckets = next_page_size(self._buckets, cpu_seconds, aim)

    def send_if_due(self, held: Mapping[int, Checkpoint]) -> None:
        under_way = [partition for partition, at in held.items() if at.is_rescoring]
        if not under_way:
            self._sent, self._buckets = None, 1
            return
        sent, now = self._sent, time.monotonic()
        is_on_its_way = sent and sent.partition in held and held[sent.partition].rescoring == sent.before
        if not (sent and is_on_its_way and now < sent.at + _SECONDS_UNTIL_LOST):
            partition = min(under_way)
            self._sender.send_one(self._topic, None, page_event(self._buckets), partition=partition)
            self._sent = _Sent(partition, held[partition].rescoring, now)
