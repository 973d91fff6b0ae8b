"""`chartstream tail`"""

from __future__ import annotations

import sys
from itertools import islice
from typing import TYPE_CHECKING

import click
import orjson

from core.contracts.errors import UserError
from streams.cli.connection import connection_options
from streams.display import one_line

if TYPE_CHECKING:
    from confluent_kafka import Message

    from streams.clients.kafka import Cluster
    from streams.settings import Settings


@click.command("tail")
@click.argument("topic")
@click.option(
    "-n", "--last", default=10, type=click.IntRange(0), help="Start this far back in each partition."
)
@click.option("--from-start", is_flag=True, help="Start at the oldest record.")
@click.option("--partition", type=click.IntRange(0), help="Only this partition.")
@click.option("--offset", type=click.IntRange(0), help="Start at this offset of --partition.")
@click.option("--key", help="Only records with this key, such as a patient's id.")
@click.option("--count", type=click.IntRange(1), help="Stop after this many records.")
@click.option("--follow/--no-follow", default=True, help="Wait for more, or stop at the present end.")
@click.option("--meta", is_flag=True, help="Wrap each value with its position, time, key and headers.")
@connection_options
def command(
    settings: Settings,
    topic: str,
    last: int,
    from_start: bool,
    partition: int | None,
    offset: int | None,
    key: str | None,
    count: int | None,
    follow: bool,
    meta: bool,
) -> None:
    """Follow TOPIC, one record a line. It prints patient data, and moves no worker's offset."""
    from streams.clients.envelopes import Unwrapper
    from streams.clients.kafka import Cluster

    if offset is not None and partition is None:
        raise click.UsageError("--offset needs --partition")
    cluster = Cluster(settings)
    name = _find(cluster, topic)
    bounds = dict(enumerate(cluster.bounds(name)))
    if partition is not None:
        if partition not in bounds:
            raise UserError(f"{topic} has partitions 0 to {len(bounds) - 1}")
        bounds = {partition: bounds[partition]}
        start, end = bounds[partition]
        if offset is not None and not start <= offset <= end:
            raise UserError(f"partition {partition} starts at offset {start} and ends at {end}")
    spans = {
        p: range(start if from_start else max(start, end - last), end) for p, (start, end) in bounds.items()
    }
    if offset is not None:
        spans = {p: range(offset, span.stop) for p, span in spans.items()}
    wanted = None if key is None else key.encode()
    records = (m for m in cluster.read(name, spans, follow) if wanted is None or m.key() == wanted)
    output, readable = sys.stdout.buffer, Unwrapper(settings).readable
    for message in islice(records, count):
        value = message.value() and readable(message.value())
        output.write(one_line(_with_meta(message, value) if meta else value).encode() + b"\n")
        if follow:
            output.flush()
    output.flush()


def _find(cluster: Cluster, topic: str) -> str:
    """Our own name for the topic. The user may have typed that, or its name in Kafka."""
    names = cluster.topics_starting("")
    for name in (topic, cluster.settings.name_of(topic)):
        if name and name in names:
            return name
    known = [name for name in names if not name.startswith("__")]
    listed = ", ".join(known[:30]) + (", ..." if len(known) > 30 else "")
    raise UserError(f"no such topic; there are {listed}" if known else "no topics: check --topic-prefix")


def _with_meta(message: Message, content: bytes | None) -> bytes:
    from streams.clients.kafka_headers import headers_of

    def text(part: bytes | str | None) -> str | None:
        return part.decode(errors="backslashreplace") if isinstance(part, bytes) else part

    try:
        orjson.loads(content or b"")
        value: object = orjson.Fragment(content or b"")
    except orjson.JSONDecodeError:
        value = text(content)
    return orjson.dumps(
        {
            "partition": message.partition(),
            "offset": message.offset(),
            "timestamp": message.timestamp()[1],
            "key": text(message.key()),
            "headers": {name: text(part) for name, part in headers_of(message).items()},
            "value": value,
        }
    )
