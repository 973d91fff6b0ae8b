"""Splitting notes, beside medspacy's Sectionizer and a CRF: alone, and through Kafka and Redis.

All contenders run in one process, in an environment that holds Chartstream and both peers.
"""

import json
import subprocess

from benchmarks.measure import ROOT, SHARED_DATA, Row, Unavailable, peer_python

DATA = SHARED_DATA / "notes"


def run() -> list[Row]:
    if not DATA.is_dir():
        raise Unavailable(f"the labelled notes are not in {DATA}")
    # Under Python 3.11 medspacy pins a spaCy that cannot load beside numpy 2.
    python = peer_python(
        "notes", ["medspacy==1.3.1", "python-crfsuite==0.9.12", "--editable", str(ROOT)], "3.12"
    )
    contest = [python, "-m", "benchmarks.notes_contest"]
    printed = subprocess.run(contest, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    return [Row(**row) for row in json.loads(printed.splitlines()[-1])]
