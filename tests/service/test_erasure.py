"""An erasure holds for every agent, whatever else is lost or changed."""

import orjson
import pytest

from core.contracts import agents, topics
from streams.clients.erasure_register import read_register
from tests.service.service import EVERY_JOB
from tests.service.traffic import notes_of, visits_of

pytestmark = pytest.mark.real
HISTORY = "note.segments.History"


def last_of(service, topic, key):
    outputs = sorted(map(orjson.loads, service.values(topic)), key=lambda output: output["sequence"])
    return {output[key]: output for output in outputs}


def test_a_site_with_no_claims_agent(service):
    notes = notes_of(["zq-one", "zq-two", "zq-old", "zq-stays"], 4)
    service.send(notes)
    service.start(agents="notes", database_url=service.folder / "site.db")
    service.drain([topics.NOTES])

    for secret in ("", "another secret"):
        assert "another secret" in service.command("erase", "zq-one", status=1, secret=secret)
    assert not service.ends(topics.CLAIMS)

    said = service.command("erase", "zq-typo", "zq-one", "--wait", 100)
    assert "Erased from notes: 1." in said
    assert "Not found: 1 (in the order given, number 1)" in said
    assert "Not yet confirmed" not in said
    assert not service.holds("zq-one")
    assert b"zq-one" not in b"".join(file.read_bytes() for file in service.folder.glob("site.db*"))
    assert service.command("erase", "zq-one", "--wait", 100).startswith("Already blocked")

    service.send([{"type": "erase", "patient_id": "zq-two"}])
    service.send([{"type": "merge", "patient_id": "zq-old", "into": "zq-new"}])
    service.eventually(lambda: not service.holds("zq-two") and service.holds("zq-new"))
    assert "Erased from notes: 1." in service.command("erase", "zq-old", "--wait", 100)
    service.send(notes_of(["zq-one", "zq-two", "zq-new"], 3, seed=2))
    service.drain([topics.NOTES])
    statuses = {name: output["status"] for name, output in last_of(service, HISTORY, "note_id").items()}
    assert statuses == {f"note-1-{n}": "erased" for n in range(3)} | {"note-1-3": "active"}


def test_erase_claims_nothing_that_it_has_not_seen(service):
    service.send(notes_of(["zq-one"], 1))
    worker = service.start(agents="notes")
    service.drain([topics.NOTES])
    worker.stop()
    said = service.command("erase", "zq-one", "--wait", 0.5, status=3)
    assert "Found in notes: 1." in said
    assert "Not yet confirmed in notes" in said
    assert "Erased" not in said


@pytest.mark.parametrize("meanwhile", ["grown", "expired"])
def test_an_agent_that_starts_later_blocks_them(service, meanwhile):
    worker = service.start(agents="notes")
    worker.says("holds partitions")
    service.eventually(lambda: None not in service.store.checkpoints(topics.NOTES, 2))
    service.command("erase", "zq-gone", "--wait", 100)
    worker.stop()
    if meanwhile == "grown":
        service.command("topics", "grow", topics.VISITS, 4)
        service.connect(type(service.cluster), service.settings)
    else:
        service.expire(topics.VISITS)
    service.start(agents="coding,notes")
    kept = visits_of(["zq-stays"], 3, seed=2)
    service.send([*visits_of(["zq-gone"], 40), *(visit | {"txn": f"kept-{visit['txn']}"} for visit in kept)])
    service.assert_equal_to_replay([topics.VISITS])
    assert {orjson.loads(value)["txn"][:5] for value in service.values(topics.SUGGESTIONS)} == {"kept-"}
    assert not service.holds("zq-gone")

    stored = service.stored(topics.VISITS)
    service.drop_state([topics.VISITS])
    service.drain([topics.VISITS])
    assert service.stored(topics.VISITS) == stored


@pytest.mark.parametrize("lost", ["the group", "all that Kafka knew"])
def test_a_restore_publishes_nothing_about_them(service, claims, lost):
    patient = claims[-1]["patient_id"]
    others = [*visits_of([patient, "other"], 4), *notes_of([patient, "other"], 4)]
    service.send(claims[:300])
    worker = service.start(agents=EVERY_JOB)
    service.drain(agents.INPUTS)
    service.command("state", "backup", "state.gz")
    service.send([*(event for event in claims[300:] if event["patient_id"] == patient), *others])
    service.drain(agents.INPUTS)
    assert "Erased from claims, visits, notes: 1." in service.command("erase", patient, "--wait", 100)
    worker.kill()
    service.eventually(lambda: not service.workers_in_groups())
    before = service.published()

    service.delete_groups()
    service.drop_state()
    if lost != "the group":
        service.forget_commits()
    service.command("state", "restore", "state.gz")
    service.start(agents=EVERY_JOB)
    service.drain(agents.INPUTS)
    assert not service.holds(patient)
    after = service.published()
    if lost == "the group":
        assert {name: sorted(values) for name, values in after.items()} == {
            name: sorted(values) for name, values in before.items()
        }
    theirs = {event.get("txn") or event["note_id"] for event in others if event.get("patient_id") == patient}
    for name, values in after.items():
        for output in map(orjson.loads, set(values) - set(before[name])):
            if {patient, *theirs} & {output.get(field) for field in ("patient_id", "txn", "note_id")}:
                assert output["status"] in ("erased", "cleared")


def test_an_erasure_that_was_waiting_holds_when_partitions_are_added_behind_it(service):
    service.send(notes_of(["zq-gone", "zq-stays"], 24))
    worker = service.start(agents="notes")
    service.drain([topics.NOTES])
    worker.stop()
    service.command("erase", "zq-gone", "--wait", 0, status=3)
    service.add_partitions(topics.NOTES, 5)
    service.command("state", "repartition")
    assert not service.holds("zq-gone")
    statuses = [output["status"] for output in last_of(service, HISTORY, "note_id").values()]
    assert sorted(statuses) == ["active"] * 12 + ["erased"] * 12
    assert read_register(service.cluster) == [service.cluster.pseudonyms("zq-gone")]
