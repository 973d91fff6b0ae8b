"""The flags of commands that reach Kafka or Redis."""

import functools
from collections.abc import Callable
from typing import Any

import click


def connection_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Pass the command `settings`, from these flags and the environment."""

    @click.option("--brokers", help="Kafka's bootstrap servers.  [default: 127.0.0.1:9092]")
    @click.option("--redis-url", help="Redis, or any node of a cluster.  [default: redis://127.0.0.1:6379]")
    @click.option("--topic-prefix", help="Put before each topic, group and Redis key.")
    @functools.wraps(command)
    def with_settings(
        *, brokers: str | None, redis_url: str | None, topic_prefix: str | None, **rest: Any
    ) -> Any:
        from streams.settings import load_settings

        settings = load_settings(brokers=brokers, redis_url=redis_url, topic_prefix=topic_prefix)
        return command(settings=settings, **rest)

    return with_settings
