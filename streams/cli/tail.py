"""`chartstream tail`"""

import sys
from collections.abc import Iterator, Mapping
from itertools import islice

import click
import orjson
from confluent_kafka import KafkaError, KafkaException, Message, TopicPartition

from core.errors import UserError
from streams.cli.connection import connection_options
from streams.kafka import Cluster
from streams.ops.display import one_line
from streams.settings import Settings

_POLL_SECONDS = 0.2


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
    starts = {p: start if from_start else max(start, end - last) for p, (start, end) in bounds.items()}
    if offset is not None:
        starts = dict.fromkeys(starts, offset)
    ends = None if follow else {p: end for p, (_, end) in bounds.items()}
    wanted = None if key is None else key.encode()
    records = (m for m in _read(cluster, name, starts, ends) if wanted is None or m.key() == wanted)
    for message in islice(records, count):
        sys.stdout.buffer.write(one_line(_wrapped(message) if meta else message.value()).encode() + b"\n")
    sys.stdout.flush()


def _find(cluster: Cluster, topic: str) -> str:
    """The topic's name without the prefix, which the user may have typed or not."""
    prefix = cluster.settings.topic_prefix
    names = {t.removeprefix(prefix) for t in cluster.metadata().topics if t.startswith(prefix)}
    for name in (topic, topic.removeprefix(prefix)):
        if name in names:
            return name
    known = sorted(name for name in names if not name.startswith("__"))
    listed = ", ".join(known[:30]) + (", ..." if len(known) > 30 else "")
    raise UserError(f"no such topic; there are {listed}" if known else "no topics: check --topic-prefix")


def _read(
    cluster: Cluster, name: str, starts: Mapping[int, int], ends: dict[int, int] | None
) -> Iterator[Message]:
    """Until each partition has reached its end, or for ever if there are none."""
    settings = cluster.settings
    own = {"enable.partition.eof": True, "auto.offset.reset": "earliest", "fetch.wait.max.ms": 100}
    with cluster.asking(), cluster.consumer(settings.group("reader"), own) as consumer:
        consumer.assign([TopicPartition(settings.topic(name), p, offset) for p, offset in starts.items()])
        while ends is None or ends:
            message = consumer.poll(0)
            if message is None:
                sys.stdout.flush()
                message = consumer.poll(_POLL_SECONDS if ends is None else settings.connect_seconds)
            if message is None:
                if ends is not None:
                    raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
                continue
            error, partition = message.error(), message.partition() or 0
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if ends is not None and (error or (message.offset() or 0) >= ends.get(partition, 0)):
                ends.pop(partition, None)
            elif not error:
                yield message


def _wrapped(message: Message) -> bytes:
    def text(part: bytes | str | None) -> str | None:
        return part.decode(errors="backslashreplace") if isinstance(part, bytes) else part

    try:
        orjson.loads(message.value() or b"")
        value: object = orjson.Fragment(message.value() or b"")
    except orjson.JSONDecodeError:
        value = text(message.value())
    return orjson.dumps(
        {
            "partition": message.partition(),
            "offset": message.offset(),
            "timestamp": message.timestamp()[1],
            "key": text(message.key()),
            "headers": {name: text(part) for name, part in dict(message.headers() or ()).items()},
            "value": value,
        }
    )
