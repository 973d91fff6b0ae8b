"""What must be true before a rescore, whose check for a late roster reads the patients that Redis has."""

from core.contracts import topics
from core.contracts.control import Resume
from core.contracts.errors import UserError
from streams.admin.waiting import await_applied
from streams.clients.producer import Sender
from streams.clients.state_store import Store


def prepare_rescore(sender: Sender, store: Store, scheduled: bool) -> None:
    """Wait for the claims that have come, and end a recovery."""
    checkpoints = store.checkpoints(topics.CLAIMS, sender.cluster.partition_count(topics.CLAIMS))
    epochs = [at.epoch for at in checkpoints if at and at.recovering]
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
