"""What an agent is: a pure step from a partition's states and a batch of events to outputs."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar, Final, Generic, TypeVar, cast, final

import msgspec

from core.engine.erasure import ERASURES, OWNED, Pseudonyms
from core.engine.rescoring import Rescoring
from core.engine.states import States, split_set

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from core.contracts.scores import RiskAlert
    from core.engine.model_files import ModelFiles

EventT = TypeVar("EventT")
Message = tuple[bytes | None, bytes]
"""A Kafka key and value."""
MAX_MESSAGE_BYTES: Final = 1_040_000
"""Of a value. Kafka's default limit is 1 MiB for a record with its key, headers and framing."""
MILLISECONDS_A_DAY: Final = 86_400_000
encode = msgspec.json.Encoder().encode
"""From an output to a message's value."""


@dataclass(frozen=True, slots=True)
class Batch(Generic[EventT]):
    """Valid events as `Step.prepare` gave them, and erasures, with each partition's in log order.

    A source names a partition. Its `sequences` grow with the offset, and are the `sequence` or `revision`
    of what an event causes. An output's `id` is `f"{source}-{sequence}"`, plus whatever tells one event's
    outputs apart. `timestamps` are when the records arrived, in milliseconds since 1970: a step's only clock.
    """

    sources: Sequence[str]
    events: Sequence[EventT]
    sequences: Sequence[int]
    timestamps: Sequence[int]

    @property
    def columns(self) -> tuple[Sequence[Any], ...]:
        return self.sources, self.events, self.sequences, self.timestamps

    @property
    def has_erasures(self) -> bool:
        return not ERASURES.isdisjoint(map(type, self.events))

    @classmethod
    def joined(cls, batches: Sequence["Batch[EventT]"]) -> "Batch[EventT]":
        columns = zip(*(batch.columns for batch in batches), strict=True)
        return cls(*(list(chain.from_iterable(parts)) for parts in columns))

    def part(self, start: int, stop: int) -> "Batch[EventT]":
        return Batch(*(column[start:stop] for column in self.columns))

    def take(self, positions: Sequence[int]) -> "Batch[EventT]":
        return Batch(*(list(map(column.__getitem__, positions)) for column in self.columns))


@dataclass(slots=True)
class Outcome:
    """What a step wants published and counted.

    `messages` may go to an input too, and each of `broadcasts` goes to every partition of its input. Like
    all outputs they come at least once, so the step that takes them must ignore a repeat, even a late one.
    A repeated event sends them again, since that is how a feed makes good an input's lost log. Each
    pseudonym in `erasures` is erased from every input.

    `refused` maps the sequence of each event that must become a dead letter to `field: cause`, with no
    patient data; a refused event changes no state, though a raw message's sound records still count.
    `counts` and `histograms` feed metrics, so their names come from code or a model, never from an event.
    `census` has the changes to the number of patients, by source and then target, status and reason.
    """

    messages: dict[str, list[Message]] = field(default_factory=dict)
    broadcasts: list[tuple[str, bytes]] = field(default_factory=list)
    erasures: list[bytes] = field(default_factory=list)
    refused: dict[int, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    census: Counter[tuple[str, tuple[str, str, str]]] = field(default_factory=Counter)
    histograms: dict[str, "NDArray[np.int64]"] = field(default_factory=dict)

    def topic(self, name: str) -> list[Message]:
        return self.messages.setdefault(name, [])

    def absorb(self, later: "Outcome") -> None:
        for name, messages in later.messages.items():
            self.topic(name).extend(messages)
        self.broadcasts += later.broadcasts
        self.erasures += later.erasures
        self.refused.update(later.refused)
        self.census.update(later.census)
        self.counts.update(later.counts)
        for name, bins in later.histograms.items():
            self.histograms[name] = self.histograms.get(name, 0) + bins


class Step(ABC, Generic[EventT]):
    """One agent's logic under fixed model versions.

    Outputs and states must depend on the log alone: not on where batches are cut, nor on anything kept
    in the object between calls. Each stored value starts with its format version.

    `models` maps each job's name to its model. A shadow step's writes are thrown away, so what it
    publishes must not depend on what it published before, and it raises no alerts.
    """

    index_prefixes: ClassVar[tuple[bytes, ...]] = (OWNED,)
    """How the keys start whose values are sets of routing keys (`States.add_members`)."""

    def __init__(
        self, models: "Mapping[str, ModelFiles]", pseudonyms: Pseudonyms, shadow: bool = False
    ) -> None:
        self.pseudonyms, self.shadow = pseudonyms, shadow

    @abstractmethod
    def apply(self, batch: Batch[EventT], states: States) -> Outcome:
        """Apply the events in order. If this raises, its writes are dropped and the batch is split."""

    @abstractmethod
    def erase(self, pseudonym: bytes, source: str, sequence: int, states: States) -> Outcome:
        """Delete all that names the patient, block their later events, and withdraw what was published.

        It may come again, and for a patient whom this partition never saw.
        """

    @abstractmethod
    def routing_key(self, key: bytes, value: bytes) -> str | None:
        """The Kafka key whose partition a stored value belongs on, for when partitions are added.

        None for a value that belongs to no one partition: a constant marker or a set.
        """

    def split(
        self, key: bytes, value: bytes, partition_of: Callable[[str], int], partitions: int
    ) -> Mapping[int, bytes]:
        """What each partition gets of a stored value, when partitions are added.

        An index is divided among its members' partitions. Any other value with no routing key goes to all.
        """
        if (owner := self.routing_key(key, value)) is not None:
            return {partition_of(owner): value}
        if key.startswith(self.index_prefixes):
            return split_set(value, partition_of)
        return dict.fromkeys(range(partitions), value)

    @final
    def __call__(self, batch: Batch[Any], states: States) -> Outcome:
        """Give each erasure to `erase`, and the events between them to `apply`."""
        if not batch.has_erasures:
            return self.apply(batch, states) if batch.events else Outcome()
        outcome, start = Outcome(), 0
        for position, (source, event, sequence, _) in enumerate(zip(*batch.columns, strict=True)):
            if type(event) in ERASURES:
                outcome.absorb(self(batch.part(start, position), states))
                outcome.absorb(self.erase(self.pseudonyms.of_erasure(event), source, sequence, states))
                start = position + 1
        outcome.absorb(self(batch.part(start, len(batch.events)), states))
        return outcome

    @property
    def dynamic_topics(self) -> Sequence[str]:
        """The topics that it may publish to, beyond those that its agent's declaration names in full."""
        return ()

    def prepare(self, event: Any, timestamp: int) -> EventT:
        """The form in which a valid event waits for its batch. It must not raise or use a model."""
        return cast(EventT, event)

    def batch(
        self, source: str, events: Sequence[Any], sequences: Sequence[int], timestamps: Sequence[int]
    ) -> Batch[EventT]:
        """Of one partition's valid events."""
        prepared = [
            event if type(event) in ERASURES else self.prepare(event, timestamp)
            for event, timestamp in zip(events, timestamps, strict=True)
        ]
        return Batch([source] * len(events), prepared, sequences, timestamps)

    def own_keys(self, batch: Batch[EventT]) -> Sequence[bytes] | None:
        """All keys that the batch can touch, or None if another partition's events could touch one too.

        A step that gives them may get several partitions' events in one batch.
        """
        return None

    def rescores(
        self, keys: Sequence[bytes], rescoring: Rescoring, timestamp: int, states: States
    ) -> tuple[Sequence[EventT], Counter[str]]:
        """A page of a whole rescore: prepared events, which share one sequence, and counts for its report."""
        return (), Counter()

    def warm_up(self) -> None:
        """Load what the first events would otherwise wait for."""

    def record_failure(self, event: EventT, states: States) -> None:
        """Remember that a valid event always raised and went to `dead-letters`."""

    def reconcile(self, pseudonym: bytes, alerts: "Mapping[str, RiskAlert | None]", states: States) -> None:
        """After a recovery, make a patient's open alerts those that consumers hold. It publishes nothing.

        `alerts` has each target's open alert, or None if it was cleared. Of other targets nothing is known.
        """

    def inspect(self, routing_key: str, states: States) -> dict[str, Any] | None:
        """One patient, visit or note as plain JSON data, for a person to look at; None if unknown."""
        return None

    @property
    def expected_histograms(self) -> Mapping[str, Sequence[float]]:
        """For each of `Outcome.histograms`, the share of each bin in the training data."""
        return {}
