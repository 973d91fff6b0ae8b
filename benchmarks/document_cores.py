"""`send --dry-run` on every core beside one. The clock needs an idle machine."""

import hashlib
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import format_inputs as inputs
from benchmarks.measure import CLOCK, CPU, Row, Unavailable, side_by_side, timed

# The writer, the number of files and the records in each.
INPUTS = {
    "400 837 files of 500 claims": (inputs.claims_837, 400, 500),
    "one file of 100,000 HL7 messages": (inputs.hl7_messages, 1, 100_000),
    "one file of 20,000 RTF and HTML notes": (inputs.hl7_rich_notes, 1, 20_000),
}


def _seconds(folder: Path, cores: set[int], digests: set[str]) -> dict[str, float]:
    command = [Path(sys.executable).with_name("chartstream"), "send", "--dry-run", "--id-key", "key", folder]
    with tempfile.TemporaryFile() as output:
        pin = partial(os.sched_setaffinity, 0, cores)
        seconds = timed(
            lambda: subprocess.run(command, stdout=output, stderr=output, preexec_fn=pin, check=True)
        )
        output.seek(0)
        digests.add(hashlib.file_digest(output, "sha256").hexdigest())
    return seconds


def run() -> list[Row]:
    if not hasattr(os, "sched_getaffinity") or len(cores := os.sched_getaffinity(0)) < 2:
        raise Unavailable("it needs Linux, and two cores or more")
    rows = []
    for work, (write, files, records) in INPUTS.items():
        with tempfile.TemporaryDirectory() as name:
            text, digests = "".join(write(records)), set[str]()
            for number in range(files):
                Path(name, f"{number}.in").write_bytes(text.encode())
            on = {"all": cores, "one": {min(cores)}}
            costs = side_by_side({key: partial(_seconds, Path(name), on[key], digests) for key in on}, 3)
        if len(digests) != 1:
            raise AssertionError("the events or totals differ")
        for unit in (CPU, CLOCK):
            ours, theirs = ([each[unit] for each in costs[key]] for key in on)
            rows.append(Row(f"{work}, {len(cores)} cores", "one core", unit, ours, theirs))
    return rows
