"""A server process that can be stopped, killed, frozen and restarted on the same data and ports."""

import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

HOST = "127.0.0.1"
PATIENCE_SECONDS = 240
# Below the ports that the kernel lends to clients, which could take one while its server is down.
_PORTS = range(12_000, 32_000)
_handed_out: set[int] = set()


class ServerError(Exception):
    """A server is not installed or did not start. The text gives the remedy or the log to read."""


def free_port(preferred: int | None = None) -> int:
    port = preferred
    while port is None or port in _handed_out or not _can_bind(port):
        port = random.SystemRandom().choice(_PORTS)
    _handed_out.add(port)
    return port


def _can_bind(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise ServerError(f"waited {PATIENCE_SECONDS} s for {what}")
        time.sleep(0.05)


class Node:
    """One process. It is ready once it prints `ready_line`."""

    def __init__(self, command: Sequence[str], folder: Path, port: int, ready_line: str) -> None:
        self.command = command
        self.folder = folder
        self.port = port
        self.log = folder / "server.log"
        self._ready_line = ready_line.encode()
        self._log_start = 0
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        """True while frozen, too."""
        return self._process is not None and self._process.poll() is None

    def start(self, wait: bool = True, detach: bool = False) -> None:
        """Does nothing if it is running. With `detach`, it outlives the terminal."""
        if not self.running:
            with self.log.open("ab") as log:
                self._log_start = log.tell()
                self._process = subprocess.Popen(
                    self.command,
                    cwd=self.folder,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=detach,
                )
            (self.folder / "pid").write_text(str(self._process.pid))
        if wait:
            wait_until(self._is_ready, f"the server to start: see {self.log}")

    def _is_ready(self) -> bool:
        printed = self.log.read_bytes()[self._log_start :]
        if not self.running:
            raise ServerError(
                f"the server ended; {self.log} ends:\n{printed[-2000:].decode(errors='replace')}"
            )
        return self._ready_line in printed

    def stop(self) -> None:
        """A clean shutdown."""
        self.thaw()
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def freeze(self) -> None:
        """Its connections stay open and nothing answers."""
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def _signal(self, number: int) -> None:
        if self._process:
            self._process.send_signal(number)

    def _end(self, number: int) -> None:
        self._signal(number)
        if self._process:
            self._process.wait(PATIENCE_SECONDS)


class Cluster:
    """Acts on all of its `nodes` at once. As a context manager it starts them, and kills them on exit."""

    nodes: list[Node]

    def start(self, detach: bool = False) -> None:
        # All are launched before any is awaited, since a node may need its peers to become ready.
        for node in self.nodes:
            node.start(wait=False, detach=detach)
        for node in self.nodes:
            node.start()

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def freeze(self) -> None:
        for node in self.nodes:
            node.freeze()

    def thaw(self) -> None:
        for node in self.nodes:
            node.thaw()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.kill()
