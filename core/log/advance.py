"""Applies a partition's records: decodes, routes, changes models, and runs the step."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from core import topics
from core.decoding import describe_invalid, event_adapter
from core.errors import UserError
from core.events import Erase, Forget, Promote, routing_key
from core.log.checkpoint import Checkpoint
from core.log.isolation import run_isolating
from core.states import States
from core.step import Batch, Outcome, Step

StepOf = Callable[[Mapping[str, str], bool], Step[Any]]
"""Gives the step for these model versions, as a shadow or not."""


@dataclass(frozen=True, slots=True)
class Records:
    """Consecutive records of one partition. `origins` maps a forwarded record's index to its header."""

    offsets: Sequence[int]
    values: Sequence[bytes | None]
    timestamps: Sequence[int]
    origins: Mapping[int, bytes] = field(default_factory=dict)


@dataclass(slots=True)
class Advance:
    """What to publish and store. `dead` and `misplaced` are keyed by the record's index."""

    checkpoint: Checkpoint
    outcome: Outcome = field(default_factory=Outcome)
    dead: dict[int, str] = field(default_factory=dict)
    misplaced: dict[int, bytes] = field(default_factory=dict)
    erased_patients: list[str] = field(default_factory=list)


def origin_header(partition: int, sequence: int) -> bytes:
    return b"%d:%d" % (partition, sequence)


@dataclass(frozen=True)
class PartitionLogic:
    """`partition_of(key, partitions)` is the partitioner that says where an event belongs."""

    topic: str
    partition: int
    step_of: StepOf
    partition_of: Callable[[bytes, int], int]

    def advance(self, checkpoint: Checkpoint, records: Records, states: States) -> Advance:
        """The result, and what is written to `states`, do not depend on how the log is cut into calls."""
        result = Advance(replace(checkpoint, offset=records.offsets[-1] + 1))
        repeats = _drop_repeats(records.origins, result) if records.origins else set()
        if self.topic == topics.RAW:
            self._apply(dict(enumerate(value or b"" for value in records.values)), records, states, result)
            return result

        validate = event_adapter(self.topic).validator.validate_json
        partition_of, partitions, here = self.partition_of, checkpoint.partitions, self.partition
        events: dict[int, Any] = {}
        for index, value in enumerate(records.values):
            if index in repeats:
                continue
            try:
                event = validate(value or b"")
            except ValidationError as error:
                result.dead[index] = describe_invalid(error)
                continue
            kind = type(event)
            if kind is Promote:
                self._apply(events, records, states, result)
                events = {}
                self._promote(index, event, result)
            elif kind is not Forget and partition_of(key := routing_key(event).encode(), partitions) != here:
                result.misplaced[index] = key
            else:
                events[index] = event
                if kind is Erase:
                    result.erased_patients.append(event.patient_id)
        self._apply(events, records, states, result)
        return result

    def _promote(self, index: int, event: Promote, result: Advance) -> None:
        job = event.model.partition("-")[0]
        if topics.INPUT_OF_JOB[job] != self.topic:
            result.dead[index] = f"model: a {job} model is promoted on {topics.INPUT_OF_JOB[job]}"
            return
        live, shadow = dict(result.checkpoint.live), dict(result.checkpoint.shadow)
        if event.role == "shadow":
            shadow[job] = event.model
        elif shadow.get(job) == event.model:
            del shadow[job]
        if event.role == "live":
            live[job] = event.model
            # A model that cannot be loaded must stop the batch before the state names it.
            self.step_of(live, False)
        result.checkpoint = replace(result.checkpoint, live=live, shadow=shadow)

    def _apply(self, events: dict[int, Any], records: Records, states: States, result: Advance) -> None:
        if not events:
            return
        checkpoint = result.checkpoint
        first, offsets, timestamps = checkpoint.first_sequence, records.offsets, records.timestamps
        batch = Batch(
            f"{self.topic}-{self.partition}",
            list(events.values()),
            [first + offsets[index] for index in events],
            [timestamps[index] for index in events],
        )
        if checkpoint.shadow:
            # Before the live step, so that both start from the same states.
            self._run_shadow(checkpoint.shadow, batch, states.scratch(), result.outcome)
        outcome = run_isolating(self.step_of(checkpoint.live, False), batch, states)
        result.outcome.absorb(outcome)
        if outcome.refused:
            index_of = dict(zip(batch.sequences, events, strict=True))
            result.dead.update({index_of[sequence]: why for sequence, why in outcome.refused.items()})

    def _run_shadow(
        self, models: Mapping[str, str], batch: Batch[Any], states: States, into: Outcome
    ) -> None:
        try:
            step = self.step_of(models, True)
        except UserError:
            # A trial must never hold up the live model, and it changes no state.
            into.counts["shadow_model_missing"] += len(batch.events)
            return
        for name, messages in run_isolating(step, batch, states).messages.items():
            into.topic(topics.SHADOW_PREFIX + name).extend(messages)


def _drop_repeats(origins: Mapping[int, bytes], result: Advance) -> set[int]:
    """Each partition forwards in log order, so whatever is not past its last sequence came before."""
    latest = dict(result.checkpoint.forwarded)
    repeats = set()
    for index, origin in origins.items():
        sender, _, sequence = origin.partition(b":")
        if not (sender.isdigit() and sequence.isdigit() and len(sender) <= 5 and len(sequence) <= 16):
            continue
        if int(sequence) <= latest.get(sender.decode(), -1):
            repeats.add(index)
        else:
            latest[sender.decode()] = int(sequence)
    result.checkpoint = replace(result.checkpoint, forwarded=latest)
    return repeats
