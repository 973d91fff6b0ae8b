"""Erases patients, and looks at each agent's state before and after."""

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from confluent_kafka import murmur2

from core.contracts import agents, topics
from core.contracts.control import Erase
from core.engine.erasure import BLOCKED, ERASED, MERGED_INTO, OWNED, PATIENT, Pseudonyms
from core.engine.publishing import spread_erasure
from streams.admin.waiting import await_applied, has_committed, served, taken_within
from streams.clients.commit_log import read_commits
from streams.clients.model_offers import offered_models
from streams.clients.producer import Sender
from streams.clients.retry import retry_until
from streams.clients.site_keys import NoSecretYet, find_secret, site_history
from streams.clients.site_topics import require_same_inputs, require_site
from streams.clients.state_store import Store
from streams.clients.working_copies import sweep
from streams.worker.services import SERVICES

# An erasure can make one agent send to another, and that one to a third.
_HOPS = 3


class Erasure(NamedTuple):
    """For each patient, `found` has the inputs that held them.

    `unconfirmed` are the inputs and services in which the erasure was not seen to be done. Unless the
    state `was_current`, a patient who was not found may be in events that it lacked.
    """

    found: list[list[str]]
    erased_before: list[bool]
    unconfirmed: list[str]
    was_current: bool


def erase(sender: Sender, store: Store, events: Sequence[Erase], seconds: float) -> Erasure:
    """Raises UserError, having sent nothing, unless it has the site's topics and secret."""
    cluster, deadline = sender.cluster, time.monotonic() + seconds
    require_site(cluster)
    require_same_inputs(cluster, agents.INPUTS)
    try:
        pseudonyms = Pseudonyms(find_secret(cluster, store, site_history(cluster, store)).encode())
    except NoSecretYet:
        # The first worker passes the events on, under its own.
        _send(sender, events, None)
        return Erasure([[] for _ in events], [False] * len(events), list(agents.INPUTS), False)
    # An agent whose state Redis has lost will have it again.
    known = {*served(store, agents.INPUTS), *(topic for topic, _ in read_commits(cluster))}
    inputs = [topic for topic in agents.INPUTS if topic in known]
    # A patient whose first events are waiting should not be reported as unknown.
    was_current = bool(inputs) and await_applied(cluster, store, inputs, seconds / 2)
    before = {topic: _look(store, topic, events, pseudonyms) for topic in inputs}
    _send(sender, events, pseudonyms)

    def left() -> float:
        return deadline - time.monotonic()

    def is_clean(topic: str) -> bool:
        blocked = all(seen == ERASED for seen in _look(store, topic, events, pseudonyms))
        return blocked and sweep(store, topic, range(_partitions(store, topic)))

    unconfirmed = [topic for topic in inputs if not retry_until(partial(is_clean, topic), left())]
    if not unconfirmed and not all(await_applied(cluster, store, inputs, left()) for _ in range(_HOPS)):
        unconfirmed = list(inputs)
    for service in SERVICES:
        # The workers' settings decide whether it runs, not this shell's. The relay keeps nothing.
        names = [name for name in service.topics(cluster) if name not in agents.AGENTS]
        is_used = names and (
            offered_models(store, service.name) or has_committed(cluster, service.name, names)
        )
        if is_used and (unconfirmed or not taken_within(cluster, service.name, names, left())):
            unconfirmed.append(service.name)
    seen = [[before[topic][index] for topic in inputs] for index in range(len(events))]
    return Erasure(
        [
            [topic for topic, held in zip(inputs, each, strict=True) if held and held != ERASED]
            for each in seen
        ],
        [ERASED in each for each in seen],
        unconfirmed if inputs else list(agents.INPUTS),
        was_current,
    )


def _send(sender: Sender, events: Sequence[Erase], pseudonyms: Pseudonyms | None) -> None:
    for event in events:
        sender.send_one(topics.CLAIMS, event.patient_id.encode(), event.model_dump_json().encode())
        # Workers do this too, but the register must not wait for one to run.
        if pseudonyms:
            spread_erasure(sender, pseudonyms(event.patient_id))
    sender.flush()


def _partitions(store: Store, topic: str) -> int:
    first = store.checkpoint(topic, 0)
    return first.partitions if first else 0


def _look(store: Store, topic: str, events: Sequence[Erase], pseudonyms: Pseudonyms) -> list[bytes | None]:
    """For each patient: something that is stored about them, or else ERASED if all partitions block them."""
    partitions, hashed = _partitions(store, topic), [pseudonyms(event.patient_id) for event in events]
    if not agents.AGENTS[topic].needs_forget:
        states = [store.states(topic, partition) for partition in range(partitions)]
        return [
            states[murmur2(event.patient_id.encode(), partitions)].get(PATIENT + pseudonym)
            if partitions
            else None
            for event, pseudonym in zip(events, hashed, strict=True)
        ]
    keys = [kind + pseudonym for pseudonym in hashed for kind in (OWNED, MERGED_INTO, BLOCKED)]
    stored = store.read(topic, {}, dict.fromkeys(range(partitions), keys)).values()
    return [
        next(filter(None, (values[at] or values[at + 1] for values in stored)), None)
        or (ERASED if stored and all(values[at + 2] for values in stored) else None)
        for at in range(0, len(keys), 3)
    ]
