"""Three brokers, a Redis Cluster with replicas and three workers, under seeded faults of every kind.

`SOAK=full uv run pytest -n0 -s tests/service/test_soak.py` runs the long version.
"""

import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice, product
from random import Random

import orjson
import pytest

from core.contracts import agents, topics
from core.contracts.agents import event_adapter, routing_key
from core.engine.publishing import ORIGIN_HEADER
from core.simulation.population import Simulation, SimulationOptions
from streams.admin.backup_file import read_contents
from streams.clients.kafka_headers import headers_of
from streams.clients.state_store import Store
from tests.service.service import EVERY_JOB
from tests.service.traffic import notes_of, visits_of

pytestmark = pytest.mark.real
EVENTS, ROUNDS = (300_000, 3) if os.environ.get("SOAK") == "full" else (15_000, 1)
SEED = int(os.environ.get("SOAK_SEED", "1"))
PARTITIONS = 6


def traffic(random):
    """Triples of topic, key and value, each kind in its own order. Some are bad, and some have no key."""
    people = Simulation(EVENTS // 30, SimulationOptions(seed=SEED + 10))
    visits = visits_of(people.ids, EVENTS // 30)
    visit_of = {visit["patient_id"]: visit for visit in visits if "patient_id" in visit}
    notes = [
        note | {name: visit_of[note["patient_id"]][name] for name in ("setting", "txn")}
        for note in notes_of(list(visit_of), EVENTS // 30)
    ]
    chosen = random.sample(people.ids, 40)
    kinds = [
        [*people.member_events(), *islice(people.claim_events(), EVENTS * 8 // 10)],
        visits,
        notes,
        [{"type": "rescore", "patient_id": patient, "as_of": "2024-06-03"} for patient in people.ids],
        [{"type": "erase", "patient_id": patient} for patient in chosen[:20]],
        [
            {"type": "merge", "patient_id": old, "into": new}
            for old, new in zip(chosen[20:30], chosen[30:], strict=True)
        ],
        [{"type": "claim", "patient_id": "bad", "service_date": n} for n in range(EVENTS // 300)],
    ]
    placed = [((n + random.random()) / len(kind), event) for kind in kinds for n, event in enumerate(kind)]
    for _, event in sorted(placed, key=lambda pair: pair[0]):
        value = orjson.dumps(event)
        unkeyed = event.get("patient_id") == "bad" or random.random() < 0.02
        key = None if unkeyed else routing_key(event_adapter().validate_json(value)).encode()
        yield agents.INPUT_OF_EVENT[event["type"]], key, value


class Worker:
    """Acts like a server's node."""

    def __init__(self, service):
        self._service = service
        self.start()

    def start(self):
        self.process = self._service.start(agents=EVERY_JOB)
        self.process.says("claims: this worker holds")

    def kill(self):
        assert self.process.alive, self.process.printed
        self.process.kill()

    def stop(self):
        assert self.process.stop() == 0, self.process.printed

    def freeze(self):
        self.process.freeze()

    def thaw(self):
        self.process.thaw()


class Site:
    """The servers and workers, with what an operator and bad luck do to them."""

    def __init__(self, service, kafka, redis, random):
        self.service, self.kafka, self.redis, self.random = service, kafka, redis, random
        self.workers = [Worker(service) for _ in range(3)]
        self.backup, self.operating = service.folder / "state.gz", threading.Lock()
        self.done, self.erased = Counter(), {}

    def faults(self):
        nodes = {"broker": self.kafka.nodes, "redis": self.redis.nodes, "worker": self.workers}
        strikes = [
            partial(self.strike, *each) for each in product(nodes.values(), ("kill", "freeze", "stop"))
        ]
        return [*strikes, self.fail_over, self.fill_redis, self.delete_groups, self.expire_inputs]

    def strike(self, nodes, how):
        victim = self.random.choice(nodes)
        getattr(victim, how)()
        time.sleep(self.random.uniform(1, 6))
        victim.thaw() if how == "freeze" else victim.start()

    def primary(self):
        """The node of a partition of claims, once each primary has a replica."""
        self.settle()
        key = self.service.store.key(topics.CLAIMS, self.random.randrange(PARTITIONS))
        port = self.service.store.redis.get_node_from_key(key).port
        return next(number for number, node in enumerate(self.redis.nodes) if node.port == port)

    def settle(self):
        self.service.eventually(self.redis.replicas_are_in_sync)
        self.service.store = Store(self.service.settings)

    def fail_over(self):
        dead = self.primary()
        others = [number for number in range(len(self.redis.nodes)) if number != dead]
        self.redis.nodes[dead].kill()
        self.service.eventually(
            lambda: sum(self.redis.cli("role", node=n).startswith("master") for n in others) == 3
        )
        self.redis.nodes[dead].start()

    def fill_redis(self):
        full = self.primary()
        self.redis.cli("config", "set", "maxmemory", 1, node=full)
        time.sleep(self.random.uniform(3, 8))
        self.redis.cli("config", "set", "maxmemory", 0, node=full)

    def delete_groups(self):
        for worker in self.workers:
            worker.kill()
        self.service.eventually(lambda: not self.service.workers_in_groups())
        self.service.delete_groups()
        for worker in self.workers:
            worker.start()

    def expire_inputs(self):
        """As far as retention may go: to the backup."""
        with self.operating:
            self.service.eventually(lambda: self.operate("backup"))
            self.settle()
            for topic in agents.INPUTS:
                backed_up = read_contents(self.backup).of(topic)
                self.service.expire(topic, {partition: at.offset for partition, at in backed_up.items()})

    def operate(self, action):
        """It may be refused or cut short by a fault, but never crashes, and the file stays whole."""
        command = self.service.spawn("state", action, self.backup)
        worked = command.exit_status() == 0
        assert worked or command.printed.splitlines()[-1].startswith("Error: "), command.printed
        assert not self.backup.exists() or read_contents(self.backup)
        self.done[action, worked] += 1
        return worked

    def back_up_and_restore(self, stopping):
        random = Random(SEED)
        while not stopping.wait(random.uniform(1, 8)):
            with self.operating:
                self.operate(random.choice(["backup", "restore"]) if self.backup.exists() else "backup")

    def erase(self, patient):
        """Once that is confirmed, nothing about them may come after these offsets."""

        def confirmed():
            command = self.service.spawn("erase", patient, "--wait", 60)
            return command.exit_status() == 0

        with self.operating:
            self.service.eventually(confirmed)
        self.erased[patient] = {name: self.service.ends(name) for name in self.outputs()}

    def outputs(self):
        return [name for name in self.service.cluster.topics_starting("") if agents.output_of(name)]

    def assert_silent_about_the_erased(self, keys_of):
        for name in self.outputs():
            for message in self.service.cluster.read_all(name):
                if (patient := keys_of.get(message.key())) in self.erased:
                    assert message.offset() < self.erased[patient][name][message.partition()], name

    def cut_the_power(self, lost, later):
        """Every replica of `claims` loses the last events, and the feed then writes past them."""
        service = self.service
        name = service.settings.topic(topics.CLAIMS)
        flushed = {
            file: file.stat().st_size
            for node in self.kafka.nodes
            for file in (node.folder / "data").glob(f"{name}-*/*.log")
        }
        service.send(lost)
        before = service.final_risks()
        for worker in self.workers:
            worker.stop()
        self.kafka.kill()
        for file, size in flushed.items():
            os.truncate(file, size)
        self.kafka.start()
        service.connect(type(service.cluster), service.settings)
        service.send(later)
        return before


def with_prefix(events, prefix):
    return [event | {"patient_id": prefix + event["patient_id"]} for event in events]


@pytest.mark.timeout(2_400 * ROUNDS)
def test_every_event_is_accounted_for_and_results_equal_one_workers(
    make_service, start_kafka, start_redis, next_risk_model, claims
):
    random, kafka, redis = Random(SEED), start_kafka(brokers=3), start_redis(cluster=True, replicas=True)
    service = make_service(
        kafka.bootstrap, redis.url, partitions=PARTITIONS, session_seconds=4, connect_seconds=10
    )
    service.command("topics", "create")
    site = Site(service, kafka, redis, random)
    faults = site.faults() * ROUNDS
    random.shuffle(faults)
    events = list(traffic(random))
    assert len(events) >= EVENTS
    keys_of = {
        key: patient for _, key, value in events if key and (patient := orjson.loads(value).get("patient_id"))
    }
    left_alone = {
        patient
        for _, _, value in events
        if b'"erase"' in value or b'"merge"' in value
        for patient in orjson.loads(value).values()
    }
    to_erase = iter(random.sample(sorted(set(keys_of.values()) - left_alone), len(faults)))

    def send(part):
        for number, (topic, key, value) in enumerate(part):
            service.sender.send_one(topic, key, value)
            if not number % (len(part) // 50):
                time.sleep(0.1)
        service.sender.flush()

    share, stopping = -(-len(events) // len(faults)), threading.Event()
    with ThreadPoolExecutor(2) as pool:
        operator = pool.submit(site.back_up_and_restore, stopping)
        try:
            for number, fault in enumerate(faults):
                sending = pool.submit(send, events[number * share : (number + 1) * share])
                time.sleep(random.uniform(0.2, 2))
                fault()
                sending.result()
                if number % 4 == 2:
                    site.erase(next(to_erase))
                if number == len(faults) // 2:
                    service.sender.broadcast(
                        topics.CLAIMS, orjson.dumps({"type": "promote", "model": next_risk_model})
                    )
        finally:
            stopping.set()
        operator.result()
    service.sender.flush()
    site.settle()
    service.connect(type(service.cluster), service.settings)
    assert site.operate("restore")

    service.assert_equal_to_replay(agents.INPUTS)
    assert all(worker.process.alive for worker in site.workers)
    sent = Counter(value for _, _, value in events)
    logged = (
        m.value() for topic in agents.INPUTS for m in service.log(topic) if ORIGIN_HEADER not in headers_of(m)
    )
    assert Counter(value for value in logged if value in sent) == sent
    assert len(service.dead_letters()) == EVENTS // 300
    scores = service.values(topics.RISK_SCORES)

    lost, later = with_prefix(claims[:600], "lost-"), with_prefix(claims * 2 * ROUNDS**2, "later-")
    before = site.cut_the_power(lost, later)
    assert "the log was truncated" in service.refusal()
    service.command("state", "recover", "--accept-loss")
    site.workers[0].start()
    service.send([event | {"backfill": True} for event in lost])
    after = service.final_risks()
    assert {key: after[key] for key in before} == before
    assert len({patient for patient, _ in after.keys() - before.keys()}) == 100

    service.drain(agents.INPUTS)
    site.assert_silent_about_the_erased(keys_of)
    print(
        f"{len(events):,} events, {len(faults)} faults and a power cut, {len(site.erased)} erasures, "
        f"{len(scores):,} scores, {len(set(scores)):,} distinct; commands by success: {dict(site.done)}"
    )
