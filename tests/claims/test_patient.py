import orjson
from click.testing import CliRunner

from streams.cli.main import cli
from tests.released.fixtures import RELEASE

TABLE = """claim_id,patient_id,service_date,cpt,ndc,dx1,paid
a,old,2024-03-01,99213,,I10,80
b,old,2024-03-02,,00002821501,,12.5
"""
EVENTS = [
    {"type": "merge", "patient_id": "old", "into": "new"},
    {
        "type": "member",
        "patient_id": "new",
        "death_date": "2024-06-01",
        "coverage": [{"start": "2023-01-01"}],
    },
]


def test_a_patient_is_shown_whole_under_either_id(tmp_path):
    (tmp_path / "claims.csv").write_text(TABLE)
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(map(orjson.dumps, EVENTS)))
    shown = (
        CliRunner().invoke(cli, ["patient", "old", str(tmp_path), "--models", str(RELEASE / "models")]).output
    )
    for expected in (
        "died 2024-06-01",
        "Covered: from 2023-01-01",
        "merged into new: old",
        "since the patient has died",
    ):
        assert expected in shown
    assert "diagnoses I10; procedures 99213" in shown
    assert "drugs 00002821501" in shown
    assert "Next year's cost" not in shown


def test_the_text_has_the_reasons_and_every_kind_of_effect(tmp_path):
    (tmp_path / "claims.csv").write_text(
        "claim_id,patient_id,service_date,sex,birth_date,dx1,cpt\n"
        + "".join(f"c{n},p,2024-{n:02}-01,F,1950-01-01,R73.03,83036\n" for n in range(1, 13))
    )
    arguments = ["patient", "p", str(tmp_path), "--models", str(RELEASE / "models")]
    risk = orjson.loads(CliRunner().invoke(cli, [*arguments, "--json"]).stdout)["risk"]
    reasons = [reason for target in risk["targets"] for reason in target["reasons"]]
    shown = CliRunner().invoke(cli, arguments).stdout
    assert reasons
    assert all(text in shown for text in [*reasons, "Groups that", "Services that", "Weeks that"])
