"""A batch of patients in columns: the one input of risk and cost features, in training and serving."""

from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from core.ml.ragged import starts_of

SEXES: Final = (None, "F", "M")
SETTINGS: Final = (None, "office", "outpatient", "emergency", "inpatient", "pharmacy", "other")


class Histories(NamedTuple):
    """Live claims only. It holds nothing but contiguous arrays, so a kernel can take it whole.

    Patient `p` has the claims `claim_starts[p]:claim_starts[p + 1]`, in order of service day, and claim
    `c` has the codes `code_starts[c]:code_starts[c + 1]`, without repeats. Spans and attributes are
    found likewise, and so are a claim's `services`: its procedures, drugs and specialty. Days, codes and
    services are those of `core.history.days`, `core.history.codes` and `core.history.services`.

    The order of one day's claims means nothing. A patient's spans of coverage are in order, neither
    touch nor overlap, and include both ends; one with no stated coverage has a single open span from
    their first claim on, and one whose coverage was all cancelled has none.
    """

    sex: NDArray[np.uint8]  # position in SEXES
    birth_day: NDArray[np.int32]  # or NO_DAY
    death_day: NDArray[np.int32]  # or NEVER
    span_starts: NDArray[np.int64]
    span_first_day: NDArray[np.int32]
    span_last_day: NDArray[np.int32]  # or NEVER
    attribute_starts: NDArray[np.int64]
    attribute_bytes: NDArray[np.uint8]  # a JSON object, or nothing
    claim_starts: NDArray[np.int64]
    service_day: NDArray[np.int32]
    received_day: NDArray[np.int32]  # NO_DAY if unknown, and always in serving: the claim has arrived
    setting: NDArray[np.uint8]  # position in SETTINGS
    paid: NDArray[np.float64]  # rounded to cents; NaN if unknown
    code_starts: NDArray[np.int64]
    codes: NDArray[np.int64]
    service_starts: NDArray[np.int64]
    services: NDArray[np.int64]
    admission_day: NDArray[np.int32]  # of a stay, as its claim states it; or NO_DAY
    discharge_day: NDArray[np.int32]  # likewise

    @property
    def patients(self) -> int:
        return len(self.sex)

    def attributes(self, patient: int) -> dict[str, Any]:
        text = self.attribute_bytes[self.attribute_starts[patient] : self.attribute_starts[patient + 1]]
        return orjson.loads(text.data) if len(text) else {}

    def take(self, patients: NDArray[np.integer[Any]]) -> "Histories":
        """A copy with the patients at these positions, which may repeat."""
        span_starts, spans = gather(self.span_starts, patients)
        attribute_starts, attribute_bytes = gather(self.attribute_starts, patients)
        claim_starts, claims = gather(self.claim_starts, patients)
        return self._with_claims(claim_starts, claims)._replace(
            sex=self.sex[patients],
            birth_day=self.birth_day[patients],
            death_day=self.death_day[patients],
            span_starts=span_starts,
            span_first_day=self.span_first_day[spans],
            span_last_day=self.span_last_day[spans],
            attribute_starts=attribute_starts,
            attribute_bytes=self.attribute_bytes[attribute_bytes],
        )

    def keep_claims(self, kept: NDArray[np.bool_]) -> "Histories":
        """The same patients and coverage, with only the marked claims."""
        claims = np.flatnonzero(kept)
        return self._with_claims(np.searchsorted(claims, self.claim_starts).astype(np.int64), claims)

    def _with_claims(self, claim_starts: NDArray[np.int64], claims: NDArray[np.int64]) -> "Histories":
        code_starts, codes = gather(self.code_starts, claims)
        service_starts, services = gather(self.service_starts, claims)
        return self._replace(
            claim_starts=claim_starts,
            service_day=self.service_day[claims],
            received_day=self.received_day[claims],
            setting=self.setting[claims],
            paid=self.paid[claims],
            code_starts=code_starts,
            codes=self.codes[codes],
            service_starts=service_starts,
            services=self.services[services],
            admission_day=self.admission_day[claims],
            discharge_day=self.discharge_day[claims],
        )


@dataclass(frozen=True)
class Population:
    """Everyone in a set of files. `ids` are sorted, and in the order of `histories`."""

    ids: list[str]
    histories: Histories


def gather(
    starts: NDArray[np.int64], rows: NDArray[np.integer[Any]]
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The starts of the chosen rows once laid end to end, and the positions of their items."""
    firsts = starts[rows]
    lengths = starts[1:][rows] - firsts
    new_starts = starts_of(lengths)
    items = np.repeat(firsts - new_starts[:-1], lengths)
    items += np.arange(len(items))
    return new_starts, items
