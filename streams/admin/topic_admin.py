"""Changes to topics that exist, and to what Kafka remembers of them."""

from collections.abc import Mapping

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import NewPartitions  # type: ignore[attr-defined]

from core.contracts.errors import UserError
from core.engine.checkpoint import Checkpoint, CommitMetadata
from streams.clients.commit_log import log_commits
from streams.clients.kafka import Cluster
from streams.clients.producer import Sender
from streams.clients.retry import retry_until
from streams.clients.survey import Survey
from streams.monitoring.lag import count_workers

_GROUP_IN_USE = (
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.ILLEGAL_GENERATION,
)


def add_partitions(cluster: Cluster, found: Survey, count: int) -> None:
    """Refused while events are waiting, which could be overtaken by later ones on their new partition."""
    name = cluster.settings.topic(found.topic)
    if count <= len(found.logs):
        raise UserError(f"{name} has {len(found.logs)} partitions already, and Kafka cannot remove any")
    current = {
        partition: at
        for partition, at in found.checkpoints.items()
        if (at.topic_id, at.partitions) == (found.logs[0].topic_id, len(found.logs))
    }
    require_no_workers(cluster, found.topic)
    if any(found.logs[partition].end > at.offset for partition, at in current.items()):
        raise UserError(f"{name} has events waiting: pause the feeds and let the lag reach zero first")
    with cluster.translate_errors():
        cluster.admin.create_partitions([NewPartitions(name, count)])[name].result()
    if not retry_until(
        lambda: cluster.partition_count(found.topic) == count, cluster.settings.connect_seconds
    ):
        raise UserError(
            f"Kafka does not show the new partitions of {name} yet: run `chartstream state repartition`"
        )


def require_no_workers(cluster: Cluster, topic: str) -> None:
    if count_workers(cluster, topic):
        raise _in_use(cluster, topic)


def claim_epoch(sender: Sender, topic: str, checkpoints: Mapping[int, Checkpoint]) -> None:
    """Do this before Redis is changed. Kafka refuses it while a worker is in the group.

    From then on no worker accepts the old state, so a procedure that is cut short can only be run again.
    """
    cluster, name = sender.cluster, sender.cluster.settings.topic(topic)
    commits = {partition: CommitMetadata.of(at) for partition, at in checkpoints.items()}
    offsets = [TopicPartition(name, p, commit.published, commit.pack()) for p, commit in commits.items()]
    with cluster.translate_errors(), cluster.consumer(cluster.settings.group(topic)) as consumer:
        try:
            consumer.commit(offsets=offsets, asynchronous=False)
        except KafkaException as refusal:
            if refusal.args[0].code() not in _GROUP_IN_USE:
                raise
            raise _in_use(cluster, topic) from None
    log_commits(sender, topic, commits)
    sender.flush()


def _in_use(cluster: Cluster, topic: str) -> UserError:
    return UserError(
        f"a worker is serving {cluster.settings.topic(topic)}: stop them all first (a killed one counts for "
        f"{cluster.settings.session_seconds:.0f} s more)"
    )
