"""Real worker processes on real servers. Each fault must leave what a faultless replay gives."""

import signal
import zlib

import orjson
import pytest
from confluent_kafka import murmur2

from core.contracts import topics
from tests.service.faulty_worker import FAULTS, POISON

pytestmark = pytest.mark.real


def halves(events):
    return events[: len(events) // 2], events[len(events) // 2 :]


def repeats(service):
    return len(service.values(topics.RISK_SCORES)) - len(service.outputs(topics.RISK_SCORES))


@pytest.mark.parametrize("step", [fault for fault in FAULTS if fault[0].isdigit()])
def test_kill_9_at_each_commit_step(service, claims, step):
    first, second = halves(claims)
    service.send(first)
    assert service.start(step).exit_status() == -signal.SIGKILL
    service.send(second)
    service.start()
    service.assert_equal_to_replay()
    if step.startswith("3"):
        assert repeats(service) > 0


@pytest.mark.parametrize("partitions_added", [False, True])
def test_a_rescore_that_is_cut_short_goes_on_by_itself(service, claims, partitions_added):
    service.send(claims[:500])
    worker = service.start()
    service.drain()
    worker.stop()
    assert "no worker has finished" in service.command("rescore", "--as-of", "2025-01-20", status=3)
    assert service.start("before-a-page-is-stored").exit_status() == -signal.SIGKILL
    if partitions_added:
        service.add_partitions(topics.CLAIMS, 3)
        service.eventually(lambda: not service.workers_in_groups())
        service.command("state", "repartition")
    service.start()
    service.eventually(
        lambda: {score["as_of"] for score in service.latest_scores().values()} == {"2025-01-20"}
    )
    if not partitions_added:
        service.assert_equal_to_replay()
        assert repeats(service) > 0


def test_workers_join_and_leave_while_events_flow(make_service, claims):
    service = make_service(partitions=4, batch_size=5)
    first = service.start()
    service.send(claims[:1_000])
    service.eventually(lambda: any(service.stored()))
    second = service.start()
    for start in range(1_000, 2_000, 10):
        service.send(claims[start : start + 10])
    second.says("holds partitions")
    service.send(claims[2_000:])
    assert first.stop() == 0
    service.assert_equal_to_replay()


def test_sigterm_finishes_the_batch_and_leaves_the_group(make_service, claims):
    service = make_service(batch_size=2, session_seconds=300)
    service.send(claims)
    worker = service.start()
    service.eventually(lambda: any(service.stored()))
    assert worker.stop() == 0
    assert not service.store.has_reached(topics.CLAIMS, service.ends(topics.CLAIMS))
    group = service.settings.group(topics.CLAIMS)
    assert service.cluster.admin.describe_consumer_groups([group])[group].result().members == []
    service.start(batch_size=500)
    service.assert_equal_to_replay()
    assert repeats(service) == 0


@pytest.mark.parametrize("fault", ["freeze-before-producing", "freeze-before-writing"])
def test_a_frozen_worker_that_wakes_is_fenced(service, claims, fault):
    first, second = halves(claims)
    service.send(first)
    frozen = service.start(fault)
    frozen.says("struck")
    other = service.start()
    service.drain()
    frozen.signal(signal.SIGCONT)
    frozen.says("has moved")
    assert other.stop() == 0
    service.send(second)
    service.assert_equal_to_replay()
    # One that has yet to publish notices first.
    assert (repeats(service) > 0) == (fault == "freeze-before-writing")


def test_redis_is_killed_and_restarted(make_service, start_redis, claims):
    redis = start_redis()
    service = make_service(redis_url=redis.url, batch_size=20)
    service.send(claims[:2_000])
    worker = service.start()
    service.eventually(lambda: any(service.stored()))
    redis.kill()
    service.send(claims[2_000:])
    worker.says("Redis is not available")
    redis.start()
    service.connect(type(service.cluster), service.settings)
    service.assert_equal_to_replay()


@pytest.mark.parametrize("loss", ["rolled back", "emptied"])
def test_redis_goes_back_under_a_running_worker(make_service, start_redis, claims, next_risk_model, loss):
    redis = start_redis(config={"enable-debug-command": "local"})
    service = make_service(redis_url=redis.url)
    service.start()
    service.send(claims[:1_000])
    service.drain()
    redis.cli("SAVE")
    service.send(claims[1_000:2_000])
    service.command("promote", next_risk_model, "--wait", 200)
    service.send(claims[2_000:2_500])
    service.drain()
    service.wait_for_commits()
    if loss == "emptied":
        redis.cli("FLUSHALL")
    else:
        assert "OK" in redis.cli("DEBUG", "RELOAD", "NOSAVE")
    # No event comes, and it is noticed all the same.
    service.workers[0].says("events behind")
    service.send(claims[2_500:])
    service.assert_equal_to_replay()
    assert repeats(service) == 0


def test_the_broker_is_killed_and_restarted(make_service, start_kafka, claims):
    kafka = start_kafka()
    service = make_service(brokers=kafka.bootstrap, batch_size=10)
    service.send(claims[:2_500])
    service.start()
    service.eventually(lambda: any(service.stored()))
    kafka.kill()
    kafka.start()
    service.send(claims[2_500:])
    service.assert_equal_to_replay()


def test_a_crash_during_a_promotion(service, claims, next_risk_model):
    first, second = halves(claims)
    worker = service.start("before-promotion-is-stored")
    service.send(claims[:1])
    service.drain()
    worker.signal(signal.SIGSTOP)
    service.send(first)
    service.command("promote", next_risk_model, "--wait", 0, status=3)
    service.send(second)
    worker.signal(signal.SIGCONT)
    assert worker.exit_status() == -signal.SIGKILL
    service.start()
    service.drain()
    service.command("rescore", "--as-of", "2024-12-29")
    service.assert_equal_to_replay()

    alerts = sorted(
        map(orjson.loads, service.outputs(topics.RISK_ALERTS).values()), key=lambda a: a["sequence"]
    )
    last = {(alert["patient_id"], alert["target"]): alert["status"] for alert in alerts}
    current = {key: s for key, s in service.latest_scores().items() if s["model"] == next_risk_model}
    assert "heart_failure" in {target for _, target in last}
    assert {key for key, status in last.items() if status == "raised"} == {
        key for key, score in current.items() if score["alerting"]
    }


def test_an_event_that_always_raises(service, claims):
    victim = claims[-1] | {"claim_id": POISON, "status": "active"}
    patient = victim["patient_id"]
    service.send([*claims[:2_000], victim, *claims[2_000:]])
    faulty = service.start("poison")
    service.drain()
    [letter] = service.dead_letters().values()
    assert orjson.loads(letter["value"]) == victim
    assert "ValueError" in letter["reason"]
    assert patient not in letter["reason"] + faulty.printed
    flawed = {key[0] for key, score in service.latest_scores().items() if score["status"] == "incomplete"}
    assert flawed == {patient}
    assert len({key[0] for key in service.latest_scores()}) == 100

    faulty.stop()
    service.start()
    service.command("dead-letters", "replay", "--all")
    service.drain()
    assert "incomplete" not in {score["status"] for score in service.latest_scores().values()}


def test_one_patients_claims_sent_with_two_partitioners(make_service, claims):
    mixed, orderly = make_service(partitions=3), make_service(partitions=3)
    misplaced = 0
    for number, event in enumerate(claims):
        key = event["patient_id"].encode()
        partition = [murmur2(key, 3), zlib.crc32(key) % 3, number // 3 % 3][number % 3]
        misplaced += partition != murmur2(key, 3)
        sent_key = None if number % 3 == 2 else key
        mixed.sender.send_one(topics.CLAIMS, sent_key, orjson.dumps(event), partition=partition)
    mixed.sender.flush()
    assert mixed.start("before-first-batch-is-stored").exit_status() == -signal.SIGKILL
    mixed.start()
    orderly.send(claims)
    orderly.start()
    mixed.drain()
    # The crash made the worker forward some events twice.
    assert sum(mixed.ends(topics.CLAIMS)) > len(claims) + misplaced
    finals = []
    for service in (mixed, orderly):
        service.drain()
        service.command("rescore", "--as-of", "2024-12-29")
        service.assert_equal_to_replay()
        finals.append({key: (s["status"], s["risk"]) for key, s in service.latest_scores().items()})
    assert finals[0] == finals[1]


def test_a_flood_of_bad_events_pauses_the_agent(service, claims):
    service.sender.send(topics.CLAIMS, [b"key"] * 5_000, [b"<claim/>"] * 5_000)
    service.sender.flush()
    worker = service.start()
    worker.says("paused")
    assert 1_000 <= len(service.dead_letters()) < 1_500
    assert worker.stop() == 0
    service.send(claims)
    service.start(max_dead_letter_share=1)
    service.assert_equal_to_replay()
    assert len(service.dead_letters()) == 5_000
