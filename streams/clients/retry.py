"""Polls until something is so."""

import time
from collections.abc import Callable

SECONDS_BETWEEN_TRIES = 0.05


def retry_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Wait until the condition holds, or the time is up. Says which."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(SECONDS_BETWEEN_TRIES)
    return True
