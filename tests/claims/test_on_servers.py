"""Merges, reviews and a late roster through a worker."""

import orjson
import pytest

from core.contracts import agents
from tests.released.fixtures import RELEASE
from tests.service.service import Service, private_topics

IDS = [f"zq-{number}" for number in range(6)]


@pytest.mark.real
def test_a_merged_patient_is_one_until_either_id_is_erased(real_kafka, real_redis, tmp_path):
    def send(*events):
        for event in events:
            service.sender.send_one("claims", event["patient_id"].encode(), orjson.dumps(event))
        service.sender.flush()
        service.drain(agents.INPUTS)

    def patient(patient_id):
        return orjson.loads(service.command("patient", patient_id, "--json"))

    member = {"type": "member", "amend": True, "coverage": [{"start": "2023-01-01", "end": "2024-12-31"}]}
    claim = {"type": "claim", "service_date": "2024-11-04", "paid": 5}
    with private_topics(Service(real_kafka, real_redis, RELEASE / "models", tmp_path)) as service:
        service.start(agents=",".join(agents.JOBS)).says("serving")
        send(*(event | {"patient_id": id_, "claim_id": id_} for id_ in IDS for event in (member, claim)))
        send(*({"type": "merge", "patient_id": old, "into": new} for old, new in (IDS[:2], IDS[1:3])))
        send(claim | {"patient_id": IDS[0], "claim_id": "late"})
        service.eventually(lambda: patient(IDS[0])["claim_count"] == 4)
        assert "4 of 4 patients ended on 2024-12-31" in service.command("rescore", "--as-of", "2025-01-02")
        service.command("erase", IDS[0], "--wait", 200)
        service.eventually(lambda: not any(map(service.holds, IDS[:3])))
        assert not service.dead_letters()
