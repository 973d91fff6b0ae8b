"""Start or stop one Kafka and one Redis on loopback. Their data stays in .local/services."""

import argparse
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack

from deploy.local.kafka_server import JARS, Kafka, fetch_jars
from deploy.local.processes import ServerError, wait_until
from deploy.local.redis_server import Redis

HOME = JARS.parent / "services"
_VARIABLES = HOME / "variables"


def variables() -> dict[str, str]:
    """The settings that reach the running pair; empty unless both are running."""
    if not _VARIABLES.exists() or len(list(_running())) < 2:
        return {}
    return dict(line.split("=", 1) for line in _VARIABLES.read_text().splitlines())


def _running() -> Iterator[int]:
    for file in HOME.glob("*/pid"):
        # Process ids are reused, so it is ours only if its command names our folder.
        pid = file.read_text()
        shown = subprocess.run(["ps", "-ww", "-o", "args=", "-p", pid], capture_output=True, text=True)
        if f"{file.parent}{os.sep}" in shown.stdout:
            yield int(pid)


def start() -> None:
    if not variables():
        stop()
        fetch_jars()
        os.umask(0o077)
        redis, kafka = Redis(HOME, preferred_port=6379), Kafka(HOME, preferred_port=9092)
        with ExitStack() as on_failure:
            for server in (redis, kafka):
                on_failure.callback(server.kill)
                server.start(detach=True)
            on_failure.pop_all()
        _VARIABLES.write_text(f"CHARTSTREAM_BROKERS={kafka.bootstrap}\nCHARTSTREAM_REDIS_URL={redis.url}\n")
    env()


def stop() -> None:
    _VARIABLES.unlink(missing_ok=True)
    for pid in _running():
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not list(_running()), "the servers to stop")


def env() -> None:
    if not (found := variables()):
        raise ServerError("the servers are not running: run `deploy/local/services start`")
    for name, value in found.items():
        print(f"export {name}={value}")


def main() -> None:
    actions = {"start": start, "stop": stop, "env": env, "fetch": fetch_jars}
    parser = argparse.ArgumentParser(prog="deploy/local/services", description=__doc__)
    parser.add_argument(
        "action",
        choices=actions,
        help="start and env print the variables to set; fetch only gets Kafka's jars",
    )
    try:
        actions[parser.parse_args().action]()
    except ServerError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
