"""A real `chartstream worker` for the notes agent, and what tests send it."""

import json
import os
import time
import urllib.error
import urllib.request

from confluent_kafka import TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from streams.clients.retry import retry_until
from tests.service.service import CHARTSTREAM, PATIENCE_SECONDS, WorkerProcess

NOTE_TEXT = "HISTORY OF PRESENT ILLNESS:\nChest pain for two days.\n\nMEDICATIONS:\nAspirin 81 mg daily.\n"


def eventually(condition):
    assert retry_until(condition, PATIENCE_SECONDS)


def note(note_id, **fields):
    return json.dumps({"type": "note", "note_id": note_id, "text": NOTE_TEXT, **fields}).encode()


def keep_producers_timestamps(cluster, topic):
    """As a topic that release 0.1.0 made does, so that a test can give its records any age."""
    cluster.ensure_topics([topic])
    if cluster.topic_config(topic)["message.timestamp.type"] != "CreateTime":
        cluster.configure(topic, {"message.timestamp.type": "CreateTime"})


def send(sender, topic, value, partition=0, timestamp=0):
    if timestamp:
        keep_producers_timestamps(sender.cluster, topic)
    sender.send_one(topic, None, value, partition=partition, timestamp=timestamp)
    sender.flush()


def bury(sender, value, *extra, topic="notes", at=None):
    """Put the event in its input, and in `dead-letters` as a worker would. Returns its ID."""
    at = at or time.time_ns() // 10**6 - 1_000
    send(sender, topic, value, timestamp=at)
    offset = sender.cluster.ends(topic)[0] - 1
    headers = {
        "topic": topic,
        "partition": "0",
        "offset": str(offset),
        "timestamp": str(at),
        "reason": "crash",
    }
    sender.send_one("dead-letters", None, value, headers=[*headers.items(), *extra], timestamp=at)
    sender.flush()
    return f"{topic}:0:{offset}"


def commit(cluster, topic, offsets):
    """As a worker would have, before it died."""
    with cluster.consumer(cluster.settings.group(topic)) as consumer:
        places = [TopicPartition(cluster.settings.topic(topic), p, offset) for p, offset in offsets.items()]
        consumer.commit(offsets=places, asynchronous=False)


def get(url):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode()


def scrape(url):
    """Each sample's value, under its name followed by its labels' values in the order of their names."""
    samples = {}
    for family in text_string_to_metric_families(get(f"{url}/metrics")[1]):
        for sample in family.samples:
            labels = (sample.labels[name] for name in sorted(sample.labels))
            samples[sample.name.removeprefix("chartstream_"), *labels] = sample.value
    return samples


class RunningWorker:
    """Takes its settings from the test's own environment."""

    def __init__(self, log):
        command = [CHARTSTREAM, "worker", "--agents", "notes", "--models", log.parent / "models"]
        ports = {"CHARTSTREAM_METRICS_PORT": "0", "CHARTSTREAM_CONSOLE_PORT": "0"}
        self._process = WorkerProcess(command, os.environ | ports, log)
        self.stop, self.kill = self._process.stop, self._process.kill

    @property
    def printed(self):
        return self._process.printed

    @property
    def url(self):
        return self._process.url("metrics")

    def wait_for(self, *sample, value):
        eventually(lambda: scrape(self.url).get(sample) == value)
