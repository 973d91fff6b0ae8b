"""Ends a process that may still have Kafka clients."""

import atexit
import os
import sys
from collections.abc import Callable


def run_and_exit(main: Callable[[], object]) -> None:
    """Ends with `main`'s status, after Python's threads and exit handlers, but before C's handlers.

    Those free OpenSSL, and a client's thread that is in a TLS handshake then crashes the process. Not every
    client can be closed first: an admin client has no `close`, and others may be waiting out an outage.
    Call this before anything registers an exit handler that matters, since earlier ones do not run.
    """
    status = 1

    @atexit.register
    def leave() -> None:
        # A stream is None if the process was started with it closed.
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(status)

    try:
        main()
        status = 0
    except SystemExit as request:
        status = 1 if isinstance(request.code, str) else request.code or 0
        raise
