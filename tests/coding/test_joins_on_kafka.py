"""The join of notes and visits on real servers, with workers that die between sending and storing."""

import signal

import orjson
import pytest

from core.contracts import topics
from tests.coding.test_joins import Site
from tests.contract.samples import notes, visits
from tests.released.fixtures import RELEASE
from tests.service.service import Service, private_topics

pytestmark = pytest.mark.real
INPUTS = (topics.VISITS, topics.NOTES)


def live(values):
    outputs = sorted(map(orjson.loads, values), key=lambda output: output["revision"])
    latest = {
        (each["setting"], each["txn"]): each | {"id": None, "revision": None, "merged_from": None}
        for each in outputs
    }
    return {key: output for key, output in latest.items() if output["status"] not in ("void", "erased")}


def test_crashes_change_nothing_that_a_consumer_holds(real_kafka, real_redis, tmp_path):
    events = [event for n in range(12) for each in (visits, notes) for event in each.messages(f"p{n}", n)]
    ending = [{"type": "merge", "patient_id": "p0", "into": "p1"}, {"type": "erase", "patient_id": "p2"}]
    service = Service(real_kafka, real_redis, RELEASE / "models", tmp_path, partitions=3, batch_size=25)
    with private_topics(service):
        service.command("topics", "create")
        service.send(events)
        for job, fault in (
            ("notes", "3-acknowledged"),
            ("coding", "3-half-produced"),
            ("coding", "3-acknowledged"),
        ):
            assert service.start(fault, agents=job).exit_status() == -signal.SIGKILL
        service.start(agents="coding,notes")
        service.drain(INPUTS)
        service.send(ending)
        service.eventually(lambda: b"erased" in b"".join(service.values(topics.SUGGESTIONS)))
        service.assert_equal_to_replay(INPUTS)

        sent = [value for value in service.values(topics.VISITS) if b'"visit_note"' in value]
        assert len(sent) > len(set(sent))
        held = live(service.values(topics.SUGGESTIONS))
        faultless = Site(events, *ending)
        assert held == live(value for _, value in faultless.published[topics.SUGGESTIONS])
        assert held["ipd", "stay-0"]["patient_id"] == "p1"
        assert held["ipd", "stay-0"]["notes"] == ["note-0-3", "on-stay-0"]
