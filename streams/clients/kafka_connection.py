"""Kafka clients, set up so that nothing is lost, and their errors as ours."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from core.contracts.errors import Outage, UserError
from streams.settings import Settings

_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
}
_REFUSED = {KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REPLICATION_FACTOR}
# Its lines name brokers and errors, never records. They would bury a command's one-line error.
_client_log = logging.getLogger("librdkafka")
_client_log.addHandler(logging.NullHandler())


class KafkaConnection:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._last_error = "no answer"

    def config(self, own: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """A client's settings. The user's `kafka_options` cannot override `own`."""
        settings = self.settings
        config: dict[str, Any] = {
            "bootstrap.servers": settings.brokers,
            "security.protocol": settings.kafka_protocol,
            "ssl.ca.location": settings.kafka_ca_file and str(settings.kafka_ca_file),
            "ssl.certificate.location": settings.kafka_cert_file and str(settings.kafka_cert_file),
            "ssl.key.location": settings.kafka_key_file and str(settings.kafka_key_file),
            "client.id": "chartstream",
            "allow.auto.create.topics": False,
            "reconnect.backoff.max.ms": 2_000,
            "enable.metrics.push": False,
            "logger": _client_log,
            "error_cb": self._remember,
        }
        if settings.kafka_protocol.startswith("SASL"):
            config |= _sasl(settings)
        given = {name: value for name, value in config.items() if value is not None}
        return given | settings.kafka_options | dict(own or {})

    def _remember(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        """Turn the client's errors into ours."""
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() in _DENIED:
                raise UserError(f"Kafka denied access ({error.name()}): grant the ACLs") from None
            if error.code() == KafkaError._INVALID_ARG:
                raise UserError(f"Kafka's client refused its settings: {error.str()}") from None
            if error.code() in _REFUSED:
                raise UserError(
                    f"Kafka refused a topic's settings ({error.str()}): set the topic up yourself, and run "
                    "`chartstream doctor`"
                ) from None
            cause = error.str()
            if error.code() in (KafkaError._TRANSPORT, KafkaError._TIMED_OUT):
                self.admin.poll(0)
                cause = self._last_error
            raise Outage(f"Kafka at {self.settings.brokers} is not available: {cause}") from None

    @cached_property
    def admin(self) -> AdminClient:
        with self.translate_errors():
            return AdminClient(self.config())

    def consumer(
        self, group: str, own: Mapping[str, Any] | None = None, defaults: Mapping[str, Any] | None = None
    ) -> Consumer:
        safe = {
            "group.id": group,
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
        }
        with self.translate_errors():
            # With a full queue, the default waits a second before it fetches again.
            return Consumer(
                {"fetch.queue.backoff.ms": 10, **(defaults or {})} | self.config(safe | dict(own or {}))
            )

    @property
    def membership(self) -> dict[str, Any]:
        """The settings of a consumer that joins its group."""
        session_ms = int(self.settings.session_seconds * 1_000)
        return {
            "session.timeout.ms": session_ms,
            "heartbeat.interval.ms": min(1_000, session_ms // 3),
            "partition.assignment.strategy": "roundrobin",
            "topic.metadata.refresh.interval.ms": 30_000,
        }

    def producer(self, own: Mapping[str, Any] | None = None) -> Producer:
        safe = {"enable.idempotence": True, "partitioner": "murmur2_random", "message.max.bytes": 1_048_576}
        with self.translate_errors():
            return Producer({"compression.type": "lz4"} | self.config(safe | dict(own or {})))


def _sasl(settings: Settings) -> dict[str, Any]:
    user, password = settings.kafka_username, settings.kafka_password
    secret, config = password and password.get_secret_value(), {"sasl.mechanism": settings.kafka_mechanism}
    if settings.kafka_mechanism == "GSSAPI":
        return config | {"sasl.kerberos.principal": user}
    if settings.kafka_mechanism != "OAUTHBEARER":
        return config | {"sasl.username": user, "sasl.password": secret}
    return config | {
        "sasl.oauthbearer.method": settings.kafka_token_url and "oidc",
        "sasl.oauthbearer.token.endpoint.url": settings.kafka_token_url,
        "sasl.oauthbearer.client.id": user,
        "sasl.oauthbearer.client.secret": secret,
    }
