"""Lets a command say whether the workers have applied what it sent."""

from collections.abc import Sequence

from streams.clients.kafka import Cluster
from streams.clients.retry import retry_until
from streams.clients.state_store import Store
from streams.monitoring.lag import count_workers

_SECONDS_WITHOUT_PROGRESS = 30


def await_applied(cluster: Cluster, store: Store, names: Sequence[str], seconds: float | None = None) -> bool:
    """Whether all that these topics hold now is applied in time. Call it after a flush.

    With no `seconds`, it waits for as long as workers are there and make progress.
    """
    ends = {name: cluster.ends(name) for name in names}

    def waiting() -> int:
        return sum(
            max(0, end - (at.offset if at else 0))
            for name, own in ends.items()
            for at, end in zip(store.checkpoints(name, len(own)), own, strict=True)
        )

    if seconds is not None:
        return retry_until(lambda: not waiting(), seconds)
    left, before = waiting(), None
    while left and left != before and any(count_workers(cluster, name) for name in names):
        retry_until(lambda: not waiting(), _SECONDS_WITHOUT_PROGRESS)
        left, before = waiting(), left
    return not left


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
