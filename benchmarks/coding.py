"""Suggesting codes, beside napkinXC and Omikuji: through the model, and through Kafka and Redis.

All contenders run in one process, in an environment that holds Chartstream and both peers.
"""

import json
import subprocess

from benchmarks.measure import ROOT, SHARED_DATA, Row, Unavailable, peer_python

DATA = SHARED_DATA / "visits" / "nhamcs-ed"


def run() -> list[Row]:
    if not DATA.is_dir():
        raise Unavailable(f"the coded visits are not in {DATA}")
    python = peer_python("coding", ["napkinxc==0.7.2", "omikuji==0.5.2", "--editable", str(ROOT)])
    contest = [python, "-m", "benchmarks.coding_contest"]
    printed = subprocess.run(contest, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    return [Row(**row) for row in json.loads(printed.splitlines()[-1])]
