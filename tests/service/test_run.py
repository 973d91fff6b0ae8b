"""The commands that need no servers, as a user runs them."""

import re
import stat
import subprocess
import sys
from collections import Counter

import orjson
import pytest

from core.claims.step import ClaimsStep
from core.contracts.agents import event_adapter
from streams.clients.model_store import ModelFolder
from streams.inprocess.out_folder import OutFolder
from tests.harness import PSEUDONYMS, Partition
from tests.service.service import CHARTSTREAM, clean_environment
from tests.service.traffic import notes_of, visits_of


def chartstream(*arguments, status=0, **environment):
    command = [CHARTSTREAM, *map(str, arguments)]
    done = subprocess.run(command, env=clean_environment() | environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done


def write(path, events):
    path.write_bytes(b"".join((e if isinstance(e, bytes) else orjson.dumps(e)) + b"\n" for e in events))
    return path


def read(folder, topic):
    return [orjson.loads(line) for line in (folder / f"{topic}.jsonl").read_bytes().splitlines()]


def test_every_job_runs_and_the_scores_are_the_steps_own(models, claims, tmp_path):
    bad = [b"{not json", claims[-1] | {"claim_id": "typo", "service_date": "2062-01-01"}]
    events = [*claims[:500], *bad, *claims[500:], *visits_of([None], 3), *notes_of([None], 2)]
    out = tmp_path / "out"
    printed = chartstream(
        "run", write(tmp_path / "in.jsonl", events), "--models", models, "--out", out
    ).stdout

    last = max(event["service_date"] for event in claims[100:] if event["status"] == "active")
    assert f"Rescored as of {last}: 100 patients" in printed
    rescores = [{"type": "rescore", "patient_id": e["patient_id"], "as_of": last} for e in claims[:100]]
    step = ClaimsStep({"risk": ModelFolder(models).load_latest("risk")}, PSEUDONYMS)
    direct = Partition(step).feed([event_adapter().validate_python(e) for e in [*claims, *rescores]])

    def essence(scores):
        return Counter((s["patient_id"], s["target"], s["as_of"], s["status"], s["risk"]) for s in scores)

    assert essence(read(out, "risk.scores")) == essence(direct.outputs["risk.scores"])
    assert {letter["reason"].split(":")[0] for letter in read(out, "dead-letters")} == {
        "event",
        "service_date",
    }
    assert len({visit["txn"] for visit in read(out, "icd10.suggestions")}) == 3
    assert len(read(out, "note.segments.Medications")) == 2
    assert {stat.S_IMODE(file.stat().st_mode) for file in out.iterdir()} == {0o600}


def test_run_opens_no_socket_and_starts_no_server(models, claims, tmp_path):
    program = """
import sys
from streams.cli.main import cli

def refuse(event, arguments):
    assert not event.startswith(("socket.bind", "socket.connect", "subprocess.Popen")), event

sys.addaudithook(refuse)
try:
    cli()
finally:
    assert "confluent_kafka" not in sys.modules
"""
    arguments = ["run", write(tmp_path / "in.jsonl", claims), "--models", models, "--out", tmp_path / "out"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, env=clean_environment())
    assert read(tmp_path / "out", "risk.scores")


def test_a_second_run_on_one_folder_refuses_and_changes_nothing(tmp_path):
    path = write(tmp_path / "in.jsonl", notes_of([None], 2))
    with OutFolder(tmp_path / "out") as first:
        first.write("note.segments.History", [(None, b"{}")])
        assert "another run" in chartstream("run", path, "--out", tmp_path / "out", status=1).stderr
    assert read(tmp_path / "out", "note.segments.History") == [{}]


def test_an_erasure_reaches_notes_with_no_claims_model(tmp_path):
    events = [*notes_of(["gone", "kept"], 2), {"type": "erase", "patient_id": "gone"}]
    chartstream(
        "run", write(tmp_path / "in.jsonl", events), "--models", tmp_path / "none", "--out", tmp_path / "o"
    )
    last = {
        message["note_id"]: message["status"] for message in read(tmp_path / "o", "note.segments.History")
    }
    assert last == {"note-1-0": "erased", "note-1-1": "active"}


@pytest.mark.parametrize(
    ("content", "environment", "cause"),
    [
        ([], {}, "nothing to run"),
        ([{"type": "member", "patient_id": "p"}], {}, "chartstream train risk"),
        (
            [{"type": "member", "patient_id": "p"}],
            {"CHARTSTREAM_BATCH_SIZE": "many"},
            "CHARTSTREAM_BATCH_SIZE",
        ),
    ],
)
def test_a_bad_file_or_setting_gets_one_line(tmp_path, content, environment, cause):
    arguments = (
        write(tmp_path / "in.jsonl", content),
        "--models",
        tmp_path / "none",
        "--out",
        tmp_path / "out",
    )
    printed = chartstream("run", *arguments, status=1, **environment).stderr
    [line] = [line for line in printed.splitlines() if not line.startswith("[")]
    assert cause in line


def test_patient_explains_a_score_from_files(models, claims, tmp_path):
    path = write(tmp_path / "in.jsonl", claims)
    patient = Counter(event["patient_id"] for event in claims).most_common(1)[0][0]
    told = chartstream("patient", patient, path, "--models", models).stdout
    assert re.search(r"^ +\w+ [█░· ]{20,}$", told, re.MULTILINE)
    assert "heart_failure: " in told
    assert "no such patient" in chartstream("patient", "nobody", path, "--models", models, status=1).stderr


def test_the_demo_needs_no_other_program_shows_every_job_and_leaves_nothing(tmp_path):
    printed = chartstream("demo", "--seconds", 1, PATH=str(tmp_path), TMPDIR=str(tmp_path)).stdout
    assert not list(tmp_path.iterdir())
    assert re.search(r"^sim-\S+ +\w+ +\d+\.\d%", printed, re.MULTILINE)
    for part in (
        "risk.alerts",
        "icd10.suggestions",
        "Medications",
        "Console: http://127.0.0.1:",
        "simulated",
    ):
        assert part in printed
