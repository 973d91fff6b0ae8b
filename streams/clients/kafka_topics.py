"""Finds, creates and configures topics."""

from collections.abc import Mapping, Sequence
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic  # type: ignore[attr-defined]

from core.contracts.errors import Outage, UserError
from streams.clients.kafka_connection import KafkaConnection
from streams.clients.retry import retry_until
from streams.clients.topic_specs import config_for, partitions_for
from streams.settings import Settings


class KafkaTopics(KafkaConnection):
    """Takes topic names without their prefix. Raises Outage if Kafka does not answer in time."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._ensured: set[str] = set()

    def metadata(self, name: str | None = None) -> Any:
        with self.translate_errors():
            topic = name and self.settings.topic(name)
            return self.admin.list_topics(topic, timeout=self.settings.connect_seconds)

    def topics_starting(self, start: str) -> list[str]:
        names = filter(None, map(self.settings.name_of, self.metadata().topics))
        return sorted(name for name in names if name.startswith(start))

    def partition_count(self, name: str) -> int:
        """Zero if the topic does not exist."""
        topic = self.metadata(name).topics[self.settings.topic(name)]
        if topic.error and topic.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            with self.translate_errors():
                raise KafkaException(topic.error)
        return len(topic.partitions)

    def topic_id(self, name: str) -> str:
        """Changes when a topic is deleted and made again."""
        topic = self.settings.topic(name)
        with self.translate_errors():
            asked = self.admin.describe_topics(
                TopicCollection([topic]), request_timeout=self.settings.connect_seconds
            )
            return str(asked[topic].result().topic_id)

    def ensure_topics(self, names: Sequence[str]) -> list[str]:
        """Create those that are missing, and return them. The broker's defaults would expire too soon."""
        missing = [name for name in names if name not in self._ensured and not self.partition_count(name)]
        if missing:
            self._create(missing)
            seconds = self.settings.connect_seconds
            if not retry_until(lambda: all(map(self.partition_count, missing)), seconds):
                raise Outage(f"Kafka does not show the topic {self.settings.topic(missing[0])} that it made")
        self._ensured.update(names)
        return missing

    def _create(self, names: Sequence[str]) -> None:
        """With three replicas or the cluster's default, and fewer only if it has no more brokers.

        Its metadata leaves out a broker that is down, so only a refusal says how many it has.
        """
        settings = self.settings
        defaults = self.config_of(ConfigResource("broker", str(min(self.metadata().brokers))))
        least = int(defaults.get("default.replication.factor", 1))
        for replicas in range(max(3, least), least - 1, -1):
            in_sync = min(replicas, max(int(defaults.get("min.insync.replicas", 1)), min(2, replicas - 1)))
            own = {"min.insync.replicas": str(in_sync)}
            wanted = [
                NewTopic(
                    settings.topic(n),
                    partitions_for(settings, n),
                    replicas,
                    config=config_for(settings, n) | own,
                )
                for n in names
            ]
            made = self.admin.create_topics(wanted, request_timeout=settings.connect_seconds)
            errors = [error.args[0] for creation in made.values() if (error := creation.exception())]
            errors = [error for error in errors if error.code() != KafkaError.TOPIC_ALREADY_EXISTS]
            if not errors or errors[0].code() != KafkaError.INVALID_REPLICATION_FACTOR:
                break
        if errors:
            with self.translate_errors():
                raise KafkaException(errors[0])

    def topic_config(self, name: str) -> dict[str, str]:
        return self.config_of(ConfigResource("topic", self.settings.topic(name)))

    def config_of(self, resource: ConfigResource) -> dict[str, str]:
        """The settings that Kafka shows. A managed service may hide any, or all."""
        answer = self.admin.describe_configs([resource], request_timeout=self.settings.connect_seconds)[
            resource
        ]
        error = answer.exception()
        if error and error.args[0].code() not in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT):
            return {}
        with self.translate_errors():
            return {key: entry.value for key, entry in answer.result().items() if entry.value is not None}

    def configure(self, name: str, changes: Mapping[str, str]) -> None:
        """Returns once the topic shows the changes."""
        resource = ConfigResource("topic", self.settings.topic(name))
        for key, value in changes.items():
            resource.add_incremental_config(
                ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
            )
        with self.translate_errors():
            self.admin.incremental_alter_configs([resource])[resource].result()
        if not retry_until(
            lambda: changes.items() <= self.topic_config(name).items(), self.settings.connect_seconds
        ):
            raise UserError(f"Kafka did not change {', '.join(changes)} of {self.settings.topic(name)}")
