"""The runbook's procedures, through the commands that it gives."""

import stat
from operator import itemgetter

import orjson
import pytest
from confluent_kafka import murmur2
from confluent_kafka.admin import ConfigResource

from core.contracts import agents, topics
from streams.clients.model_offers import offered_models
from streams.clients.model_store import ModelFolder
from streams.clients.state_store import Move
from tests.service.service import EVERY_JOB
from tests.service.traffic import notes_of, visits_of

pytestmark = pytest.mark.real


def test_backup_and_restore_under_load_and_an_erased_patient_stays_erased(make_service, claims):
    service, patient = make_service(batch_size=3), claims[0]["patient_id"]
    service.send(claims[:2_000])
    service.start()
    service.eventually(lambda: any(service.stored()))
    service.command("state", "backup", "state.gz")
    assert stat.S_IMODE((service.folder / "state.gz").stat().st_mode) == 0o600
    service.send(claims[2_000:])
    assert "Erased from claims: 1" in service.command("erase", patient, "--wait", 200)
    service.wait_for_commits()
    published = service.ends(topics.RISK_SCORES)

    service.command("state", "restore", "state.gz")
    service.send([event for event in claims if event["patient_id"] == patient])
    service.assert_equal_to_replay()
    assert not service.holds(patient)
    assert service.ends(topics.RISK_SCORES) == published

    before = service.stored()
    (service.folder / "cut.gz").write_bytes((service.folder / "state.gz").read_bytes()[:-20])
    assert "damaged" in service.command("state", "restore", "cut.gz", status=1)
    assert service.stored() == before
    assert not service.store.redis.keys(f"{service.store.prefix}*:draft*")


def test_rebuilding_redis_from_kafka(service, claims):
    service.send(claims)
    worker = service.start()
    service.wait_for_commits()
    spoiled = next(iter(service.stored()[0]))
    at = service.store.checkpoint(topics.CLAIMS, 0)
    service.store.advance(topics.CLAIMS, {0: Move(at, at, {spoiled: b"spoiled"})})
    service.command("state", "rebuild")
    worker.says("events behind")
    service.assert_equal_to_replay()

    service.expire()
    assert "would lose" in service.command("state", "rebuild", status=1)
    assert any(service.stored())


def test_recovering_when_the_log_no_longer_reaches_the_checkpoint(make_service, claims, next_risk_model):
    service, whole, patient = make_service(), make_service(), claims[0]["patient_id"]
    service.send(claims[:1_000])
    worker = service.start()
    service.drain()
    service.command("state", "backup", "state.gz")
    service.send(claims[1_000:2_000])
    service.command("erase", patient, "--wait", 200)
    service.command("promote", next_risk_model, "--wait", 200)
    service.wait_for_commits()
    worker.stop()
    highest = max(score["sequence"] for score in service.latest_scores().values())
    service.expire()
    service.send(claims[2_000:])

    service.drop_state()
    assert "Redis has no state, and the log has lost" in service.refusal()
    service.command("state", "restore", "state.gz")
    assert "events that the state lacks" in service.refusal()
    assert "nothing was changed" in service.command("state", "recover", status=1)
    service.command("state", "recover", "--accept-loss")
    assert not service.holds(patient)
    service.start()
    service.send([event | {"backfill": True} for event in claims[1_000:2_000]])
    recovered = service.final_risks()
    assert not service.holds(patient)
    assert max(score["sequence"] for score in service.latest_scores().values()) > highest + 2**40

    whole.cluster.ensure_topics([topics.CLAIMS])
    whole.start()
    whole.command("promote", next_risk_model, "--wait", 200)
    whole.send(claims)
    expected = {key: risk for key, risk in whole.final_risks().items() if key[0] != patient}
    assert {key: recovered[key] for key in expected} == expected

    assert "nothing was changed" in service.command("state", "restore", "state.gz", status=1)
    service.command("state", "restore", "state.gz", "--accept-loss")
    assert service.workers[-1].exit_status() == 1
    assert "from before a repartition or recovery" in service.workers[-1].printed


def test_a_recreated_topic_stops_the_worker_until_it_is_recovered(service, claims):
    service.send(claims[:500])
    worker = service.start()
    service.wait_for_commits()
    worker.stop()
    name = service.settings.topic(topics.CLAIMS)
    service.cluster.admin.delete_topics([name])[name].result()
    service.eventually(lambda: not service.cluster.partition_count(topics.CLAIMS))
    assert "topics create" in service.command("state", "recover", status=1)
    service.connect(type(service.cluster), service.settings)
    service.send(claims[500:])
    assert "deleted and made again" in service.refusal()
    service.command("state", "recover", "--accept-loss")
    service.start()
    assert len({patient for patient, _ in service.final_risks()}) == 100


def test_the_markers_of_transactions_are_no_gap(service, claims):
    service.cluster.ensure_topics([topics.CLAIMS])
    producer = service.cluster.producer({"transactional.id": service.settings.topic_prefix})
    producer.init_transactions()
    for events, end in (
        (claims[:50], producer.commit_transaction),
        (claims[50:60], producer.abort_transaction),
    ):
        producer.begin_transaction()
        for event in events:
            producer.produce(service.settings.topic(topics.CLAIMS), orjson.dumps(event), event["patient_id"])
        producer.flush()
        end()
    service.eventually(lambda: sum(service.ends(topics.CLAIMS)) == 64)
    worker = service.start()
    service.drain()
    worker.stop()
    service.expire()
    service.send(claims[60:100])
    service.start()
    service.drain()
    assert len({patient for patient, _ in service.latest_scores()}) == 90


def test_adding_partitions(make_service, claims):
    service, steady = make_service(), make_service()
    patients = [event["patient_id"] for event in claims[:12]]
    others = [*visits_of(patients, 24), *notes_of(patients, 24)]
    service.send([*claims[:2_000], *others])
    worker = service.start(agents=EVERY_JOB)
    service.drain(agents.INPUTS)
    service.command("erase", patients[0], "--wait", 200)
    assert "stop them all first" in service.command("topics", "grow", "claims", 5, status=1)
    worker.stop()
    for topic in agents.INPUTS:
        service.command("topics", "grow", topic, 5)
    assert "restore a backup" in service.command("state", "rebuild", status=1)

    published = service.ends(topics.SUGGESTIONS), service.ends("note.segments.History")
    service.connect(type(service.cluster), service.settings)
    service.start(agents=EVERY_JOB)
    service.send([*claims[2_000:], *others])
    service.drain(agents.INPUTS)
    assert (service.ends(topics.SUGGESTIONS), service.ends("note.segments.History")) == published
    steady.send([*claims[:2_000], {"type": "erase", "patient_id": patients[0]}, *claims[2_000:]])
    steady.start()
    assert service.final_risks() == steady.final_risks()
    for score in service.latest_scores().values():
        if score["status"] != "erased":
            assert score["id"].startswith(f"claims-{murmur2(score['patient_id'].encode(), 5)}-")

    service.command("erase", patients[1], "--wait", 200)
    erased = [v for v in map(orjson.loads, service.values(topics.SUGGESTIONS)) if v["status"] == "erased"]
    assert len(erased) == 4


def test_partitions_added_behind_the_workers_back(service, claims):
    service.send(claims[:1_000])
    worker = service.start()
    service.drain()
    service.add_partitions(topics.CLAIMS, 3)
    assert worker.exit_status() == 1
    assert "chartstream state repartition" in worker.printed
    service.command("state", "repartition")
    service.start()
    service.send(claims[1_000:])
    assert len(service.final_risks()) == 200
    assert all(service.stored())


def test_a_rolling_upgrade_with_a_shadow_run_a_promotion_and_a_rollback(service, claims, next_risk_model):
    old = service.start()
    service.send(claims[:1_500])
    service.drain()
    first_model = service.store.checkpoint(topics.CLAIMS, 0).live["risk"]
    service.start().says("holds partitions")
    assert old.stop() == 0
    assert "no worker has it" in service.command("promote", "risk-000000000000", status=1)
    assert "no model is running in shadow" in service.command("compare", status=1)
    service.command("promote", next_risk_model, "--shadow", "--wait", 200, models="elsewhere")
    service.send(claims[1_500:2_500])
    service.drain()
    figures = orjson.loads(service.command("compare", "--json"))["risk"]["figures"]
    assert list(figures) == ["diabetes"]
    assert figures["diabetes"]["compared"] > 50
    assert figures["diabetes"]["rank correlation"] > 0.3
    assert "shadow.risk.alerts" not in service.cluster.topics_starting("")
    for version, events in ((next_risk_model, claims[2_500:2_600]), (first_model, claims[2_600:])):
        assert "is live on every partition" in service.command("promote", version, "--wait", 200)
        service.send(events)
    service.assert_equal_to_replay()
    assert {orjson.loads(v)["model"] for v in service.values(topics.RISK_SCORES)} == {
        first_model,
        next_risk_model,
    }


def test_another_secret_or_a_redis_that_evicts_is_refused(make_service, start_redis, claims):
    redis = start_redis()
    service = make_service(redis_url=redis.url)
    service.send(claims[:100])
    worker = service.start()
    service.drain()
    worker.stop()
    assert "another secret" in service.refusal(secret="changed")
    redis.cli("CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
    assert "noeviction" in service.refusal()


def test_topics_are_kept_longer_than_the_backups(make_service):
    service = make_service(partitions=1)

    def retention_ms(name):
        resource = ConfigResource("topic", service.settings.topic(name))
        config = service.cluster.admin.describe_configs([resource])[resource].result()
        return int(config["retention.ms"].value)

    for backup_days, kept in ((10, 17), (30, 37), (5, 37)):
        service.command("topics", "create", "--backup-days", backup_days)
        service.eventually(lambda kept=kept: retention_ms(topics.CLAIMS) == kept * 86_400_000)
    assert retention_ms(topics.ERASURES) == -1


def test_the_state_keeps_its_size_when_partitions_are_added(make_service):
    service = make_service(partitions=6)
    service.send(note | {"text": "Well."} for note in notes_of([f"p{n}" for n in range(500)], 2_000))
    worker = service.start(agents="notes")
    service.drain([topics.NOTES])
    worker.stop()

    def size():
        return sum(len(key + value) for part in service.stored(topics.NOTES) for key, value in part.items())

    before = size()
    assert "has 24 partitions" in service.command("topics", "grow", topics.NOTES, 24)
    assert size() < 1.15 * before


def test_a_promotion_is_refused_while_a_worker_lacks_the_model(service, next_risk_model, tmp_path):
    own, newest = ModelFolder(tmp_path / "own"), ModelFolder(service.models).load_latest("risk")
    own.save(newest)
    service.start(agents="risk", models=own.root)
    service.eventually(lambda: offered_models(service.store, topics.CLAIMS))
    assert "1 of 1 workers lack" in service.command("promote", next_risk_model, status=1)
    assert not any(service.ends(topics.CLAIMS))
    own.save(ModelFolder(service.models).load(next_risk_model))
    assert "is live on every partition" in service.command("promote", next_risk_model, "--wait", 100)


def test_a_rescore_waits_for_a_worker_that_is_starting_and_for_the_backfill(make_service, claims):
    service = make_service(batch_size=20)
    service.send(event | {"backfill": True} for event in sorted(claims, key=itemgetter("patient_id")))
    service.start()
    assert "100 patients" in service.command("rescore", "--as-of", "2025-01-20")
