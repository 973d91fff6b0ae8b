"""Reads the headers of records from any producer."""

from collections.abc import Sequence
from typing import Any

from confluent_kafka import Message


def all_headers(messages: Sequence[Message]) -> list[Any]:
    """Each message's pairs, or None. A name that is not UTF-8 hides all, but ours never come beside one."""
    found: list[Any] = []
    rest = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(rest)
        except (UnicodeDecodeError, SystemError):
            # The client keeps its half-made list, which would crash the process if it were asked for again.
            messages[len(found)].set_headers([])
            found.append(None)
    return found


def headers_of(message: Message) -> dict[str, Any]:
    return dict(all_headers([message])[0] or ())
