"""Lets a command say whether the workers have applied what it sent."""

from collections.abc import Sequence

from streams.clients.kafka import Cluster
from streams.clients.retry import retry_until
from streams.clients.state_store import Store


def applied_within(cluster: Cluster, store: Store, names: Sequence[str], seconds: float) -> bool:
    """Whether all that these topics hold now is applied in time. Call it after a flush."""
    ends = {name: cluster.ends(name) for name in names}
    return retry_until(lambda: all(store.has_reached(*target) for target in ends.items()), seconds)


def served(store: Store, names: Sequence[str]) -> list[str]:
    """Those of the topics that a worker has ever read."""
    return [name for name in names if store.checkpoint(name, 0)]


def has_committed(cluster: Cluster, service: str, names: Sequence[str]) -> bool:
    with cluster.consumer(cluster.settings.group(service)) as consumer:
        answers = (cluster.committed(name, cluster.partition_count(name), consumer) for name in names)
        return any(at.offset >= 0 for committed in answers for at in committed)


def taken_within(cluster: Cluster, service: str, names: Sequence[str], seconds: float) -> bool:
    """Whether the service commits all that these topics hold now, in time."""
    bounds = {name: cluster.bounds(name) for name in names}
    with cluster.consumer(cluster.settings.group(service)) as consumer:

        def has_taken(name: str) -> bool:
            committed = cluster.committed(name, len(bounds[name]), consumer)
            return all(
                max(at.offset, start) >= end for at, (start, end) in zip(committed, bounds[name], strict=True)
            )

        return retry_until(lambda: all(has_taken(name) for name in names if bounds[name]), seconds)
