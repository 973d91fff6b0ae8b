"""What must be true before a rescore, whose check for a late roster reads the patients that Redis has."""

from collections.abc import Sequence

from core.contracts import topics
from core.contracts.control import Resume
from core.contracts.errors import UserError
from core.engine.checkpoint import Checkpoint
from streams.admin.waiting import await_applied
from streams.clients.producer import Sender
from streams.clients.retry import retry_until
from streams.clients.state_store import Store

_SECONDS_FOR_A_WORKER_TO_START = 30


def prepare_rescore(sender: Sender, store: Store, scheduled: bool) -> None:
    """Wait for a worker that is starting and for the claims that have come, and end a recovery."""

    def checkpoints() -> Sequence[Checkpoint | None]:
        # A topic that does not exist yet counts as one partition that no worker has read.
        return store.checkpoints(topics.CLAIMS, sender.cluster.partition_count(topics.CLAIMS) or 1)

    if not retry_until(lambda: None not in checkpoints(), _SECONDS_FOR_A_WORKER_TO_START):
        raise UserError("Redis does not have every partition's patients: start a claims worker first")
    epochs = [at.epoch for at in checkpoints() if at and at.recovering]
    if epochs and scheduled:
        raise UserError(
            "a recovery is under way: send the lost period, then run `chartstream rescore` by hand"
        )
    is_current = await_applied(sender.cluster, store, [topics.CLAIMS])
    if epochs:
        if not is_current:
            raise UserError("a recovery is under way, and claims are waiting: rescore once the lag is zero")
        sender.broadcast(topics.CLAIMS, Resume(epoch=max(epochs)).model_dump_json().encode())
        sender.flush()
