"""Splitting notes, beside medspacy's Sectionizer and a CRF: alone, and through Kafka and Redis."""

from benchmarks.contests import run_contest
from benchmarks.measure import ROOT, SHARED_DATA, Row, Unavailable, peer_python

DATA = SHARED_DATA / "notes"


def run() -> list[Row]:
    if not DATA.is_dir():
        raise Unavailable(f"the labelled notes are not in {DATA}")
    # Under Python 3.11 medspacy pins a spaCy that cannot load beside numpy 2.
    python = peer_python(
        "notes", ["medspacy==1.3.1", "python-crfsuite==0.9.12", "--editable", str(ROOT)], "3.12"
    )
    return run_contest(python, "benchmarks.notes_contest")
