"""From Kafka's messages to the records that the engine takes."""

import time
from collections.abc import Sequence
from operator import itemgetter
from typing import cast

from confluent_kafka import Message

from core.engine.publishing import ORIGIN_HEADER
from core.engine.routing import Records
from streams.clients.envelopes import Unwrapper
from streams.clients.kafka_headers import all_headers
from streams.clients.survey import fingerprint

_CLOCK_SKEW_MS = 3_600_000


def records_of(messages: Sequence[Message], unwrapper: Unwrapper) -> Records:
    values = list(map(Message.value, messages))
    originals, faults = unwrapper.unwrap_all(values)
    return Records(
        cast(list[int], list(map(Message.offset, messages))),
        list(map(Message.key, messages)),
        values,
        _arrival_times(messages),
        _origins(messages),
        originals,
        faults,
        fingerprint(messages[-1]),
    )


def _arrival_times(messages: Sequence[Message]) -> list[int]:
    """A topic that keeps its producers' timestamps may have any. No record arrived later than now."""
    stamps, now = list(map(itemgetter(1), map(Message.timestamp, messages))), time.time_ns() // 10**6
    latest = now + _CLOCK_SKEW_MS
    return stamps if max(stamps) <= latest else [stamp if stamp <= latest else now for stamp in stamps]


def _origins(messages: Sequence[Message]) -> dict[int, bytes]:
    with_headers = filter(itemgetter(1), enumerate(all_headers(messages)))
    return {index: origin for index, pairs in with_headers if (origin := dict(pairs).get(ORIGIN_HEADER))}
