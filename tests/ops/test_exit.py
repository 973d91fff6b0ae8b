"""How a command's process ends."""

import subprocess
import sys

import pytest

# The C handler stands in for OpenSSL's, which crashes a process only if a handshake is under way.
PROGRAM = """
import ctypes, sys, tempfile, threading
from streams.cli import main

libc = ctypes.CDLL(None)
libc.__cxa_atexit(libc.abort, None, None)

def command():
    global scratch
    scratch = tempfile.TemporaryDirectory(dir=sys.argv[1])
    threading.Timer(0.1, print, ["from a thread"], {"end": ""}).start()
    exec(sys.argv[2])

main.cli = command
main.main()
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [("pass", 0), ("sys.exit()", 0), ("sys.exit(3)", 3), ("sys.exit('no')", 1), ("1 / 0", 1)],
)
def test_a_command_tidies_up_and_keeps_its_status_without_c_exit_handlers(
    tmp_path, monkeypatch, ending, status
):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    done = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path, ending], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout) == (status, b"from a thread")
    assert not list(tmp_path.iterdir())
