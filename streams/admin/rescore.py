"""Begins a rescore on every partition, and follows the workers through it."""

import datetime as dt
from collections.abc import Callable, Sequence

from core.claims.rescore import rescore_all
from core.contracts import topics
from core.engine.rescoring import Rescoring
from streams.clients.producer import Sender
from streams.clients.retry import retry_until
from streams.clients.state_store import Store
from streams.monitoring.lag import count_workers

_SECONDS_WITHOUT_PROGRESS = 30


def begin_rescore(sender: Sender, store: Store, as_of: dt.date) -> Sequence[int]:
    """Returns, for each partition, an offset that its event is not before."""
    ends = sender.cluster.ends(topics.CLAIMS)
    pages = (page for p in range(len(ends)) for page in store.scan(store.key(topics.CLAIMS, p)))
    sender.broadcast(topics.CLAIMS, rescore_all(as_of, (item for page in pages for item in page.items())))
    sender.flush()
    return ends


def await_rescore(
    sender: Sender, store: Store, begun: Sequence[int], progress: Callable[[str], None]
) -> list[Rescoring] | None:
    """Each partition's finished rescore. None if there is no worker, or they get no further."""
    own: list[Rescoring] = []

    def is_finished() -> bool:
        latest = [at.rescoring if at else None for at in store.checkpoints(topics.CLAIMS, len(begun))]
        own[:] = [each for each, end in zip(latest, begun, strict=True) if each and each.offset >= end]
        progress(f"{sum(each.counts.get('patients', 0) for each in own):,} patients")
        return len(own) == len(begun) and not any(each.is_under_way for each in own)

    before = None
    while not is_finished():
        if before == (before := list(own)) or not count_workers(sender.cluster, topics.CLAIMS):
            return None
        retry_until(is_finished, _SECONDS_WITHOUT_PROGRESS)
    return own
