"""Who is learnt from, at which moments, and with what label.

Moments are drawn without looking at anyone's outcome or future care, so cases and controls are cut alike.
Features end at the moment, and the label comes from the horizon after it.
"""

from collections.abc import Sequence
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.contracts.errors import UserError
from core.history.days import NEVER, NO_DAY
from core.history.histories import SEXES, Histories
from core.history.observation import Observed, covered_until
from core.history.scorers import INSUFFICIENT_HISTORY, NO_RECENT_STAY, OUT_OF_SCOPE
from core.history.stays import INPATIENT
from core.ml.parallel import blocks, parallel_map
from core.risk.encoder import Encoder
from core.risk.outcomes import find_events
from core.risk.rows import Rows
from core.risk.status import DAYS_A_YEAR, Scope, statuses
from core.risk.targets import READMISSION_DAYS, Target

CHUNK: Final = 1 << 20
NOT_SEEN: Final = "Not seen in training, or scored after its data ends"
_DAYS_BETWEEN_QUIET_MOMENTS = 364
_BLOCK_ROWS = 32_768

Moments = tuple[NDArray[np.int64], NDArray[np.int32]]
"""Patients and days."""


class Examples(NamedTuple):
    patient: NDArray[np.int64]
    as_of: NDArray[np.int32]
    label: NDArray[np.bool_]
    lead_days: NDArray[np.int32]  # to the diagnosis, or the next event; meaningful for cases

    def take(self, chosen: NDArray[Any]) -> "Examples":
        return Examples(self.patient[chosen], self.as_of[chosen], self.label[chosen], self.lead_days[chosen])

    @property
    def rows(self) -> Rows:
        return Rows.whole(self.patient, self.as_of)

    @property
    def case_patients(self) -> int:
        return len(np.unique(self.patient[self.label]))


class Cohort(NamedTuple):
    examples: Examples
    diagnosed: Examples
    """Moments left out only because the patient already had the condition."""
    steps: list[tuple[str, int, int]]
    """Each step of the selection, with the patients and the moments left after it."""


class Selection(NamedTuple):
    """Narrows the moments: to one `day`, or to those `since` one. `seen` patients count from `seen_until`."""

    day: int | None = None
    since: int = NO_DAY
    seen: NDArray[np.bool_] | None = None
    seen_until: int = NEVER


def first_diagnosis_days(
    histories: Histories, encoder: Encoder, target: int, workers: int = 1
) -> NDArray[np.int32]:
    """NEVER for a patient without one."""
    everyone, ever = np.arange(histories.patients), np.full(histories.patients, NEVER, np.int32)

    def of(block: slice) -> NDArray[np.int32]:
        return encoder.outcomes(histories, everyone[block], ever[block])[0][:, target]

    days = np.concatenate(parallel_map(of, blocks(len(everyone), _BLOCK_ROWS), workers))
    return np.where(days == NO_DAY, ever, days)


def _lead_days(
    histories: Histories, encoder: Encoder, target: int, moments: Moments, workers: int
) -> NDArray[np.int32]:
    """To the diagnosis, which may be past, or to the next event."""
    patient, as_of = moments
    if not encoder.targets[target].recurs:
        return first_diagnosis_days(histories, encoder, target, workers)[patient] - as_of
    events = np.sort(find_events(histories, encoder.table, encoder.services, encoder.rules, target))
    keys = (patient << 32) + as_of
    following = np.append(events, np.iinfo(np.int64).max >> 1)[np.searchsorted(events, keys, "right")]
    return np.asarray(np.minimum(following - keys, NEVER), np.int32)


def draw_moments(observed: Observed, first: int, last: int, random: np.random.Generator) -> Moments:
    """As serving scores: at quiet weeks and when claims arrive. Everyone also gets the last day."""
    histories = observed.histories
    everyone = np.arange(histories.patients)
    patients, days = [everyone], [np.full(len(everyone), last)]
    phase = random.integers(1, _DAYS_BETWEEN_QUIET_MOMENTS + 1, len(everyone))
    for latest in range(last, first, -_DAYS_BETWEEN_QUIET_MOMENTS):
        patients.append(everyone)
        days.append(latest - phase)

    # Each claim has the same chance: one draw for each patient would depend on their later claims.
    wanted = (
        len(everyone) * (observed.last_claim_day - observed.first_day) // (2 * _DAYS_BETWEEN_QUIET_MOMENTS)
    )
    total = len(histories.service_day)
    owners, arrivals = _arrivals(histories, np.sort(random.integers(0, total, min(wanted, total // 2))))
    return _distinct([*patients, owners], [*days, arrivals], first, last)


def _draw_after_stays(histories: Histories, first: int, last: int, random: np.random.Generator) -> Moments:
    """When each inpatient claim arrives, and on one of the days after its discharge."""
    claims = np.flatnonzero(histories.setting == INPATIENT)
    owners, arrivals = _arrivals(histories, claims)
    discharges = np.maximum(histories.service_day[claims], histories.discharge_day[claims])
    later = discharges + random.integers(0, READMISSION_DAYS, len(claims))
    return _distinct([owners, owners], [arrivals, later], first, last)


def _arrivals(histories: Histories, claims: NDArray[np.int64]) -> Moments:
    owners = np.searchsorted(histories.claim_starts, claims, "right") - 1
    return owners, np.maximum(histories.service_day[claims], histories.received_day[claims])


def _distinct(patients: list[NDArray[Any]], days: list[NDArray[Any]], first: int, last: int) -> Moments:
    offsets, span = np.concatenate(days) - first, last - first + 1
    keys = (np.concatenate(patients) * span + offsets)[(offsets >= 0) & (offsets < span)]
    patient, offset = np.divmod(np.unique(keys), span)
    return patient, (first + offset).astype(np.int32)


def age_limits(target: Target) -> tuple[float, float]:
    return float(target.min_age or 0), 200.0 if target.max_age is None else target.max_age + 1.0


def ages_of(histories: Histories, examples: Examples) -> NDArray[np.float64]:
    """NaN where unknown."""
    births = histories.birth_day[examples.patient]
    return np.where(births == NO_DAY, np.nan, (examples.as_of - births) / DAYS_A_YEAR)


def open_scope(encoder: Encoder) -> Scope:
    """Everyone whom the targets' definitions admit."""
    targets = encoder.targets
    return Scope(
        encoder.lookback_weeks,
        encoder.min_history_weeks,
        -1,
        np.ones((len(targets), len(SEXES)), np.bool_),
        np.array([age_limits(target) for target in targets]),
        np.array([target.min_age is None and target.max_age is None for target in targets]),
    )


def days_needed(targets: Sequence[Target], min_history_weeks: int) -> int:
    return 7 * min_history_weeks + max(target.horizon_days for target in targets)


def _choose_moments(
    observed: Observed, encoder: Encoder, target: Target, selection: Selection, random: np.random.Generator
) -> Moments:
    histories, first_day, last_day = observed.histories, observed.first_day, observed.last_day
    first = first_day + 7 * (encoder.min_history_weeks - 1)
    if selection.day is not None:
        if not first <= selection.day <= observed.last_claim_day - target.horizon_days:
            raise UserError(
                f"{target.name}: --as-of needs {encoder.min_history_weeks} weeks of claims before it and "
                f"{target.horizon_text} after"
            )
        return np.arange(histories.patients), np.full(histories.patients, selection.day, np.int32)
    last = last_day - target.horizon_days
    if last < first:
        raise UserError(
            f"{target.name}: the claims span {(last_day - first_day) // 7} weeks, too short for "
            f"{encoder.min_history_weeks} weeks of history and a horizon of {target.horizon_text}; "
            "give more data, or train with a shorter --horizon-weeks"
        )
    if target.readmission:
        return _draw_after_stays(histories, max(first, selection.since), last, random)
    return draw_moments(observed, max(first, selection.since), last, random)


def select_cohort(
    observed: Observed,
    encoder: Encoder,
    scope: Scope,
    target: int,
    random: np.random.Generator,
    selection: Selection = Selection(),  # noqa: B008
    workers: int = 1,
) -> Cohort:
    """Raises UserError if the claims are too short for a history and a horizon."""
    histories, definition = observed.histories, encoder.targets[target]
    patient, as_of = _choose_moments(observed, encoder, definition, selection, random)
    lead = _lead_days(histories, encoder, target, (patient, as_of), workers)
    moments = Examples(patient, as_of, lead <= definition.horizon_days, lead)

    def status_of(block: slice) -> NDArray[np.uint8]:
        """With nobody diagnosed, it shows who would otherwise be scored."""
        nobody = np.full((len(patient[block]), len(encoder.targets)), NO_DAY, np.int32)
        found = statuses(histories, patient[block], as_of[block], nobody, scope, 0, encoder.rules.readmission)
        return np.array(found)[:, :, target]

    status, cause = np.hstack(parallel_map(status_of, blocks(max(len(patient), 1), _BLOCK_ROWS), workers))
    death, covered = histories.death_day[patient], covered_until(histories, patient, as_of)
    exclusions = {}
    if selection.seen is not None:
        exclusions[NOT_SEEN] = selection.seen[patient] & (as_of < selection.seen_until)
    exclusions["Alive and covered"] = (death <= as_of) | (covered < as_of)
    exclusions["Of an age, sex and code system in scope"] = (status == OUT_OF_SCOPE) & (
        cause != NO_RECENT_STAY
    )
    if definition.readmission:
        exclusions[f"Discharged in the last {READMISSION_DAYS} days, by claims that had come"] = (
            status == OUT_OF_SCOPE
        )
    exclusions[f"Observed for {encoder.min_history_weeks} weeks or more"] = status == INSUFFICIENT_HISTORY
    followed = covered >= np.minimum(as_of + definition.horizon_days, death)
    exclusions["Followed through the horizon, or until death"] = ~followed
    kept = np.ones(len(patient), np.bool_)
    steps = [("All patients", histories.patients, len(patient))]

    def note(step: str) -> None:
        steps.append((step, int(np.count_nonzero(np.bincount(patient[kept]))), int(kept.sum())))

    for step, excluded in exclusions.items():
        kept &= ~excluded
        note(step)
    diagnosed = moments.take(kept & (lead <= 0))
    if not definition.recurs:
        kept &= lead > 0
        note("Not yet diagnosed")
    examples = moments.take(kept)
    kept &= moments.label
    note(f"Of those, {'with an event' if definition.recurs else 'diagnosed'} within the horizon (cases)")
    return Cohort(examples, diagnosed, steps)
