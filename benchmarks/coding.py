"""Suggesting codes, beside napkinXC and Omikuji: through the model, and through Kafka and Redis."""

from benchmarks.contests import run_contest
from benchmarks.measure import ROOT, SHARED_DATA, Row, Unavailable, peer_python

DATA = SHARED_DATA / "visits" / "nhamcs-ed"


def run() -> list[Row]:
    if not DATA.is_dir():
        raise Unavailable(f"the coded visits are not in {DATA}")
    python = peer_python("coding", ["napkinxc==0.7.2", "omikuji==0.5.2", "--editable", str(ROOT)])
    return run_contest(python, "benchmarks.coding_contest")
