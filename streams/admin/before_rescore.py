"""What must be true before a rescore, whose check for a late roster reads the patients that Redis has."""

from core.contracts import topics
from core.contracts.control import Resume
from core.contracts.errors import UserError
from streams.clients.kafka import Cluster
from streams.clients.producer import Sender
from streams.clients.retry import retry_until
from streams.clients.state_store import Store
from streams.monitoring.lag import count_workers

_SECONDS_WITHOUT_PROGRESS = 30


def prepare_rescore(sender: Sender, store: Store, scheduled: bool) -> None:
    """Wait for the claims that have come, and end a recovery."""
    checkpoints = store.checkpoints(topics.CLAIMS, sender.cluster.partition_count(topics.CLAIMS))
    epochs = [at.epoch for at in checkpoints if at and at.recovering]
    if epochs and scheduled:
        raise UserError(
            "a recovery is under way: send the lost period, then run `chartstream rescore` by hand"
        )
    left = wait_for_claims(sender.cluster, store)
    if epochs:
        if left:
            raise UserError("a recovery is under way, and claims are waiting: rescore once the lag is zero")
        sender.broadcast(topics.CLAIMS, Resume(epoch=max(epochs)).model_dump_json().encode())
        sender.flush()


def wait_for_claims(cluster: Cluster, store: Store) -> int:
    """Until those that have come are applied, or no worker makes progress. Returns how many are left."""
    ends = cluster.ends(topics.CLAIMS)

    def waiting() -> int:
        checkpoints = store.checkpoints(topics.CLAIMS, len(ends))
        return sum(max(0, end - (at.offset if at else 0)) for at, end in zip(checkpoints, ends, strict=True))

    left, before = waiting(), None
    while left and left != before and count_workers(cluster, topics.CLAIMS):
        retry_until(lambda: not waiting(), _SECONDS_WITHOUT_PROGRESS)
        left, before = waiting(), left
    return left
