"""Acts on each risk alert once, though Kafka may deliver it again, or after a newer one.

python docs/examples/alert_consumer.py 127.0.0.1:9092 risk.alerts seen.db
"""

import json
import os
import sqlite3
import sys
from collections.abc import Callable
from typing import Any

from confluent_kafka import Consumer, KafkaException

Alert = dict[str, Any]


def open_memory(path: str) -> sqlite3.Connection:
    memory = sqlite3.connect(path)
    memory.execute(
        "CREATE TABLE IF NOT EXISTS seen (patient, target, sequence, PRIMARY KEY (patient, target))"
    )
    return memory


def handle(alert: Alert, memory: sqlite3.Connection, notify: Callable[[Alert], None]) -> None:
    """A crash just after `notify` repeats that one call: give the receiver `id` as an idempotency key."""
    # One transaction, so that an alert whose `notify` fails is not remembered.
    with memory:
        is_news = memory.execute(
            "INSERT INTO seen VALUES (:patient_id, :target, :sequence) ON CONFLICT (patient, target) "
            "DO UPDATE SET sequence = :sequence WHERE sequence < :sequence",
            alert,
        ).rowcount
        if is_news:
            notify(alert)


def print_alert(alert: Alert) -> None:
    print(json.dumps({name: alert[name] for name in ("id", "patient_id", "target", "status")}), flush=True)


def main(brokers: str, topic: str, memory_path: str) -> None:
    os.umask(0o077)
    memory = open_memory(memory_path)
    settings = {
        "bootstrap.servers": brokers,
        "group.id": f"{topic}.example",
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
    }
    with Consumer(settings) as consumer:
        consumer.subscribe([topic])
        while True:
            if (message := consumer.poll(1)) is None:
                continue
            if message.error():
                raise KafkaException(message.error())
            handle(json.loads(message.value()), memory, print_alert)
            consumer.commit(message)


if __name__ == "__main__":
    main(*sys.argv[1:])
