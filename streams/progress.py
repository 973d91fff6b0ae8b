"""Progress of long work, on standard error."""

import sys
import time

_SECONDS_BETWEEN_REPEATS = 2.0


class Progress:
    """Pass it to `core` as a `Callable[[str], None]`. Lines carry the time since the start."""

    def __init__(self) -> None:
        self._start = self._last = time.monotonic()

    def __call__(self, stage: str) -> None:
        self._last = time.monotonic()
        print(f"[{self._last - self._start:5.0f}s] {stage}", file=sys.stderr, flush=True)

    def tick(self, status: str) -> None:
        """For calls from a loop: prints only if the last line is a few seconds old."""
        if time.monotonic() - self._last >= _SECONDS_BETWEEN_REPEATS:
            self(status)
