"""Runs the follower in a process of its own, since it would hold Python's lock against the agents."""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from typing import IO, cast

from core.contracts.errors import Outage, UserError, describe_crash
from streams.clients.kafka import Cluster
from streams.database.location import location_of
from streams.exiting import run_and_exit
from streams.monitoring.status import AgentStatus

_SECONDS_TO_STOP = 10
_WORKING = b"\n"


def serve(cluster: Cluster, status: AgentStatus, stopping: threading.Event) -> None:
    """As a `Service` must. The child prints an empty line once it works, and any error as it ends."""
    command = [sys.executable, "-P", "-m", __name__]
    # In a group of its own, so that Ctrl-C reaches only the worker, which then tells it to stop.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, process_group=0) as child:
        to_child, from_child = cast(IO[bytes], child.stdin), cast(IO[bytes], child.stdout)
        pickle.dump((type(cluster), cluster.settings), to_child)
        to_child.flush()
        errors: list[bytes] = []

        def listen() -> None:
            for line in from_child:
                if line == _WORKING:
                    status.trouble = None
                else:
                    errors.append(line)

        listener = threading.Thread(target=listen, name="database", daemon=True)
        listener.start()
        while listener.is_alive() and not stopping.wait(0.1):
            status.beat()
        with suppress(BrokenPipeError, subprocess.TimeoutExpired):
            os.write(to_child.fileno(), b"s")
            child.wait(_SECONDS_TO_STOP)
        child.kill()
        listener.join()
    if not stopping.is_set():
        raise Outage(b"".join(errors).decode().strip() or f"its writer ended with status {child.returncode}")


def _main() -> None:
    from streams.database.follower import Follower
    from streams.monitoring.logs import configure_logging
    from streams.worker.memory import tune_memory

    configure_logging()
    cluster_type, settings = pickle.load(sys.stdin.buffer)
    stopping = threading.Event()

    def stop_with_worker() -> None:
        if os.read(sys.stdin.fileno(), 1):
            stopping.set()
            os.read(sys.stdin.fileno(), 1)
        # The worker was killed. Any moment is safe to end at.
        os._exit(1)

    threading.Thread(target=stop_with_worker, daemon=True).start()
    tune_memory()

    def tell(line: bytes) -> None:
        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), line)

    try:
        follower = Follower(cluster_type(settings), str(location_of(settings)), stopping)
        follower.run(cache(lambda: tell(_WORKING)))
    except UserError as error:
        tell(str(error).encode())
    except Exception as error:
        tell(f"unexpected {describe_crash(error)}".encode())


if __name__ == "__main__":
    run_and_exit(_main)
