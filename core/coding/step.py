"""The coding agent: each change to a visit publishes a revision of its suggestions and checks."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import orjson

from core.coding import entries as e
from core.coding.coder import VISITS_AT_ONCE, Coder
from core.coding.model import CodingModel
from core.coding.open_visits import OpenVisits
from core.coding.revisions import Revision, Revisions
from core.coding.state import links, patients, stored_visit
from core.coding.state.condensed import Condenser
from core.coding.state.effects import Cause, Reader, record_of
from core.coding.state.head import key_of
from core.coding.state.partition import VisitPartition, is_routing_key
from core.coding.state.stored_visit import StoredVisit
from core.coding.visit_record import TextStore, VisitRecord
from core.engine import expiry
from core.engine.erasure import ERASED, Pseudonyms
from core.engine.model_files import ModelFiles
from core.engine.states import States, split_set
from core.engine.step import Batch, Outcome, Step
from core.ml.card import ModelCard

_SHADOW_READINGS = 2_000


class _ShadowTexts(TextStore):
    """A shadow's writes are thrown away, so it keeps recent readings in memory instead."""

    def __init__(self, stored: TextStore, readings: dict[tuple[str, str], bytes]) -> None:
        self._stored, self._readings = stored, readings

    def text(self, digest: str) -> list[Any]:
        return self._stored.text(digest)

    def reading(self, digest: str, tag: str, read: Callable[[], bytes]) -> bytes:
        readings = self._readings
        if (digest, tag) not in readings:
            if len(readings) >= _SHADOW_READINGS:
                del readings[next(iter(readings))]
            readings[digest, tag] = self._stored.reading(digest, tag, read)
        return readings[digest, tag]


class _Publisher(Reader):
    """Scores revisions a chunk at a time. Call `finish` when the batch is done."""

    is_coding = True

    def __init__(self, step: "CodingStep") -> None:
        self._step, self._revisions = step, step.revisions
        self._waiting: list[Revision] = []
        self._outcome = Outcome()

    def _id(self, key: str, cause: Cause, is_tagged: bool) -> str:
        tag = f"-{self._step.pseudonyms(key).hex()[:12]}" if is_tagged else ""
        return f"{cause.source}-{cause.sequence}{tag}"

    def revise(self, record: VisitRecord, cause: Cause) -> None:
        if self._step.shadow:
            record.texts = _ShadowTexts(record.texts, self._step.shadow_readings)
        id_ = self._id(record.key, cause, cause.is_shared or record.is_void)
        revision = self._revisions.of(record, id_, cause.sequence)
        # The visit may be another patient's, with a part of the merged one set aside.
        if cause.merge and cause.merge.into == record.patient_id:
            revision.message.merged_from = cause.merge.old
        self._waiting.append(revision)
        if len(self._waiting) >= VISITS_AT_ONCE:
            self._revisions.publish(self._waiting, self._outcome)
            self._waiting = []

    def erased(self, key: str, cause: Cause) -> None:
        self._waiting.append(self._revisions.erased(key, self._id(key, cause, True), cause.sequence))

    def grounds(self, record: VisitRecord, codes: Collection[str]) -> dict[str, list[str]]:
        return self._revisions.grounds(record, codes)

    def bulk(self, visit: StoredVisit) -> tuple[e.Entries, int]:
        return self._step.condenser.entries(visit)

    def finish(self, outcome: Outcome) -> Outcome:
        self._revisions.publish(self._waiting, self._outcome)
        outcome.absorb(self._outcome)
        return outcome


class CodingStep(Step[Any]):
    def __init__(
        self, models: Mapping[str, ModelFiles], pseudonyms: Pseudonyms, shadow: bool = False
    ) -> None:
        super().__init__(models, pseudonyms, shadow)
        stored = models["coding"]
        self.coder = Coder(CodingModel.from_files(stored))
        self.shadow_readings: dict[tuple[str, str], bytes] = {}
        self.revisions = Revisions(self.coder, stored.version)
        self.condenser = Condenser(self.revisions.signature)
        self._expected: Mapping[str, Sequence[float]] = ModelCard.of(stored).expected_histograms

    @property
    def expected_histograms(self) -> Mapping[str, Sequence[float]]:
        return self._expected

    def _open(self, states: States) -> tuple[OpenVisits, _Publisher]:
        publisher = _Publisher(self)
        return OpenVisits(states, self.pseudonyms, self.coder.model.setup.open_days, publisher), publisher

    def apply(self, batch: Batch[Any], states: States) -> Outcome:
        visits, publisher = self._open(states)
        return publisher.finish(visits.apply(batch))

    def erase(self, pseudonym: bytes, source: str, sequence: int, states: States) -> Outcome:
        visits, publisher = self._open(states)
        return publisher.finish(visits.erase(pseudonym, source, sequence))

    def routing_key(self, key: bytes, value: bytes) -> str | None:
        is_owned = key.startswith((*stored_visit.PREFIXES, patients.PREFIX)) and value != ERASED
        return key_of(value) if is_owned else None

    def split(
        self, key: bytes, value: bytes, partition_of: Callable[[str], int], partitions: int
    ) -> Mapping[int, bytes]:
        if expiry.is_page(key) and all(map(is_routing_key, orjson.loads(value))):
            return split_set(value, partition_of)
        return super().split(key, value, partition_of, partitions)

    def inspect(self, routing_key: str, states: States) -> dict[str, Any] | None:
        visit = VisitPartition(states, self.pseudonyms, None).load(routing_key)
        if not (visit and (visit.head.is_published or links.has_content(visit.head))):
            return None
        return self.revisions.inspect(record_of(visit, self._open(states)[1]))
