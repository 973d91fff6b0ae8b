"""The service as tests run it: real worker processes, and a replay of the logs to hold them to."""

import os
import signal
import subprocess
import sys
import uuid
from collections import defaultdict
from contextlib import chdir, contextmanager
from pathlib import Path

import orjson
from click.testing import CliRunner
from confluent_kafka import KafkaError, murmur2
from confluent_kafka.admin import NewPartitions

from core.contracts import agents, topics
from core.engine.batch import BatchProcessor
from core.engine.checkpoint import CommitMetadata
from core.engine.recovery import apply_erasures
from core.engine.rescoring import lister
from core.engine.states import States
from streams.cli.main import cli
from streams.clients.envelopes import Unwrapper
from streams.clients.erasure_register import read_register
from streams.clients.kafka import Cluster
from streams.clients.producer import Sender
from streams.clients.retry import retry_until
from streams.clients.site_keys import site_secret
from streams.clients.state_store import Store
from streams.monitoring.lag import count_workers
from streams.settings import Settings
from streams.worker.records import records_of
from streams.worker.steps import Steps, plan_agents
from tests.harness import reader, record_of
from tests.servers import delete_keys, delete_topics, expire

EVERY_JOB = "risk,cost,coding,notes"
ROOT = Path(__file__).parents[2]
CHARTSTREAM = str(Path(sys.executable).with_name("chartstream"))
PATIENCE_SECONDS = 240


def clean_environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("CHARTSTREAM_")}


class WorkerProcess:
    def __init__(self, command, environment, log):
        self.log = log
        with log.open("wb") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, cwd=ROOT)

    @property
    def printed(self):
        return self.log.read_text()

    @property
    def alive(self):
        return self.process.poll() is None

    def says(self, text):
        retry_until(lambda: text in self.printed or not self.alive, PATIENCE_SECONDS)
        assert text in self.printed, self.printed

    def url(self, role):
        self.says(f'"role":"{role}"')
        return next(orjson.loads(line)["url"] for line in self.printed.splitlines() if f'"{role}"' in line)

    def exit_status(self):
        return self.process.wait(PATIENCE_SECONDS)

    def signal(self, number):
        self.process.send_signal(number)

    def freeze(self):
        self.signal(signal.SIGSTOP)

    def thaw(self):
        self.signal(signal.SIGCONT)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.exit_status()

    def kill(self):
        self.signal(signal.SIGKILL)
        self.exit_status()


class Service:
    def __init__(self, brokers, redis_url, models, folder, **settings):
        self.models, self.folder, self.workers = models, folder, []
        self.config_folder, self._expired = folder / "config", defaultdict(list)
        self.given = {
            "brokers": brokers,
            "redis_url": redis_url,
            "topic_prefix": f"test-{uuid.uuid4().hex[:8]}.",
            "secret": "the secret of a site under test",
            "partitions": 2,
            "batch_size": 200,
            "session_seconds": 3,
            "metrics_port": 0,
            "console_port": 0,
            "database_url": "off",
        } | settings
        self.connect(Cluster, Settings(**self.given | {"connect_seconds": 60}))

    def connect(self, cluster_type, settings):
        self.settings, self.cluster, self.store = settings, cluster_type(settings), Store(settings)
        self.sender = Sender(settings, self.cluster)

    def environment(self, **settings):
        values = self.given | {"models": self.models} | settings
        own = {f"CHARTSTREAM_{name.upper()}": str(v) for name, v in values.items()}
        return clean_environment() | {"XDG_CONFIG_HOME": str(self.config_folder)} | own

    def start(self, fault=None, agents="risk,cost", **settings):
        program = [sys.executable, "-m", "tests.service.faulty_worker", fault] if fault else [CHARTSTREAM]
        log = self.folder / f"{self.settings.topic_prefix}{len(self.workers)}.log"
        command = [*program, "worker", "--agents", agents]
        self.workers.append(WorkerProcess(command, self.environment(**settings), log))
        return self.workers[-1]

    def command(self, *arguments, status=0, **settings):
        """What it printed, on both streams. It runs in this process."""
        environment = dict.fromkeys(os.environ) | self.environment(**settings)
        with chdir(self.folder):
            done = CliRunner(env=environment).invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.output
        return done.output

    def spawn(self, *arguments, **settings):
        """A command in a process of its own."""
        log = self.folder / f"command-{uuid.uuid4().hex[:8]}.log"
        return WorkerProcess([CHARTSTREAM, *map(str, arguments)], self.environment(**settings), log)

    def close(self):
        for worker in self.workers:
            worker.kill()

    def send(self, events):
        for event in events:
            self.sender.send_one(*record_of(event))
        self.sender.flush()

    def ends(self, topic):
        return self.cluster.ends(topic)

    def eventually(self, condition):
        assert retry_until(condition, PATIENCE_SECONDS), [worker.printed for worker in self.workers]

    def drain(self, names=(topics.CLAIMS,)):
        def applied():
            assert not self.workers or any(w.alive for w in self.workers), self.workers[-1].printed
            return all(self.store.has_reached(*target) for target in ends.items())

        ends = None
        while ends != (ends := {name: self.ends(name) for name in names}):
            self.eventually(applied)

    def wait_for_commits(self, topic=topics.CLAIMS):
        """Until Kafka, too, knows that everything was published."""
        ends = self.ends(topic)
        with self.cluster.consumer(self.settings.group(topic)) as consumer:
            marks = lambda: self.cluster.commits(topic, len(ends), consumer)  # noqa: E731
            self.eventually(lambda: [mark and mark.published for mark in marks()] == ends)

    def values(self, topic):
        return [message.value() for message in self.cluster.read_all(topic)]

    def outputs(self, topic):
        """By id. Checks that each repeat is identical."""
        by_id = {}
        for value in self.values(topic):
            assert by_id.setdefault(orjson.loads(value)["id"], value) == value
        return by_id

    def published(self):
        """The messages of every live output, by topic."""
        names = [name for name in self.cluster.topics_starting("") if agents.output_of(name)]
        return {name: self.values(name) for name in names}

    def latest_scores(self):
        scores = sorted(map(orjson.loads, self.values(topics.RISK_SCORES)), key=lambda s: s["sequence"])
        return {(score["patient_id"], score["target"]): score for score in scores}

    def dead_letters(self):
        """By the topic, partition and offset that each came from."""
        letters = {}
        for message in self.cluster.read_all(topics.DEAD_LETTERS):
            headers = {name: value.decode() for name, value in message.headers()}
            place = headers["topic"], int(headers["partition"]), int(headers["offset"])
            letters[place] = headers | {"key": message.key(), "value": message.value()}
        return letters

    def stored(self, topic=topics.CLAIMS):
        return [
            {key: value for page in self.store.scan(self.store.key(topic, p)) for key, value in page.items()}
            for p in range(self.cluster.partition_count(topic))
        ]

    def holds(self, text):
        """Whether any key of this site's in Redis has the text, working copies included."""
        redis, wanted = self.store.redis, text.encode()
        keys = redis.scan_iter(f"{self.store.prefix}{{*", count=10_000)
        pages = (page for key in keys for page in self.store.scan_hashes([key.decode()], 1_000))
        return any(wanted in field + value for page in pages for field, value in page.items())

    def expire(self, topic=topics.CLAIMS, before=None):
        """All of its records, or those before an offset in each partition."""
        starts = before or dict(enumerate(self.ends(topic)))
        self._expired[topic] += [
            m for m in self.cluster.read_all(topic) if m.offset() < starts[m.partition()]
        ]
        expire(self.cluster, topic, starts)

    def drop_state(self, names=agents.STATEFUL):
        for topic in names:
            for partition in range(self.cluster.partition_count(topic)):
                self.store.drop(self.store.key(topic, partition))

    def delete_groups(self):
        """As when their offsets expire. No worker may be running."""
        groups = [self.settings.group(name) for name in (*agents.STATEFUL, "relay")]
        for deletion in self.cluster.admin.delete_consumer_groups(groups).values():
            error = deletion.exception()
            assert not error or error.args[0].code() == KafkaError.GROUP_ID_NOT_FOUND

    def workers_in_groups(self):
        return sum(count_workers(self.cluster, name) for name in (*agents.STATEFUL, "relay"))

    def forget_commits(self):
        """Release 0.1.0 kept them only with the group's offsets."""
        name = self.settings.topic(topics.COMMITS)
        self.cluster.admin.delete_topics([name])[name].result()
        self.eventually(lambda: not self.cluster.partition_count(topics.COMMITS))

    def add_partitions(self, topic, count):
        """With Kafka's own tools, which move no state."""
        name = self.settings.topic(topic)
        self.cluster.admin.create_partitions([NewPartitions(name, count)])[name].result()
        self.eventually(lambda: self.cluster.partition_count(topic) == count)

    def first_models(self):
        return plan_agents(self.models, agents.JOBS).first_models

    def secret(self):
        return site_secret(self.cluster)

    def refusal(self, **settings):
        """The last line of a worker that will not go on."""
        worker = self.start(**settings)
        assert worker.exit_status() == 1
        return worker.printed.splitlines()[-1]

    def final_risks(self):
        self.drain()
        self.command("rescore", "--as-of", "2025-01-20")
        self.drain()
        return {key: (score["status"], score["risk"]) for key, score in self.latest_scores().items()}

    def log(self, topic):
        """Each partition's records in order, with those that `expire` took away."""
        return [*self._expired[topic], *self.cluster.read_all(topic)]

    def replay(self, topic):
        """What one worker that never fails gives for the log as it is, in batches of another size."""
        steps = Steps(plan_agents(self.models, []), topic, self.cluster.pseudonyms)
        register, owed = read_register(self.cluster), defaultdict(set)
        logs, outputs, stored, dead = defaultdict(list), defaultdict(dict), [], set()
        for message in self.log(topic):
            logs[message.partition()].append(message)
        for partition in range(self.cluster.partition_count(topic)):
            last, values = self.store.checkpoint(topic, partition), {}
            checkpoint, first = CommitMetadata.of(last).start(last.topic_id), States.empty()
            apply_erasures(steps(last.first), "", checkpoint, register[: last.first_erasures], first)
            values.update(first.writes)
            for start in range(0, len(logs[partition]), 777):
                records = records_of(logs[partition][start : start + 777], Unwrapper(self.settings))
                read = reader({partition: values})
                done = BatchProcessor(topic, steps, murmur2).process(
                    {partition: checkpoint}, {partition: records}, read, lister({partition: values})
                )
                checkpoint = done.routed[partition].checkpoint
                values.update(done.writes[partition])
                dead |= {(topic, partition, records.offsets[index]) for index in done.routed[partition].dead}
                for name, messages in done.outcome.messages.items():
                    if name in agents.AGENTS:
                        owed[name].update(value for _, value in messages)
                    else:
                        outputs[name] |= {orjson.loads(value)["id"]: value for _, value in messages}
                for name, value in done.outcome.broadcasts:
                    owed[name].add(value)
            assert (checkpoint.live, checkpoint.forwarded) == (last.live, last.forwarded)
            assert checkpoint.census == last.census
            stored.append({key: value for key, value in values.items() if value is not None})
        for name, values in owed.items():
            assert values <= {message.value() for message in self.log(name)}
        return stored, outputs, dead

    def assert_equal_to_replay(self, names=(topics.CLAIMS,)):
        """Nothing is lost, nothing is extra, no state is wrong, and each repeat is identical."""
        self.drain(names)
        letters = set(self.dead_letters())
        for topic in names:
            stored, outputs, dead = self.replay(topic)
            assert any(outputs.values())
            assert self.stored(topic) == stored
            assert {place for place in letters if place[0] == topic} == dead
            for name, expected in outputs.items():
                assert self.outputs(name) == expected


@contextmanager
def private_topics(service):
    """Ends its workers, and takes its topics off the shared broker."""
    try:
        yield service
    finally:
        service.close()
        delete_topics(service.cluster)
        delete_keys(service.store)
